package compute

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/ir"
)

// CPU is the host's processors, which models may be using too.
type CPU interface {
	// Turn calls do while no model has a job.
	Turn(do func() error) error
}

// OnCPU returns the device that the host is. A call takes up to so many threads.
func OnCPU(c CPU, threads int, owner Owner) *Device {
	return &Device{backend: cpu{c, threads}, owner: owner}
}

type cpu struct {
	CPU
	threads int
}

func (cpu) String() string { return "cpu" }

// bestISA returns the last instruction set that the process may use, if it can load machine code for that.
func bestISA() (emit.ISA, error) {
	usable, err := launch.ISAs()
	if err != nil {
		return emit.ISA{}, err
	}
	all := slices.DeleteFunc(emit.UserISAs(), func(isa emit.ISA) bool { return !slices.Contains(usable, isa.Name) })
	isa := all[len(all)-1]
	isa.Target.Exact = true
	if err = native.Available(); isa.Name == emit.Portable {
		err = errors.New("its only instruction set is portable Go")
	}
	if err != nil {
		return isa, fmt.Errorf("this CPU cannot run a kernel that is compiled in the process: %w; generate it with package codegen/generate", err)
	}
	return isa, nil
}

func (cpu) space(k *ir.Kernel, sizes map[string]int) (Space, error) {
	isa, err := bestISA()
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return plan.For(k, isa, sizes)
}

func (cpu) compile(k *Kernel, s codegen.Schedule, trace func(string, *ir.Kernel)) (*Program, error) {
	v, err := loadVariant(k.description, s, trace)
	if err != nil {
		return nil, err
	}
	variants := []abi.Variant{v}
	if v.Workspace > 0 { // which suits neither the smallest calls nor the largest
		if unstaged, err := loadVariant(k.description, plan.Unstaged(s), nil); err == nil {
			variants = append(variants, unstaged)
		}
	}
	return &Program{Variant: v, CPU: launch.New(contract.Signature(k.description), variants)}, nil
}

func loadVariant(k *ir.Kernel, s codegen.Schedule, trace func(string, *ir.Kernel)) (abi.Variant, error) {
	isa, err := bestISA()
	if err != nil {
		return abi.Variant{}, err
	}
	r := emit.Recipe{Name: emit.VariantName(k.Name, isa.Name, s), Description: k.Name, Schedule: s, ISA: isa}
	src, err := r.EmitFrom(k, trace)
	if err != nil {
		return abi.Variant{}, err
	}
	v := r.Variant(k, src)
	err = native.LoadInto(&v, src.Bytes)
	return v, err
}

func (c cpu) run(k *Kernel, p *Program, args call, _ bool) (took time.Duration, _ error) {
	inHost := contract.Call{Params: args.params}
	for _, b := range args.buffers {
		inHost.Buffers = append(inHost.Buffers, b.memory.(hostMemory))
	}
	checked, err := k.bounds.Check(inHost)
	if err != nil {
		return 0, err
	}
	checked.Threads = c.threads
	err = c.Turn(func() error {
		start := time.Now()
		err := p.CPU.Run(&checked)
		took = time.Since(start)
		return err
	})
	return took, err
}

// release leaves the code to the garbage collector.
func (cpu) release(*Program) {}

type hostMemory []byte

func (cpu) alloc(size int) (memory, error) {
	return hostMemory(launch.Bytes(make([]uint64, (size+7)/8))[:size]), nil // aligned for any element
}

func (m hostMemory) write(data []byte) error {
	copy(m, data)
	return nil
}

func (m hostMemory) read(data []byte) error {
	copy(data, m)
	return nil
}

func (m hostMemory) view() ([]byte, error) { return m, nil }
func (hostMemory) changed()                {}
func (hostMemory) free()                   {}
