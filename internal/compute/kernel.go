package compute

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
)

// Kernel is a description that is ready to run on a device.
type Kernel struct {
	device      *Device
	description *ir.Kernel
	bounds      *contract.Bounds
	space       Space // for typical sizes
	standard    codegen.Schedule

	serving *Program // nil once it is closed
	passed  receipt
}

// Program is a kernel's code under one schedule.
type Program struct {
	abi.Variant // whose hash has the description's stamp

	// GPU is nil on a CPU. An edit is a copy of the program and of this, with other Code and the gpuplan.Hash of that.
	GPU *hal.Kernel
	// CPU is nil on a GPU. It has the variant built in, and a tuner may install another.
	CPU *launch.Kernel
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// Compile builds a description, and gives it the schedule that the cost model finds best.
func (d *Device) Compile(name string, describe func(*ir.Builder)) (*Kernel, error) {
	if !identifier.MatchString(name) {
		return nil, fmt.Errorf("kernel %q: a name is a letter, then letters, digits and underscores", name)
	}
	if describe == nil {
		return nil, fmt.Errorf("kernel %s has no description", name)
	}
	description, err := ir.Build(name, describe)
	if err != nil {
		return nil, err
	}
	if !d.owner.Retain() {
		return nil, ErrClosed
	}
	k := &Kernel{device: d, description: description}
	if err := k.prepare(); err != nil {
		return nil, errors.Join(err, d.owner.Release())
	}
	return k, nil
}

func (k *Kernel) prepare() (err error) {
	if err := contract.Fits(k.description); err != nil {
		return err
	}
	if k.bounds, err = contract.Analyze(k.description); err != nil {
		return err
	}
	if k.space, err = k.Space(nil); err != nil {
		return err
	}
	if k.standard, err = k.space.Choose(); err != nil {
		return err
	}
	k.serving, err = k.device.backend.compile(k, k.standard, nil)
	return err
}

// Device is where the kernel runs.
func (k *Kernel) Device() *Device { return k.device }

// Description is what the kernel computes.
func (k *Kernel) Description() *ir.Kernel { return k.description }

// Default is the schedule that the kernel starts with.
func (k *Kernel) Default() codegen.Schedule { return k.standard }

// Space returns the kernel's schedules, in the order that suits calls of these sizes. Any that they lack are typical ones.
func (k *Kernel) Space(sizes map[string]int) (Space, error) {
	return k.device.backend.space(k.description, sizes)
}

// Compile makes a program of a schedule in the kernel's space. If trace is not nil it is shown the result of each pass.
// Pass it to [Kernel.Install], or else to [Kernel.Discard].
func (k *Kernel) Compile(s codegen.Schedule, trace func(pass string, k *ir.Kernel)) (*Program, error) {
	if err := k.space.Check(s); err != nil {
		return nil, err
	}
	if !k.device.owner.Retain() {
		return nil, ErrClosed
	}
	p, err := k.device.backend.compile(k, s, trace)
	return p, errors.Join(err, k.device.owner.Release())
}

// while calls do with the device to itself, unless the kernel is closed.
func (k *Kernel) while(do func() error) error {
	if k == nil || k.device == nil {
		return errors.New("the kernel was never compiled")
	}
	k.device.mu.Lock()
	defer k.device.mu.Unlock()
	if k.serving == nil {
		return fmt.Errorf("kernel %s is closed", k.description.Name)
	}
	if err := do(); err != nil {
		return fmt.Errorf("kernel %s: %w", k.description.Name, err)
	}
	return nil
}

// Serving returns the program that [Kernel.Run] runs, or nil if the kernel is closed.
func (k *Kernel) Serving() (p *Program) {
	_ = k.while(func() error {
		p = k.serving
		return nil
	})
	return p
}

// String names the kernel, its hardware and its schedule.
func (k *Kernel) String() string {
	p := k.Serving()
	if p == nil {
		return "a closed kernel"
	}
	v := p.Variant
	if p.CPU != nil {
		v, _ = p.CPU.Serving() // which has a variant for this CPU
	}
	return fmt.Sprintf("%s on %v: %s", k.description.Name, k.device.backend, v.Schedule)
}

// Install gives later calls to a program, which is trusted to be of this kernel.
func (k *Kernel) Install(p *Program) error {
	return k.while(func() error {
		if p.Hash != k.serving.Hash {
			k.device.backend.release(k.serving)
		}
		k.serving = p
		return nil
	})
}

// Discard frees what a driver keeps of a program. If it is run again, the driver compiles it again.
func (k *Kernel) Discard(p *Program) {
	_ = k.while(func() error { // A closed kernel may have no driver.
		k.device.backend.release(p)
		return nil
	})
}

// Run checks a call and makes it. The arguments are a [Buffer] for each of the description's, and then its parameters.
func (k *Kernel) Run(args ...any) error {
	return k.while(func() error {
		c, err := k.bind(args)
		if err == nil {
			_, err = k.run(k.serving, c, false)
		}
		return err
	})
}

// Close frees the kernel's code. A second call does nothing.
func (k *Kernel) Close() (err error) {
	_ = k.while(func() error {
		k.device.backend.release(k.serving)
		k.serving = nil
		err = k.device.owner.Release()
		return nil
	})
	return err
}
