package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
)

var dumpTargets = []string{"ir", "go", "amd64", "arm64", "spirv", "ptx", "msl"}

func dumpCommand() *cli.Command {
	return &cli.Command{
		Name: "dump", Usage: "write each variant's source to a folder; with -m, for that model's formats and heads",
		Description: "It writes the usual variants, any that --match names in whole, and the crowns of this CPU or, with --this-gpu, this GPU.",
		Flags: append(modelFlags(
			&cli.StringFlag{Name: "target", Required: true, Usage: "one of " + strings.Join(dumpTargets, ", ")},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Required: true, Usage: "the folder to write to"},
			matchFlag(),
			&cli.BoolFlag{Name: "this-gpu", Usage: "emit for this box's device, not for the least Vulkan device, sm_80 or an Apple M1; " +
				"with -m, only what the model may run"},
			&cli.BoolFlag{Name: "passes", Usage: "also write the IR after every pass"},
		), flagsOf(settings.ISA, settings.TuneFile)...),
		Action: func(ctx context.Context, c *cli.Command) error {
			if !slices.Contains(dumpTargets, c.String("target")) {
				return usagef("there is no target %q: use one of %s", c.String("target"), strings.Join(dumpTargets, ", "))
			}
			if !c.IsSet("model") && !c.IsSet("hf-repo") { // CROWN_MODEL alone does not narrow a dump
				return dump(ctx, c, nil)
			}
			return withFile(dump)(ctx, c)
		},
	}
}

// A dumper collects files by name.
type dumper struct {
	files   map[string]string
	match   string
	passes  bool
	model   *gguf.File // or nil for all models
	formats []quant.Format
}

func dump(ctx context.Context, c *cli.Command, model *gguf.File) (err error) {
	d := dumper{map[string]string{}, c.String("match"), c.Bool("passes"), model, quant.All()}
	if model != nil {
		d.formats = slices.DeleteFunc(d.formats, func(format quant.Format) bool {
			return !slices.ContainsFunc(model.Tensors, func(t gguf.Tensor) bool { return len(t.Dims) > 1 && t.Type.String() == format.Name })
		})
	}
	if i := slices.IndexFunc(gpus.APIs, func(api gpus.API) bool { return string(api.Language) == c.String("target") }); i >= 0 {
		err = d.gpu(c, gpus.APIs[i])
	} else if c.String("target") == "ir" {
		err = d.descriptions()
	} else {
		err = d.cpu(c)
	}
	if err == nil {
		err = d.disassemble(ctx, stderr(c))
	}
	if err != nil {
		return err
	}
	if len(d.files) == 0 {
		return fmt.Errorf("no variant's name contains %q", d.match)
	}
	if err := override.Write(c.String("output"), d.files); err != nil {
		return err
	}
	fmt.Fprintf(stderr(c), "wrote %d files to %s\n", len(d.files), c.String("output"))
	return nil
}

// trace keeps a variant's lane program, and if asked all that came before.
func (d dumper) trace(name string) func(string, *ir.Kernel) {
	n := 0
	return func(stage string, k *ir.Kernel) {
		d.files[name+".ir"] = k.String()
		if d.passes {
			d.files[fmt.Sprintf("%s.%d-%s.ir", name, n, stage)] = k.String()
		}
		n++
	}
}

// descriptions writes each once: a GPU has the CPU's, and a few of its own.
func (d dumper) descriptions() error {
	describers := map[string]func(*ir.Builder){}
	entries, err := d.gpuEntries(gpu.Baseline(), false)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if name, _, _ := strings.Cut(e.Name(), "_gpu"); strings.Contains(e.Name(), d.match) {
			describers[name] = e.Kernel.Describe
		}
	}
	for _, e := range d.cpuEntries("ir", nil) {
		describers[e.Description()] = e.Kernel.Describe
	}
	for name, describe := range describers {
		k, err := ir.Build(name, describe)
		if err != nil {
			return err
		}
		d.files[name+".ir"] = k.String()
	}
	return nil
}

// cpuEntries returns the variants that a binary for the target has, and some more.
func (d dumper) cpuEntries(target string, more []*abi.Variant) (usual []catalogue.Entry) {
	if d.model != nil || target != "go" && target != goruntime.GOARCH {
		usual = catalogue.Entries(d.formats)
	} else { // going by this binary's names saves the cost model's seconds
		for _, v := range kernelsgen.Variants() {
			more = append(more, &v)
		}
	}
	return withNamed(usual, more, d.match, func(name string) (catalogue.Entry, bool) {
		e, ok := catalogue.Named(name)
		return e, ok && (d.model == nil || slices.ContainsFunc(usual, func(u catalogue.Entry) bool { return u.Kernel.Format == e.Kernel.Format }))
	})
}

func (d dumper) cpu(c *cli.Command) error {
	crowned, err := searched(c, "cpu")
	if err != nil {
		return err
	}
	for _, e := range d.cpuEntries(c.String("target"), crowned) {
		if cmp.Or(e.ISA.Arch, "go") != c.String("target") {
			continue
		}
		src, err := e.Emit(d.trace(e.Name()))
		if err != nil {
			return err
		}
		if text := override.Dump(e.ISA, src); e.ISA.Arch == "" {
			d.files[e.Name()+".go"] = text
		} else {
			d.files[e.Name()+".s"], d.files[e.Name()+".machine"] = text, src.Machine
		}
	}
	return nil
}

// gpuEntries adds the model's own attention to the variants for its formats, or returns only what it may run.
func (d dumper) gpuEntries(target gpu.Target, only bool) ([]gpu.Entry, error) {
	all := target.Entries(d.formats...)
	if d.model == nil {
		return all, nil
	}
	used, err := runtime.GPUVariants(target, d.model)
	if only {
		return used, err
	}
	return append(all, slices.DeleteFunc(used, func(e gpu.Entry) bool {
		return slices.ContainsFunc(all, func(other gpu.Entry) bool { return other.Name() == e.Name() })
	})...), err
}

func (d dumper) gpu(c *cli.Command, api gpus.API) error {
	target, thisGPU := gpu.Usual(api.Language), c.Bool("this-gpu")
	var crowned []*abi.Variant
	if thisGPU {
		device, err := gpus.Choose(api.Name)
		if err != nil {
			return err
		}
		target = device.Target
		if crowned, err = searched(c, api.Name); err != nil {
			return err
		}
	}
	entries, err := d.gpuEntries(target, thisGPU)
	if err != nil {
		return err
	}
	find := func(name string) (gpu.Entry, bool) {
		e, ok := target.Named(name)
		return e, ok && (d.model == nil || slices.ContainsFunc(entries, func(u gpu.Entry) bool { return u.Kernel.Format == e.Kernel.Format }))
	}
	for _, e := range withNamed(entries, crowned, d.match, find) {
		shader, err := e.Emit(target, d.trace(e.Name()))
		if err != nil {
			return err
		}
		d.files[e.Name()+api.Language.Extension()], d.files[e.Name()+".txt"] = string(shader.Code), shader.Launch()
	}
	return nil
}

// disassemble gives each .spv a .spvasm, as far as spirv-dis can: an old one does not know every instruction.
func (d dumper) disassemble(ctx context.Context, log io.Writer) error {
	skipped := 0
	for name, code := range maps.Clone(d.files) {
		if filepath.Ext(name) != ".spv" {
			continue
		}
		if text, err := override.Disassemble(ctx, []byte(code)); err == nil {
			d.files[name+"asm"] = string(text)
		} else {
			skipped++
		}
	}
	if skipped > 0 && ctx.Err() == nil {
		fmt.Fprintf(log, "writing no .spvasm for %d shaders: that needs spirv-dis, from a recent SPIRV-Tools, on PATH\n", skipped)
	}
	return ctx.Err()
}
