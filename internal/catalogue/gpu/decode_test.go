package gpu_test

import (
	"bytes"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/sass"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// matMulOf is plain or joint, by its formats.
func matMulOf(formats string) *kernels.Kernel { return irtest.Find("MatMul", formats) }

// shapes has one for each way in which a default differs from its base, and the class of its calls.
var shapes = []struct {
	abi.Classes
	gpu.Shape
}{
	{abi.One, gpu.Shape{}},
	{abi.One, gpu.Shape{Rows: 2048, Columns: 2048}},
	{abi.One, gpu.Shape{Rows: 4096, Columns: 14336}},
	{abi.One, gpu.Shape{Rows: 128256, Columns: 2048}},
	{abi.Few, gpu.Shape{Tokens: 4}},
	{abi.Few, gpu.Shape{}},
	{abi.Few, gpu.Shape{Tokens: 16}},
}

// wideLoads counts the reads of 16 bytes that a program makes from its matrices, by its PTX.
func wideLoads(ptx []byte) (n int) {
	starts := regexp.MustCompile(`\[buffer_w\d?\];\s+cvta\S+ (%a\d+)`)
	for _, start := range starts.FindAllSubmatch(ptx, -1) {
		for _, at := range regexp.MustCompile(`add.s64 (%a\d+), `+string(start[1])+`,`).FindAllSubmatch(ptx, -1) {
			n += len(regexp.MustCompile(`ld.global.nc.v4.b32 .*\[`+string(at[1])+`[]+]`).FindAll(ptx, -1))
		}
	}
	return n
}

// codeLoads is how many reads of 16 bytes hold the codes that a thread takes at a time.
func codeLoads(e gpu.Entry, f quant.Format) int {
	axes := e.Schedule.Axes
	bits := f.CodeBits() * f.GroupSize() * min(max(axes["group"].Unroll, 1), max(f.Groups()/max(axes["block"].Slices, 1), 1))
	if f.Float != 0 {
		bits = 8 * f.Float.Size() * axes["column"].Unroll
	}
	return axes["row"].Tile * bits / 8 / 16
}

// inFlight counts the reads of codes that are issued before the first product, of so many in the loop. If just one address
// register has that many wide loads, they are its. Otherwise any others are taken to come first.
func inFlight(loop sass.Code, codes, others int) int {
	early := loop[:slices.IndexFunc(loop, func(in sass.Instruction) bool { return in.Is("IDP") || in.Is("FFMA") })]
	byRegister := func(code sass.Code) map[string]int {
		counts := map[string]int{}
		for _, in := range code {
			if in.Is("LDG.128") {
				counts[regexp.MustCompile(`\[R\d+`).FindString(in.Operands[1])]++
			}
		}
		return counts
	}
	all := byRegister(loop)
	maps.DeleteFunc(all, func(_ string, n int) bool { return n != codes })
	if registers := slices.Collect(maps.Keys(all)); len(registers) == 1 && others > 0 && others < codes {
		return byRegister(early)[registers[0]]
	}
	return early.Count("LDG.128") - others
}

func TestDecodeLoadsAreWideAndInFlightTogether(t *testing.T) {
	formats := []string{"Q4_K", "Q6_K", "Q4_0", "Q8_0", "F16", "Q4_K+Q4_K+Q6_K"} // in a quick run, each has one shape or two
	if testenv.Full() {
		formats = append(formats, "F32", "BF16", "Q5_0", "Q3_K", "Q5_K", "IQ4_XS", "MXFP4", "Q4_K+Q4_K", "Q4_K+Q8_0+F16")
	}
	device := gpu.CUDA(80)
	for i, name := range formats {
		for j, shape := range shapes {
			k := matMulOf(name)
			if k.Joint != nil && shape.Classes != abi.One || !testenv.Full() && j != i%4 && (j != 6 || i > 0) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c, codes := newCandidate(t, device.MatMul(k, shape.Classes, shape.Shape), device), 0
				for _, f := range k.Formats() {
					codes += codeLoads(c.Entry, f)
				}
				if got := wideLoads(c.Code); got < codes {
					t.Errorf("%s reads its matrices with %d wide loads, and their codes take %d", c.Name(), got, codes)
				}
				for _, sm := range []int{80, 90} {
					code := sass.Assemble(t, c.Code, sm)
					loops := code.With("LDG.128")
					if code.Spills > 0 || len(loops) < len(k.Formats()) {
						t.Errorf("%s for sm_%d spills %d bytes, and has %d loops with wide loads", c.Name(), sm, code.Spills, len(loops))
					}
					for n, loop := range loops[:min(len(loops), len(k.Formats()))] {
						codes := codeLoads(c.Entry, k.Formats()[n])
						others := loop.Own.Count("LDG.128") - codes
						if shape.Classes == abi.Few {
							others = 0
						}
						if got := 16 * inFlight(loop.Own, codes, others); others < 0 || got < 64 {
							t.Errorf("%s for sm_%d has %d bytes in flight, want 64: %v", c.Name(), sm, got, loop.Own.Ops())
						}
					}
				}
			})
		}
	}
}

func TestDecodeLoadsAreWideInSPIRV(t *testing.T) {
	wide := regexp.MustCompile(`OpAccessChain %_ptr_StorageBuffer_v4uint %w`)
	for _, f := range slices.DeleteFunc(quant.All(), func(f quant.Format) bool { return f.Rare }) {
		c := matMul(t, featured(32, square), f, "splitk")
		dis := exec.CommandContext(t.Context(), testenv.Tool(t, "spirv-dis"), "-")
		dis.Stdin = bytes.NewReader(c.Code)
		text, err := dis.Output()
		if err != nil {
			t.Fatal(err)
		}
		if got, want := len(wide.FindAll(text, -1)), codeLoads(c.Entry, f); got != want || got < 4 {
			t.Errorf("%s: %d loads of 16 bytes, want %d and at least 4", f.Name, got, want)
		}
	}
}

// A quick run deals the shapes and formats out among the testbeds.
func TestDefaultsForShapesAreRight(t *testing.T) {
	formats := []string{"Q4_K+Q4_K+Q6_K", "Q4_K", "Q5_0+Q4_K+F16", "Q8_0", "Q6_K", "F16", "Q4_0"}
	for i, name := range []string{"apple7", "sm_80", "lavapipe8", "baseline"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := bedNamed(name)
			var all []candidate
			for j, shape := range shapes {
				for n, format := range formats {
					k := matMulOf(format)
					if k.Joint != nil && shape.Classes != abi.One || !testenv.Full() && (n != j || j%4 != i) {
						continue
					}
					c := newCandidate(t, bed.device.MatMul(k, shape.Classes, shape.Shape), bed.device)
					c.trials = []trial{draw(t, c.Entry, 0), draw(t, c.Entry, 1)}
					all = append(all, c)
				}
			}
			bed.check(t, all)
		})
	}
}

func TestDefaultsForShapesAreInTheirSpacesAndFit(t *testing.T) {
	unshuffled := gpu.ForAdapter(gpu.Adapter{Threads: 1024, Shared: 32 << 10, Dot: true})
	for name, device := range map[string]gpu.Target{"baseline": gpu.Baseline(), "no shuffles": unshuffled, "sm_80": gpu.CUDA(80)} {
		for _, format := range []string{"Q4_K", "Q8_0", "F16", "F16+Q6_K+Q8_0"} {
			for _, shape := range shapes {
				k := matMulOf(format)
				if k.Joint != nil && shape.Classes != abi.One {
					continue
				}
				e := device.MatMul(k, shape.Classes, shape.Shape)
				if program, err := e.Lower(device.GPU, nil); err != nil || program.Workspace() > 0 {
					t.Errorf("%s: %s does not fit: %v", name, e.Name(), err)
				}
				got, err := spaceOf(t, device, e, shape.Classes).Parse(e.Schedule.String())
				named, ok := gpu.Named(e.Name())
				if err != nil || got.Name() != e.Name() || !ok || named.Kernel != k || named.Schedule.String() != e.Schedule.String() {
					t.Errorf("%s: the schedule of %s gives %s and %v, and its name gives %q", name, e.Name(), got.Plan+got.Tag, err, named.Schedule)
				}
			}
		}
	}
}

func TestWithoutAPackedDotProductDecodeMultipliesFloats(t *testing.T) {
	for _, name := range []string{"baseline", "apple7", "mac2"} {
		device := bedNamed(name).device
		for _, format := range []string{"Q4_K", "Q6_K", "Q4_0", "Q8_0"} {
			for _, class := range []abi.Classes{abi.One, abi.Few} {
				c := newCandidate(t, device.MatMul(matMulOf(format), class, gpu.Shape{}), device)
				ops := map[ir.Op]int{}
				for n := range ir.Walk(c.Program.Body) {
					if n.Op != ir.OpMul || n.Type == ir.Int && n.Args[1].Op != ir.OpConst {
						ops[n.Op]++
					}
				}
				// A thread has 32 weights of each row. A weight is converted once for all tokens, and likewise an activation.
				rows, tokens := c.Schedule.Axes["row"].Tile, max(c.Schedule.Axes["token"].Tile, 1)
				if ops[ir.OpFMA] < 32*rows*tokens || ops[ir.OpFloat] > 32*(rows+tokens)+4*rows*(tokens+1) || ops[ir.OpMul] > 16 {
					t.Errorf("%s on %s has %v", c.Name(), name, ops)
				}
			}
		}
	}
}
