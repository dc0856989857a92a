package gpuplan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
)

// Compile lowers the description under a schedule, and writes it in the device's language. If trace is not nil it is shown
// the kernel after each pass.
//
// The program has the description's parameters, and then one for each axis of its grid: the number of the first workgroup.
// [Space.Steps] fills those in.
func (sp *Space) Compile(s codegen.Schedule, trace func(pass string, k *ir.Kernel)) (*hal.Kernel, error) {
	gpu := sp.target.GPU
	if kind(s) == "" { // A lone thread needs no subgroup, whose spare threads could not follow it everywhere.
		gpu.Subgroup = 0
	}
	program, err := codegen.LowerGPU(sp.kernel, s, gpu, trace)
	if err == nil {
		program, err = resumable(program)
	}
	if err != nil {
		return nil, err
	}
	program.Name += "_gpu" // which is no keyword or function of Metal's
	code, err := sp.target.Write(program)
	if err != nil {
		return nil, err
	}
	v := abi.Variant{
		Name: program.Name, Kernel: sp.kernel.Name, ISA: string(sp.target.Language), Schedule: s.String(), Hash: Hash(code),
	}
	return &hal.Kernel{Variant: v, Program: program, Code: code}, nil
}

// Hash is what a driver knows a kernel's code by.
func Hash(code []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(code)) }

func (sp *Space) compiles(s codegen.Schedule) bool {
	_, err := sp.Compile(s, nil)
	return err == nil
}

// resumable lets a launch start anywhere in the program's grid.
func resumable(k *ir.Kernel) (*ir.Kernel, error) {
	return ir.Rewrite(k, k.Lanes, func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop || n.Loop.Kind != ir.Grid {
			return false
		}
		name := "first_" + n.Loop.Axis
		for slices.ContainsFunc(k.Params, func(p ir.Param) bool { return p.Name == name }) {
			name += "0"
		}
		first := r.Size(name)
		r.Loop(*n.Loop, r.Image(n.Args[0]), nil, func(i ir.Value, _ []ir.Value) []ir.Value {
			return r.Iteration(n.Loop, first.Add(i), nil)
		})
		return true
	})
}

// The bounds of one launch.
const (
	mostGroups = 1<<16 - 1 // along an axis; every device allows as many
	mostWork   = 1 << 36   // operations, which keeps a slow GPU well clear of the system's watchdog
)

// Steps returns the launches that make up a call, with no ranges yet, and the bytes of workspace that they need. A call with
// nothing to do has none.
func (sp *Space) Steps(k *hal.Kernel, params []uint32) (steps []hal.Step, workspace int) {
	loops, _ := k.Program.Grid() // lowering has checked it
	size := [3]int{1, 1, 1}
	for i, n := range loops {
		size[i] = max(n.Args[0].In(params), 0)
	}
	groups := float64(size[0]) * float64(size[1]) * float64(size[2])
	if groups == 0 || len(k.Program.Body) == 0 {
		return nil, 0
	}
	each := max(work(sp.kernel.Body, params)/groups, 1)
	var piece [3]int
	for i, room := 0, int(mostWork/each); i < len(piece); i++ {
		piece[i] = max(min(size[i], mostGroups, room), 1)
		room /= piece[i]
	}
	for z := 0; z < size[2]; z += piece[2] {
		for y := 0; y < size[1]; y += piece[1] {
			for x := 0; x < size[0]; x += piece[0] {
				s := hal.Step{Kernel: k, Grid: [3]int{min(piece[0], size[0]-x), min(piece[1], size[1]-y), min(piece[2], size[2]-z)}}
				s.Params = append(slices.Clip(params), []uint32{uint32(x), uint32(y), uint32(z)}[:len(loops)]...)
				s.MACs = int64(min(each*float64(s.Grid[0]*s.Grid[1]*s.Grid[2]), mostWork)) / 4 // A product takes about four operations.
				steps = append(steps, s)
			}
		}
	}
	return steps, int(min(groups*float64(k.Program.Workspace()), 1<<62))
}

// work counts a body's operations in a call. A loop whose extent is not the caller's to know counts as one iteration.
func work(body []*ir.Node, params []uint32) float64 {
	sum := float64(len(body))
	for _, n := range body {
		switch {
		case n.Op != ir.OpLoop:
		case n.Args[0].KnownToCaller():
			sum += float64(max(n.Args[0].In(params), 0)) * work(n.Loop.Body, params)
		default:
			sum += work(n.Loop.Body, params)
		}
	}
	return sum
}
