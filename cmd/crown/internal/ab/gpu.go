package ab

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
)

type gpuPair struct {
	*worker
	driver hal.Driver
	sides  [2]*hal.Kernel
}

// emit makes a target's variant of that name.
func emit(t catalogue.Target, name string) (*hal.Kernel, error) {
	e, ok := t.Named(name)
	if !ok {
		return nil, fmt.Errorf("this device has no variant %s", name)
	}
	return hal.Emit(t, e)
}

// generatedFor gives a variant's code. With the error for one that the device lacks, it gives what a dump for no
// device in particular has, so that an edit of that is not passed over.
func generatedFor(t catalogue.Target, name string) ([]byte, error) {
	k, err := emit(t, name)
	if err != nil {
		if k, _ = emit(catalogue.Usual(t.Language), name); k == nil {
			return nil, err
		}
	}
	return k.Code, err
}

func (w *worker) gpuKernel(ctx context.Context) error {
	w.doing("as it was loaded")
	driver, err := gpus.Open(w.Runtime.Device, "")
	if err != nil {
		return err
	}
	defer func() { _ = driver.Close() }() // the results are in
	info := driver.Info()
	k, emitErr := emit(info.Target, w.Variant)
	set, readErr := override.Read(w.Dir, nil)
	if err := cmp.Or(emitErr, readErr); err != nil {
		return err
	}
	code, ok, err := set.GPU(ctx, k.ISA, k.Name, k.Code)
	if !ok {
		return cmp.Or(err, fmt.Errorf("%s no longer has a file for %s", w.Dir, k.Name))
	}
	edit := *k
	edit.Code, edit.Hash = code, k.Hash+" edited" // a driver keeps compiled code by its hash

	launch, err := os.ReadFile(filepath.Join(w.Dir, k.Name+".txt")) // which a dump writes
	if err == nil && !bytes.Contains(launch, []byte(k.Hash)) && !bytes.Equal(code, k.Code) {
		fmt.Fprintf(w, "%s was dumped from other code than this device gets, so more than your edit differs; dump with --this-gpu\n", k.Name)
	}
	courses := coursesOf(k.Variant)
	for i, c := range courses {
		if info.Target.Software && c.rows > 0 { // it would take seconds a call, and never waits for memory
			courses[i] = course{rows: 256, tokens: c.tokens}
		}
	}
	return w.raceKernel(ctx, &gpuPair{w, driver, [2]*hal.Kernel{original: k, edited: &edit}}, k.Variant, courses, info.Box.Model)
}

func (p *gpuPair) check(t verify.Trial) error {
	got, err := hal.Try(p.driver, p.sides[edited], t)
	if err != nil {
		return err
	}
	return t.Near(p.sides[edited].Program, got)
}

func (p *gpuPair) agree(c course) (verify.Trial, error) {
	t, err := c.draw(p.sides[original].Variant, c.tokens)
	if err != nil {
		return t, err
	}
	start := p.now()
	if t.After, err = hal.Try(p.driver, p.sides[original], t); err != nil {
		return t, fmt.Errorf("the generated kernel: %w", err)
	}
	if err := p.guard("on "+c.String(), p.now().Sub(start), func() error { return p.check(t) }); err != nil {
		return t, fmt.Errorf("against the generated kernel: %w", err)
	}
	return t, nil
}

func (p *gpuPair) prepare(c course, trial verify.Trial) (run lap, release func(), err error) {
	info, copies, calls := p.driver.Info(), 1, 16 // enough to bring a GPU's clocks up
	if c.far {
		copies = min(farBytes, info.Memory/4)/len(trial.Before[0]) + 1
	}
	if info.Target.Software {
		calls = 1
	}
	rig, err := hal.NewRig(p.driver, p.sides[original], trial, copies)
	if err != nil {
		return nil, nil, err
	}
	return func(side int) (time.Duration, error) { return rig.Time(p.sides[side], calls) }, rig.Close, nil
}
