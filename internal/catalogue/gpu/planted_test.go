package gpu_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

var textBeds = []string{"sm_75", "sm_80", "apple7"}

// The catalogue has never seen this format, and no emitter knows any.
func TestANewFormatIsRightInPTXAndMSL(t *testing.T) {
	for _, name := range textBeds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := bedNamed(name)
			var all []candidate
			for _, plan := range []string{"splitk", "matrix32"} {
				c := matMul(t, bed.device, irtest.ThreeBit().Format, plan)
				c.trials = []trial{draw(t, c.Entry, 0), draw(t, c.Entry, 1)}
				if all = append(all, c); (plan == "matrix32") != (c.Program.Matrix != ir.Shape{}) {
					t.Errorf("%s has matrices of %v", c.Name(), c.Program.Matrix)
				}
			}
			bed.check(t, all)
		})
	}
}

// Each bug is an edit of real output.
func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range []struct{ bed, name, pattern, with, want string }{
		{"sm_80", "a missing barrier", `bar.sync 0;`, ``, `barrier`},
		{"sm_80", "a store out of bounds", `(st.global.b32 \[%a\d+)\]`, `$1+4096]`, `bounds|outside`},
		{"apple7", "a missing barrier", `threadgroup_barrier.*;`, ``, `barrier`},
		{"apple7", "a store out of bounds", `\(device float\*\)\(out_`, `$0 + 4096`, `bounds|outside`},
	} {
		target := bedNamed(bug.bed).device
		all := target.Entries()
		c := newCandidate(t, all[slices.IndexFunc(all, func(e gpu.Entry) bool { return e.Kernel.Name == "RMSNorm" })], target)
		c.trials = []trial{draw(t, c.Entry, 0)}
		if err := c.execute(t, target.Language); err != nil {
			t.Fatal(err)
		}
		c.Code = regexp.MustCompile(bug.pattern).ReplaceAll(c.Code, []byte(bug.with))
		if err := c.execute(t, target.Language); err == nil || !regexp.MustCompile(bug.want).MatchString(err.Error()) {
			t.Errorf("%s on %s: got %v, want %s", bug.name, bug.bed, err, bug.want)
		}
	}
}

func TestTextUsesTheHardware(t *testing.T) {
	for _, c := range [][3]string{
		{"sm_75", "splitk", "ld.global.nc.v4.b32|dp4a.s32.s32|shfl.sync|.target sm_75"},
		{"sm_75", "matrix", "ldmatrix|mma.sync.aligned.m16n8k8"},
		{"sm_80", "matrix", "mma.sync.aligned.m16n8k16|.target sm_80"},
		{"apple7", "splitk", "const device uint4*|simd_shuffle_xor"},
		{"apple7", "matrix", "simdgroup_multiply_accumulate"},
	} {
		code := string(matMul(t, bedNamed(c[0]).device, irtest.ThreeBit().Format, c[1]).Code)
		for want := range strings.SplitSeq(c[2], "|") {
			if !strings.Contains(code, want) {
				t.Errorf("%s for %s has no %s", c[1], c[0], want)
			}
		}
	}
}
