//go:build cgo && linux

package otherhost

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch is a dispatch, laid out as a shader's .txt file asks.
type launch struct {
	grid   [3]uint32
	push   []uint32
	arrays [][]float32
	names  []string // of the arrays
}

// plan follows the notes, taking arguments by name.
func plan(t *testing.T, notes string, scalars map[string]float64, arrays map[string][]float32) launch {
	l := launch{grid: [3]uint32{1, 1, 1}}
	scalar := func(name string) float64 {
		value, ok := scalars[name]
		if !ok {
			t.Fatalf("the notes ask for %s", name)
		}
		return value
	}
	for line := range strings.Lines(notes) {
		switch f := strings.Fields(line); f[0] {
		case "grid":
			formula := regexp.MustCompile(`[a-z_]+`).ReplaceAllStringFunc(strings.Join(f[2:], " "), func(name string) string { return fmt.Sprint(scalar(name)) })
			result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, formula)
			check(t, err)
			n, _ := constant.Uint64Val(result.Value)
			l.grid[f[1][0]-'x'] = uint32(n)
		case "binding":
			if f[1] != strconv.Itoa(len(l.arrays)) || arrays[f[3]] == nil {
				t.Fatalf("cannot follow %q", line)
			}
			l.arrays, l.names = append(l.arrays, arrays[f[3]]), append(l.names, f[3])
		case "push":
			if f[1] != strconv.Itoa(4*len(l.push)) {
				t.Fatalf("cannot follow %q", line)
			}
			word := uint32(scalar(f[3]))
			if f[2] == "float" {
				word = math.Float32bits(float32(scalar(f[3])))
			}
			l.push = append(l.push, word)
		}
	}
	return l
}

// normalize is RMSNorm, or LayerNorm if it is to centre the row first.
func normalize(x, gain []float32, eps float64, centre bool) (out []float64) {
	var mean, square float64
	for _, v := range x {
		if centre {
			mean += float64(v) / float64(len(x))
		}
	}
	for _, v := range x {
		square += math.Pow(float64(v)-mean, 2) / float64(len(x))
	}
	for i, v := range x {
		out = append(out, (float64(v)-mean)/math.Sqrt(square+eps)*float64(gain[i]))
	}
	return out
}

func TestDumpedShaders(t *testing.T) {
	dir := t.TempDir()
	dump := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "run", "./cmd/crown", "kernels", "dump", "--target", "spirv", "--match", "norm", "-o", dir)
	dump.Dir = testenv.Root()
	if out, err := dump.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	vktest.Setenv(t)
	for kernel, centre := range map[string]bool{"rmsnorm": false, "layernorm": true} {
		paths, _ := filepath.Glob(filepath.Join(dir, kernel+"_*.spv"))
		if len(paths) == 0 {
			t.Errorf("the dump has no %s", kernel)
		}
		for _, path := range paths {
			t.Run(filepath.Base(path), func(t *testing.T) { checkNorm(t, path, centre) })
		}
	}
}

func checkNorm(t *testing.T, path string, centre bool) {
	const rows, chunks, eps, untouched = 5, 7, 0.25, -99
	const width = 32 * chunks
	const xStride, outStride = width + 32, width + 64
	code, err := os.ReadFile(path)
	check(t, err)
	notes, err := os.ReadFile(strings.TrimSuffix(path, ".spv") + ".txt")
	check(t, err)

	random := rand.New(rand.NewPCG(1, 2))
	draw := func(n int) (values []float32) {
		for range n {
			values = append(values, float32(random.NormFloat64()+0.5))
		}
		return values
	}
	x, gain := draw(rows*xStride), draw(width)
	l := plan(t, string(notes),
		map[string]float64{"rows": rows, "chunks": chunks, "x_stride": xStride, "out_stride": outStride, "eps": eps},
		map[string][]float32{"x": x, "gain": gain, "out": slices.Repeat([]float32{untouched}, rows*outStride)})
	out := newHost(t).run(code, l)[slices.Index(l.names, "out")]

	for row := range rows {
		want := normalize(x[row*xStride:][:width], gain, eps, centre)
		want = append(want, slices.Repeat([]float64{untouched}, outStride-width)...)
		for i, want := range want {
			if got := float64(out[row*outStride+i]); !(math.Abs(got-want) <= 1e-5) {
				t.Fatalf("out[%d][%d] = %v, want %v", row, i, got, want)
			}
		}
	}
}
