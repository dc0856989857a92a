package ab

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
)

type gpuPair struct {
	driver hal.Driver
	sides  [2]*hal.Kernel
	trials map[course]verify.Trial
}

// emit makes a target's variant of that name.
func emit(t catalogue.Target, name string) (*hal.Kernel, error) {
	entries := t.Entries()
	if e, ok := catalogue.ForModel(name); ok {
		entries = append(entries, e)
	}
	i := slices.IndexFunc(entries, func(e catalogue.Entry) bool { return e.Name() == name })
	if i < 0 {
		return nil, fmt.Errorf("this device has no variant %s", name)
	}
	return hal.Emit(t, entries[i])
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
	driver, err := gpus.Open(w.Device, "")
	if err != nil {
		return err
	}
	defer func() { _ = driver.Close() }() // the results are in
	p, info := &gpuPair{driver: driver, trials: map[course]verify.Trial{}}, driver.Info()
	if err := p.load(ctx, w.Dir, w.Variant); err != nil {
		return err
	}
	k := p.sides[edited]
	launch, err := os.ReadFile(filepath.Join(w.Dir, w.Variant+".txt")) // which a dump writes
	if err == nil && !bytes.Contains(launch, []byte(p.sides[original].Hash)) && !bytes.Equal(k.Code, p.sides[original].Code) {
		fmt.Fprintf(w, "%s was dumped from other code than this device gets, so more than your edit differs; dump with --this-gpu\n", k.Name)
	}
	for n := range trials {
		trial, err := verify.Draw(k.Variant, n)
		if err != nil {
			return err
		}
		var got [][]byte
		if err := w.guard("in its check", 0, func() (err error) { got, err = hal.Try(driver, k, trial); return err }); err != nil {
			return err
		}
		if err := verify.Near(k.Program, got, trial.After); err != nil {
			return fmt.Errorf("it is wrong in trial %d: %w", n, err)
		}
	}
	courses := coursesOf(k.Variant)
	for i, c := range courses {
		if info.Target.Software && c.rows > 0 { // it would take seconds a call, and never waits for memory
			courses[i] = course{rows: 256, tokens: c.tokens}
		}
	}
	return w.raceKernel(ctx, p, courses, info.Box.Model)
}

func (p *gpuPair) load(ctx context.Context, dir, variant string) error {
	target := p.driver.Info().Target
	k, err := emit(target, variant)
	if err != nil {
		return err
	}
	set, err := override.Read(dir, nil)
	if err != nil {
		return err
	}
	code, ok, err := set.GPU(ctx, string(target.Language), variant, k.Code)
	if err != nil {
		return err
	} else if !ok {
		return fmt.Errorf("%s no longer has a file for %s", dir, variant)
	}
	edit := *k
	edit.Code, edit.Hash = code, fmt.Sprintf("%x", sha256.Sum256(code)) // a driver keeps compiled code by its hash
	p.sides = [2]*hal.Kernel{original: k, edited: &edit}
	return nil
}

func (p *gpuPair) agree(w *worker, c course) (err error) {
	k := p.sides[original]
	if p.trials[c], err = c.draw(k.Variant, c.tokens); err != nil {
		return err
	}
	start := w.now()
	want, err := hal.Try(p.driver, k, p.trials[c])
	if err != nil {
		return fmt.Errorf("the generated kernel: %w", err)
	}
	return w.guard("on "+c.String(), w.now().Sub(start), func() error {
		got, err := hal.Try(p.driver, p.sides[edited], p.trials[c])
		if err != nil {
			return err
		}
		if err := verify.Near(k.Program, got, want); err != nil {
			return fmt.Errorf("it differs from the generated kernel: %w", err)
		}
		return nil
	})
}

func (p *gpuPair) prepare(c course) (run lap, release func(), err error) {
	info, trial, copies, calls := p.driver.Info(), p.trials[c], 1, 16 // enough to bring a GPU's clocks up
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
