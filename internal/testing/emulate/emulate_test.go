package emulate

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/testing/testenv"
)

// matMul draws a call of the set's last matmul, whose format has integer codes.
func matMul(t *testing.T, k *Kernels, isa string) Call {
	t.Helper()
	for _, v := range slices.Backward(k.Of(isa)) {
		if v.Kernel == "MatMul" {
			return k.Call(t, v, 0)
		}
	}
	t.Fatalf("%s has no matmul", isa)
	return Call{}
}

// A fault is a call, and what its error must say. Nothing may be said of a call that is sound.
type fault struct {
	call Call
	want string
}

func expect(t *testing.T, k *Kernels, cpu CPU, faults ...fault) {
	t.Helper()
	var calls []Call
	for _, f := range faults {
		calls = append(calls, f.call)
	}
	for i, err := range k.Run(t, cpu, calls) {
		if want := faults[i].want; (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("call %d, of %s: got %v, want %q", i, calls[i].Name, err, want)
		}
	}
}

// planted puts instructions ahead of a call's own.
func planted(t *testing.T, c Call, triple string, instructions ...string) Call {
	t.Helper()
	c.Code = append(bytes.Join(testenv.Assemble(t, triple, "", instructions), nil), c.Code...)
	return c
}

// strayReads plants reads of a byte at each end of the first buffer, and of the next byte out, which only a guard page shows.
func strayReads(c Call, stray string, read func(c Call, offset int) Call) []fault {
	before, after, size := c, c, len(c.Trial.Before[0])
	before.Guard, after.Guard = PageBefore, PageAfter
	return []fault{{read(before, -1), stray}, {read(before, 0), ""}, {read(after, size), stray}, {read(after, size-1), ""}}
}

func TestPlantedFaultsAreFoundOnAMD64(t *testing.T) {
	t.Parallel()
	k := Build(t, "amd64", nil)
	for isa, c := range map[string]struct{ later, trap, stray string }{
		"avx2":       {"avx512", "SIGILL", "SIGSEGV"},
		"avxvnni":    {"", "lacks the instruction", "byte 0 raises exception 14"},
		"avx512":     {"avx512vnni", "lacks the instruction", "byte 0 raises exception 14"},
		"avx512vnni": {"avxvnni", "lacks the instruction", "byte 0 raises exception 14"},
	} {
		t.Run(isa, func(t *testing.T) {
			t.Parallel()
			sound := matMul(t, k, isa)
			plant := func(instructions ...string) Call { return planted(t, sound, "x86_64", instructions...) }
			const args, weights = "movq 8(%rsp), %rax", "movq (%rax), %rax"
			faults := []fault{
				{plant("retq"), "of out is 0xff"},
				{plant(args, weights, "xorb $1, (%rax)"), "byte 0 of w is"},
				{plant(args, weights, "movb $0, -1(%rax)"), "writes outside"},
				{plant("ud2"), c.trap},
				{plant("movabsb 0x7000000000, %al"), c.stray},
				{plant("nop"), ""},
			}
			faults = append(faults, strayReads(sound, strings.TrimPrefix(c.stray, "byte 0 "), func(c Call, offset int) Call {
				return planted(t, c, "x86_64", args, weights, fmt.Sprintf("movb %d(%%rax), %%al", offset))
			})...)
			if c.later != "" {
				faults = append(faults, fault{matMul(t, k, c.later), c.trap})
			}
			expect(t, k, k.Least(t, isa), faults...)
		})
	}
}

func TestTheStandInForAMXIsStrict(t *testing.T) {
	t.Parallel()
	k := Build(t, "amd64", nil)
	sound := matMul(t, k, "avx512vnni")
	// Tiles 0 to 2 get 16 rows of 64 bytes in the argument block's spill area, and then the instructions run.
	plant := func(instructions ...string) Call {
		return planted(t, sound, "x86_64", append([]string{
			"movq 8(%rsp), %rax", "addq $192, %rax", "vpxor %xmm0, %xmm0, %xmm0", "vmovups %zmm0, (%rax)", "movl $64, %ecx",
			"movb $1, (%rax)", "movl $0x400040, 16(%rax)", "movb $64, 20(%rax)", "movl $0x101010, 48(%rax)",
		}, instructions...)...)
	}
	const configure, multiply, refused = "ldtilecfg (%rax)", "tdpbsud %tmm2, %tmm1, %tmm0", "lacks the instruction"
	expect(t, k, k.Least(t, "amx"),
		fault{plant(configure, "tileloadd (%rax,%rcx), %tmm1", multiply, "tilerelease"), ""},
		fault{plant(configure), "does not release"},
		fault{plant(multiply), refused},
		fault{plant(configure, "tilezero %tmm3"), refused},
		fault{plant("movb $1, 2(%rax)", configure), refused},
		fault{plant("movb $17, 48(%rax)", configure), refused},
		fault{plant("movb $8, 50(%rax)", configure, multiply), refused},
		fault{plant(configure, "shlq $32, %rcx", "tileloadd (%rax,%rcx), %tmm1"), "exception 14"})
}

func TestPlantedFaultsAreFoundOnARM64(t *testing.T) {
	t.Parallel()
	k := Build(t, "arm64", nil)
	sound := matMul(t, k, "neon")
	reads := strayReads(sound, "SIGSEGV", func(c Call, offset int) Call {
		return planted(t, c, "aarch64", "ldr x0, [sp, #8]", "ldr x0, [x0]", fmt.Sprint("mov x1, #", offset), "ldrb w0, [x0, x1]")
	})
	expect(t, k, k.Least(t, "neon"), append(reads,
		fault{planted(t, sound, "aarch64", "ret"), "of out is 0xff"},
		fault{matMul(t, k, "sdot"), "SIGILL"},
		fault{planted(t, sound, "aarch64", "nop"), ""})...)
}

func TestSampleHasEachFormatAndSchedule(t *testing.T) {
	if testenv.Full() {
		t.Skip("a full run takes no sample")
	}
	var all []abi.Variant
	for _, isa := range []string{"old", "new"} {
		for _, format := range []string{"a", "b", "c"} {
			for _, tag := range []string{"1", "2"} {
				all = append(all, abi.Variant{Name: format + "_" + isa + "_" + tag, Kernel: "K", Format: format, ISA: isa})
			}
		}
	}
	var got []string
	for _, v := range Sample(all) {
		got = append(got, v.Name)
	}
	if want := []string{"a_old_1", "b_old_2", "a_new_1", "b_new_2", "c_old_1", "c_new_1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
