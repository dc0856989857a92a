package codegen

import (
	"cmp"
	"fmt"

	gpuaccess "github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// LowerGPU rewrites a description under a schedule into a lane program whose lanes are the threads of a workgroup.
// If trace is not nil it is shown the kernel after each pass.
//
// Unlike [Lower] it may reorder float sums, and it rounds no extent up, so buffers need no padding but for
// [Split.Adjacent]. If the description's own scratch does not fit the device, the program takes one more buffer; see
// [ir.Kernel.Workspace]. If the description is [ir.Kernel.Exact], no long reduction is written out.
func LowerGPU(k *ir.Kernel, s Schedule, gpu GPU, trace func(pass string, k *ir.Kernel)) (*ir.Kernel, error) {
	if err := gpuaccess.CheckTypes(k); err != nil {
		return nil, err
	}
	if err := cmp.Or(gpu.check(), s.CheckAxes(k), s.checkGPU(k)); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	l := lowering{Schedule: s, target: Target{Lanes: 1, Signed: true}, gpu: &gpu, own: k.Buffers, partial: k.Exact || hasPartials(k)}
	if gpu.Dot {
		l.target.Dot = DotQuads
	}
	k, err := l.run(k, trace)
	if err != nil {
		return nil, err
	}
	switch _, err := k.Grid(); {
	case err != nil:
		return nil, err
	case k.Lanes > gpu.Threads:
		return nil, fmt.Errorf("kernel %s: the schedule takes %d threads, but a workgroup has at most %d", k.Name, k.Lanes, gpu.Threads)
	case k.ScratchSize() > gpu.Scratch:
		return nil, fmt.Errorf("kernel %s: the schedule takes %d bytes of shared memory, but the device has %d", k.Name, k.ScratchSize(), gpu.Scratch)
	}
	return k, nil
}

// checkGPU refuses the roles that a loop of its kind cannot have.
func (s Schedule) checkGPU(k *ir.Kernel) error {
	dequantized := map[*ir.Node]bool{} // these sums will be folds
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		axis, kind, split := n.Loop.Axis, n.Loop.Kind, s.Axes[n.Loop.Axis]
		if dequantized[n] && isIntSum(n.Loop) {
			kind = ir.Fold
		}
		switch {
		case split.Lanes&(split.Lanes-1) != 0:
			return fmt.Errorf("axis %s takes %d lanes, want a power of two", axis, split.Lanes)
		case split.Streams > 1:
			return fmt.Errorf("axis %s has streams, which only a CPU has", axis)
		case split.Lanes > 1 && kind == ir.Fold && n.Loop.Combine == 0 && footprintOf(n).writes():
			return fmt.Errorf("axis %s writes memory in order, so it cannot have lanes", axis)
		case k.Exact && split.Step() > 1 && overwritten(k, n.Loop) != nil:
			return fmt.Errorf("the iterations of axis %s write the same bytes, so they cannot run side by side", axis)
		case split.Major && (kind != ir.Parallel || s.hasMatrix(n)):
			return fmt.Errorf("axis %s is not parallel, or feeds the matrix unit, so it cannot be major", axis)
		case (split.Grid || split.Tile > 1) && kind != ir.Parallel:
			return fmt.Errorf("axis %s is not parallel, so it can be neither tiled nor on the grid", axis)
		case (split.Stage > 1 || split.Dequantize || split.Matrix) && kind != ir.Fold:
			return fmt.Errorf("axis %s is not a fold, so it can be neither staged nor dequantized", axis)
		case split.Slices > 1 && kind != ir.Fold:
			return fmt.Errorf("axis %s is not a fold, so it cannot have slices", axis)
		case split.Floats && (kind != ir.Reduce || !isIntSum(n.Loop)):
			return fmt.Errorf("axis %s is not an integer sum, so it cannot be moved to floats", axis)
		case split.Double && !split.Matrix:
			return fmt.Errorf("axis %s is not on the matrix unit, so it has no panels to double", axis)
		case split.Stage > 1 && split.Lanes > 1:
			return fmt.Errorf("axis %s cannot be both staged and on lanes", axis)
		case kind == ir.Fold && split.Lanes > 1 && s.hasMatrix(n), split.Stage > 1 && !split.Matrix && s.hasMatrix(n):
			return fmt.Errorf("axis %s feeds the matrix unit, so it can have neither lanes nor a stage of another kind", axis)
		case split.Unroll > 1 && kind == ir.Reduce:
			return fmt.Errorf("axis %s cannot be unrolled: it is a reduction", axis)
		case split.Dequantize:
			for inner := range ir.Walk(n.Loop.Body) {
				dequantized[inner] = true
			}
		}
	}
	return nil
}
