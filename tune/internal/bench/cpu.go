package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir"
)

type cpu struct {
	kernel      *launch.Kernel
	description *ir.Kernel
	bounds      *contract.Bounds
	call        contract.Call
	own         [][]byte    // the call's inputs, and outputs that windows write
	checked     launch.Call // on those
}

// OnCPU returns the bench for a call of a kernel that is of this description.
func OnCPU(kernel *launch.Kernel, k *ir.Kernel, call contract.Call) (*Bench, error) {
	bounds, err := contract.Analyze(k)
	if err != nil {
		return nil, err
	}
	if _, err := bounds.Check(call); err != nil {
		return nil, err
	}
	call = trim(bounds, call)
	call.Buffers = poison(k, call.Buffers)
	c := &cpu{kernel: kernel, description: k, bounds: bounds, call: call, own: withOwnOutputs(k, call.Buffers)}
	if c.checked, err = bounds.Check(contract.Call{Buffers: c.own, Params: call.Params}); err != nil {
		return nil, err
	}
	b := newBench(c, k, bounds, call)
	if b.Sets, err = launch.ISAs(); err != nil {
		return nil, err
	}
	b.Box = isa.Box(slices.DeleteFunc(isa.Usable(), func(set string) bool { return !slices.Contains(b.Sets, set) }))
	b.BuiltIn = c.builtIn(b.Sets)
	if len(b.BuiltIn) > 0 && b.BuiltIn[0].Grain > 0 {
		b.shared = c.checked.Shared
	}
	return b, nil
}

// builtIn lists the variants in the order in which the kernel would offer them the call.
func (c *cpu) builtIn(sets []string) []*Program {
	var general, special, unsuited []*Program
	for _, set := range slices.Backward(sets) {
		for _, v := range c.kernel.Variants() {
			switch p := (&Program{Variant: v}); {
			case v.ISA != set:
			case !c.Suits(p):
				unsuited = append(unsuited, p)
			case len(v.Sizes) > 0:
				special = append(special, p)
			default:
				general = append(general, p)
			}
		}
	}
	return slices.Concat(general, special, unsuited)
}

func (c *cpu) Suits(p *Program) bool { return c.kernel.Suits(&p.Variant, &c.checked) }

// userISA returns an instruction set as a user's kernels are lowered for it.
func userISA(name string) (emit.ISA, error) {
	for _, set := range emit.UserISAs() {
		if set.Name == name {
			set.Target.Exact = true
			return set, nil
		}
	}
	return emit.ISA{}, fmt.Errorf("there is no instruction set %.40q", name)
}

// loadable is [userISA] for code that is to run in this process.
func loadable(name string) (emit.ISA, error) {
	set, err := userISA(name)
	if err != nil {
		return set, err
	}
	if set.Name == emit.Portable {
		return set, errors.New("portable Go cannot be loaded into a running program")
	}
	return set, native.Available()
}

func (c *cpu) Space(name string) (compute.Space, error) {
	set, err := loadable(name)
	if err != nil {
		return nil, err
	}
	return plan.For(c.description, set, sizesOf(c.description, c.call.Params))
}

func (c *cpu) Serves(name string) bool {
	set, err := userISA(name)
	if err != nil || set.Adds == 0 {
		return err == nil
	}
	return slices.ContainsFunc(codegen.Bases(c.description, set.Target), func(s codegen.Schedule) bool {
		program, err := codegen.Lower(c.description, s, set.Target, nil)
		return err == nil && set.Serves(program)
	})
}

func (c *cpu) Compile(name string, s codegen.Schedule) (*Program, error) {
	set, err := loadable(name)
	if err != nil {
		return nil, err
	}
	r := emit.Recipe{Name: emit.VariantName(c.kernel.Name, name, s), Description: c.kernel.Name, Schedule: s, ISA: set}
	src, err := r.EmitFrom(c.description, nil)
	if err != nil {
		return nil, err
	}
	p := &Program{Variant: r.Variant(c.description, src)}
	return p, native.LoadInto(&p.Variant, src.Bytes)
}

func (c *cpu) Edit(ctx context.Context, folder *override.Set, p *Program) (*Program, *override.Taken, error) {
	code, _, _ := strings.Cut(p.Hash, "/")
	if err := folder.Replace(ctx, []*abi.Variant{{Name: p.Name, Hash: code}}); err != nil {
		return nil, nil, err
	}
	file, edit := folder.Taken("asm", p.Name), *p
	if file == nil {
		return nil, nil, fmt.Errorf("the file of %s must end in .s", p.Name)
	}
	if file.Edited { // which may use all of its block
		edit.Footprint = 0
	}
	return &edit, file, native.LoadInto(&edit.Variant, file.Code)
}

// Install leaves a staged default the calls that it had, if this is not one of them. The race says nothing of those.
func (c *cpu) Install(p *Program) error {
	standard, err := launch.New(c.kernel.Signature, c.kernel.Variants()).Serving()
	if err == nil && !c.Suits(&Program{Variant: standard}) {
		return c.kernel.Install(standard, p.Variant)
	}
	return c.kernel.Install(p.Variant)
}

func (c *cpu) Close() error { return nil }

// try makes the call three times. The second is in two parts, as threads would share it.
func (c *cpu) try(p *Program, t verify.Trial) (got [][]byte, err error) {
	call, err := c.bounds.Check(contract.Call{Buffers: t.Before, Params: t.Params})
	if err != nil {
		return nil, err
	}
	call.Work = c.checked.Work // or a variant with a workspace would suit no trial
	if !c.kernel.Suits(&p.Variant, &call) {
		return nil, nil
	}
	parts := [][2]int64{{0, 0}}
	if grain := int64(p.Grain); grain > 0 && call.Shared > grain {
		cut := max(call.Shared/2/grain, 1) * grain
		parts = [][2]int64{{cut, 0}, {0, call.Shared - cut}}
	}
	err = c.invoke(p, call.Depth, parts, func(kernel func(*abi.Args)) (err error) {
		got, err = t.Result(kernel)
		return err
	})
	if err != nil {
		return nil, err
	}
	return got, c.invoke(p, call.Depth, [][2]int64{{0, 0}}, func(kernel func(*abi.Args)) error {
		if err := t.Guarded(kernel, true); err != nil {
			return err
		}
		return t.Guarded(kernel, false)
	})
}

func (c *cpu) result(p *Program, t verify.Trial, omitted int64) (got [][]byte, err error) {
	err = c.invoke(p, c.checked.Depth, [][2]int64{{0, omitted}}, func(kernel func(*abi.Args)) (err error) {
		got, err = t.Result(kernel)
		return err
	})
	return got, err
}

// invoke gives use a kernel that makes a call in parts, each less so many iterations at the start and at the end. Package
// launch would not do: its block and workspace are in Go's heap, where nothing stops a stray access.
func (c *cpu) invoke(p *Program, depth int64, parts [][2]int64, use func(kernel func(*abi.Args)) error) (err error) {
	const line = 64
	size := (p.Workspace*int(max(depth, 1)) + line - 1) / line * line
	memory, free, err := native.Fenced(size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, free()) }()
	return use(func(args *abi.Args) {
		if size > 0 {
			args.Buffers[c.kernel.Buffers] = unsafe.Pointer(&memory[len(memory)-size])
		}
		buffers, params := args.Buffers, args.Params
		for _, part := range parts {
			args.Buffers, args.Params = buffers, params
			if p.Grain > 0 {
				args.Params[len(c.kernel.Params)], args.Params[len(c.kernel.Params)+1] = uint64(part[0]), uint64(part[1])
			}
			p.Run(args)
		}
	})
}

func (c *cpu) compare(_ *Program, t verify.Trial, got [][]byte) error { return t.Compare(got) }

func (c *cpu) reset() error {
	for _, slot := range updated(c.description) {
		copy(c.own[slot], c.call.Buffers[slot])
	}
	return nil
}

func (c *cpu) time(p *Program, omitted int64, calls int) (time.Duration, error) {
	start := time.Now()
	for range calls {
		if omitted > 0 {
			c.kernel.RunPart(&p.Variant, &c.checked, 0, omitted)
		} else {
			c.kernel.RunVariant(&p.Variant, &c.checked)
		}
	}
	return time.Since(start), nil
}
