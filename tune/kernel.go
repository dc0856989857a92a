package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime/device"
	"github.com/crown/crown/tune/internal/bench"
)

// Handle is a kernel of your own: one from a generated package, or one that a device has compiled.
type Handle interface {
	*launch.Kernel | *device.Kernel
}

// Result is what [Kernel] has chosen.
type Result struct {
	Name     string // the variant's, which names its files in a dump
	Schedule string // as package codegen prints and parses it

	// Gain is how many times as fast as the default it made the call when they raced. An override's is over the variant
	// that it is an edit of.
	Gain float64

	Tried     int  // how many candidates were timed, which is 0 for a crown from the sidecar
	Undecided bool // the budget was too short, so the kernel is as it was, and the name is the default's
}

// Kernel searches for the fastest schedule of a kernel of your own, and gives the kernel's later calls to that. The
// description is the one that the kernel was made from, and may be nil for a device's kernel.
//
// The arguments are those of a typical call, as the kernel's function or [device.Kernel.Run] takes them, and are not changed.
// A CPU makes that call on one thread. Each candidate must first agree with the interpreter at smaller sizes, between guard
// pages, and with the default at these: on a CPU bit for bit. Of a long call, candidates are checked and timed on a part, and
// the winner on the whole. Where the system allows no executable memory, only the built-in variants race.
//
// It ends within the budget, give or take one call. If the context ends first, the kernel is left as it was. After
// [ErrNotSaved] the kernel has the winner, and the result is valid.
func Kernel[H Handle](ctx context.Context, kernel H, describe func(*ir.Builder), o Options, args ...any) (_ Result, err error) {
	s := newSession(o)
	h, err := resolve(kernel, describe)
	if err != nil {
		return Result{}, err
	}
	b, err := h.bench(args)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	r, err := newContest(s, b).run(ctx)
	if err != nil {
		return r, fmt.Errorf("kernel %s: %w", h.description.Name, err)
	}
	return r, nil
}

// Dump writes the variant that serves a kernel to a folder, and any other that gets its small calls, to read or to edit for
// [Options.Override]. Assembly comes as .s with a legend of its arguments and its machine list, and a GPU's code as .spv, .ptx
// or .metal. Each has its lane program as .ir, and its schedule in a .txt.
//
// It also writes the default of each target: "go", "amd64", "arm64", an instruction set, "spirv", "ptx" or "msl". For what
// the program has no variant of, that is the cost model's choice. If a file is there and differs, it writes nothing.
func Dump[H Handle](ctx context.Context, kernel H, describe func(*ir.Builder), dir string, targets ...string) error {
	h, err := resolve(kernel, describe)
	if err != nil {
		return err
	}
	d := bench.Dump{Description: h.description, Files: map[string]string{}}
	serving := []abi.Variant{h.serving.Variant}
	if cpu := h.serving.CPU; cpu != nil {
		d.BuiltIn = cpu.Variants()
		serving, err = cpu.Ranked()
	} else {
		info, _ := h.compiled.Device().GPU()
		d.GPU = &info.Target
	}
	for _, v := range serving {
		err = cmp.Or(err, d.Add(ctx, v))
	}
	for _, target := range targets {
		err = cmp.Or(err, d.AddTarget(ctx, target))
	}
	if err != nil {
		return fmt.Errorf("dumping %s: %w", h.description.Name, err)
	}
	return override.Write(dir, d.Files)
}

// A handle is a [Handle] and its description.
type handle struct {
	description *ir.Kernel
	compiled    *compute.Kernel // nil for a generated kernel
	serving     *bench.Program  // which has only its CPU for a generated kernel
}

func resolve[H Handle](kernel H, describe func(*ir.Builder)) (h handle, err error) {
	if kernel == nil {
		return h, errors.New("there is no kernel")
	}
	var signature launch.Signature
	remedy := "it was generated from another description than this, or by another release: run `go generate`"
	switch kernel := any(kernel).(type) {
	case *launch.Kernel:
		h.serving, signature = &bench.Program{CPU: kernel}, kernel.Signature
	case *device.Kernel:
		h.compiled = (*compute.Kernel)(kernel)
		h.serving, h.description = h.compiled.Serving(), h.compiled.Description()
		if h.serving == nil {
			return h, errors.New("the kernel is closed, or was never compiled")
		}
		if describe == nil {
			return h, nil
		}
		signature, remedy = contract.Signature(h.description), "it was compiled from another description than this"
	}
	if describe == nil {
		return h, fmt.Errorf("kernel %s: there is no description", signature.Name)
	}
	h.description, err = ir.Build(signature.Name, describe)
	if err == nil && contract.Signature(h.description).Stamp != signature.Stamp {
		err = fmt.Errorf("kernel %s: %s", signature.Name, remedy)
	}
	return h, err
}

func (h handle) bench(args []any) (b *bench.Bench, err error) {
	if h.compiled != nil {
		return bench.OnDevice(h.compiled, args)
	}
	call, err := contract.Bind(h.description, args)
	if err == nil {
		b, err = bench.OnCPU(h.serving.CPU, h.description, call)
	}
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", h.description.Name, err)
	}
	return b, nil
}
