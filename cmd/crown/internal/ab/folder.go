package ab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
)

// An edit is a file to race.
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

// readEdits takes the edited files, or if there is none then all that can run here. They settle the job's device.
func (j *job) readEdits(ctx context.Context) (edits []edit, _ error) {
	set, err := override.Read(j.Dir, nil)
	if err != nil {
		return nil, err
	}
	byDevice := map[string][]edit{}
	for _, f := range set.Files() {
		if strings.Contains(f.Variant, j.Match) {
			byDevice[deviceOf(f)] = append(byDevice[deviceOf(f)], edit{File: f})
		}
	}
	kind, _ := settings.SplitDevice(j.Runtime.Device)
	switch devices := slices.Sorted(maps.Keys(byDevice)); {
	case len(devices) == 0:
		return nil, fmt.Errorf("no variant in %s has a name that contains %q", j.Dir, j.Match)
	case j.Runtime.Device == "auto" && len(devices) > 1:
		return nil, fmt.Errorf("%s has kernels for %s: %w", j.Dir, strings.Join(devices, " and "), ErrWhichDevice)
	case j.Runtime.Device == "auto":
		j.Runtime.Device, kind = devices[0], devices[0]
	case byDevice[kind] == nil:
		return nil, fmt.Errorf("%s has no kernel for the device %s, only for %s", j.Dir, j.Runtime.Device, strings.Join(devices, " and "))
	}
	all := byDevice[kind]
	if err := j.compare(ctx, all); err != nil {
		return nil, err
	}
	edited := slices.DeleteFunc(slices.Clone(all), func(e edit) bool { return !e.edited })
	fit := slices.DeleteFunc(slices.Clone(all), func(e edit) bool { return e.unfit != nil })
	switch {
	case len(edited) > 0:
		edits = edited
		fmt.Fprintf(j.Log, "edited: %d of %s; they are code, and run with your rights\n", len(edits), count(len(all), "file"))
	case len(fit) > 0:
		edits = fit
		fmt.Fprintf(j.Log, "no file in %s is edited, so all that can run here are taken\n", j.Dir)
	default:
		return nil, fmt.Errorf("no file in %s can run here; %s: %w", j.Dir, all[0].name(), all[0].unfit)
	}
	// SPIR-V may be there in both forms. If both are edited, the child says so.
	return slices.CompactFunc(edits, func(a, b edit) bool { return a.Variant == b.Variant }), nil
}

// compare sets each file beside its generated code, on all cores.
func (j *job) compare(ctx context.Context, edits []edit) error {
	generate, err := j.generator()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(cores.Logical())
	for i := 0; i < len(edits) && ctx.Err() == nil; i++ {
		e := &edits[i]
		group.Go(func() error {
			e.generated, e.unfit = generate(e.Variant)
			if e.generated != nil {
				edited, err := e.Edited(e.generated)
				e.edited, e.unfit = edited || err != nil, cmp.Or(err, e.unfit)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// generator's result gives a variant's generated code if there is any, and an error if that cannot run here.
func (j *job) generator() (func(variant string) ([]byte, error), error) {
	if j.Runtime.Device != "cpu" {
		device, err := gpus.Choose(j.Runtime.Device)
		return func(variant string) ([]byte, error) { return generatedFor(device.Target, variant) }, err
	}
	usable, err := isa.UpTo(j.Runtime.ISA)
	return func(variant string) ([]byte, error) {
		e, ok := catalogue.Named(variant)
		if !ok {
			return nil, fmt.Errorf("there is no variant %s", variant)
		}
		src, err := e.Emit(nil)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(usable, e.ISA.Name) {
			err = fmt.Errorf("it needs %s, and the instruction sets here are %s", e.ISA.Name, strings.Join(usable, ", "))
		}
		return []byte(override.Dump(e.ISA, src)), err
	}, err
}

// narrowTo gives the model a folder that has no kernels but these, and the headers that they may include.
func (j *job) narrowTo(edits []edit) error {
	j.Runtime.Override = filepath.Join(j.Scratch, "edits")
	entries, err := os.ReadDir(j.Dir)
	if err := cmp.Or(err, os.Mkdir(j.Runtime.Override, 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if i := slices.IndexFunc(edits, func(e edit) bool { return e.name() == name }); i >= 0 {
			j.Edited = append(j.Edited, edits[i].Variant)
		} else if !slices.Contains([]string{".h", ".inc"}, filepath.Ext(name)) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(j.Dir, name))
		if err := cmp.Or(err, os.WriteFile(filepath.Join(j.Runtime.Override, name), data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
