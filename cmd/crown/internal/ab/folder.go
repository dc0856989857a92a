package ab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir/quant"
)

// A folder is the files to race, which are all for one device.
type folder struct {
	dir, device string
	edits       []edit
	unedited    bool // none of its files is edited, so all that can run are taken
}

type edit struct {
	override.File
	generated []byte // as a dump has it
	edited    bool
	unfit     error // why it cannot run here
}

func (e edit) name() string { return filepath.Base(e.Path) }

// ErrWhichDevice says that a folder does not tell which device is meant.
var ErrWhichDevice = errors.New("choose one with --device")

func deviceOf(f override.File) string {
	for _, api := range gpus.APIs {
		if string(api.Language) == f.Language {
			return api.Name
		}
	}
	return "cpu"
}

// read takes the edited files, or if there is none then all that can run here.
func (o *Options) read(ctx context.Context) (*folder, error) {
	f := &folder{dir: o.Runtime.Override}
	set, err := override.Read(f.dir, nil)
	if err != nil {
		return nil, err
	}
	var devices []string
	for _, file := range set.Files() {
		if d := deviceOf(file); strings.Contains(file.Variant, o.Match) {
			if devices = append(devices, d); o.Runtime.Device == "auto" || o.Runtime.Device == d {
				f.edits, f.device = append(f.edits, edit{File: file}), d
			}
		}
	}
	switch devices = slices.Compact(slices.Sorted(slices.Values(devices))); {
	case len(devices) == 0:
		return nil, fmt.Errorf("no variant in %s has a name that contains %q", f.dir, o.Match)
	case len(f.edits) == 0:
		return nil, fmt.Errorf("%s has no kernel for the device %s, only for %s", f.dir, o.Runtime.Device, strings.Join(devices, " and "))
	case len(devices) > 1 && o.Runtime.Device == "auto":
		return nil, fmt.Errorf("%s has kernels for %s: %w", f.dir, strings.Join(devices, " and "), ErrWhichDevice)
	}
	if err := f.compare(ctx, o.Runtime.ISA); err != nil {
		return nil, err
	}

	all := len(f.edits)
	if f.unedited = !slices.ContainsFunc(f.edits, func(e edit) bool { return e.edited }); !f.unedited {
		f.edits = slices.DeleteFunc(f.edits, func(e edit) bool { return !e.edited })
		fmt.Fprintf(o.Log, "edited: %d of %s; they are code, and run with your rights\n", len(f.edits), count(all, "file"))
	} else {
		first := f.edits[0]
		if f.edits = slices.DeleteFunc(f.edits, func(e edit) bool { return e.unfit != nil }); len(f.edits) == 0 {
			return nil, fmt.Errorf("no file in %s can run here; %s: %w", f.dir, first.name(), first.unfit)
		}
		fmt.Fprintf(o.Log, "no file in %s is edited, so all that can run here are taken\n", f.dir)
	}
	// SPIR-V may be there in both forms. If both are edited, the child says so.
	f.edits = slices.CompactFunc(f.edits, func(a, b edit) bool { return a.Variant == b.Variant })
	return f, nil
}

// compare sets each file beside its generated code, on all cores.
func (f *folder) compare(ctx context.Context, ceiling string) error {
	generate, err := f.generator(ceiling)
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	for first, workers := 0, cores.Logical(); first < workers; first++ {
		group.Go(func() {
			for i := first; i < len(f.edits) && ctx.Err() == nil; i += workers {
				e := &f.edits[i]
				if e.generated, e.unfit = generate(e.Variant); e.generated == nil {
					continue
				}
				edited, err := e.Edited(e.generated)
				e.edited, e.unfit = edited || err != nil, cmp.Or(err, e.unfit)
			}
		})
	}
	group.Wait()
	return ctx.Err()
}

// generator's result gives a variant's generated code if there is any, and an error if that cannot run here.
func (f *folder) generator(ceiling string) (func(variant string) ([]byte, error), error) {
	if f.device != "cpu" {
		device, err := gpus.Choose(f.device)
		return func(variant string) ([]byte, error) { return generatedFor(device.Target, variant) }, err
	}
	usable, err := isa.UpTo(ceiling)
	entries := catalogue.Entries(quant.All())
	return func(variant string) ([]byte, error) {
		i := slices.IndexFunc(entries, func(e catalogue.Entry) bool { return e.Name() == variant })
		if i < 0 {
			return nil, fmt.Errorf("there is no variant %s", variant)
		}
		e := entries[i]
		src, err := e.Emit(nil)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(usable, e.ISA.Name) {
			err = fmt.Errorf("it needs %s, and the instruction sets here are %s", e.ISA.Name, strings.Join(usable, ", "))
		}
		return []byte(e.ISA.Preamble("kernels") + "\n" + src.Code), err
	}, err
}

// saveOriginal returns a folder that has the generated assembly. A GPU's code needs none.
func (e edit) saveOriginal(scratch string) (string, error) {
	if deviceOf(e.File) != "cpu" {
		return "", nil
	}
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, e.Variant+".s"), e.generated, 0o600)
}

// copyOnly returns a folder that has no kernels but these, and the headers that they may include.
func (f *folder) copyOnly(edits []edit, scratch string) (string, error) {
	dir, mkdirErr := os.MkdirTemp(scratch, "")
	entries, readErr := os.ReadDir(f.dir)
	if err := cmp.Or(mkdirErr, readErr); err != nil {
		return "", err
	}
	for _, entry := range entries {
		path := filepath.Join(f.dir, entry.Name())
		if !slices.ContainsFunc(edits, func(e edit) bool { return e.Path == path }) && !slices.Contains([]string{".h", ".inc"}, filepath.Ext(path)) {
			continue
		}
		data, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, entry.Name()), data, 0o600)
		}
		if err != nil {
			return "", err
		}
	}
	return dir, nil
}
