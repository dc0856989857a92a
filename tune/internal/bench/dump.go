package bench

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	shaders "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpuplan"
	"github.com/crown/crown/internal/sys/textfile"
	"github.com/crown/crown/ir"
)

// Dump collects the files of a kernel's variants.
type Dump struct {
	Description *ir.Kernel
	BuiltIn     []abi.Variant
	GPU         *shaders.Target // that the kernel is on, if any
	Files       map[string]string
}

// A variant's .txt starts with these lines, from which an override learns what its file was dumped from.
const label = "variant   %s\ntarget    %s\nschedule  %v\n"

var labelLines = regexp.MustCompile(`(?m)^target +(\w+)\s*^schedule +(.*)$`)

// Origin returns the instruction set or language of a dumped file, and its schedule.
func Origin(f override.File) (set string, s codegen.Schedule, err error) {
	path := f.Path[:strings.LastIndexByte(f.Path, '.')] + ".txt"
	text, err := textfile.Read(path)
	if err != nil {
		return "", s, err
	}
	m := labelLines.FindStringSubmatch(text)
	if m == nil {
		return "", s, fmt.Errorf("%s gives no target and schedule", path)
	}
	s, err = codegen.ParseSchedule(m[2])
	return m[1], s, err
}

var languages = []string{string(shaders.SPIRV), string(shaders.PTX), string(shaders.MSL)}

// AddTarget adds the default of a GPU's language, of an instruction set, or of each of an architecture's that the kernel
// has a use for.
func (d *Dump) AddTarget(ctx context.Context, target string) error {
	if slices.Contains(languages, target) {
		return d.addShader(ctx, target, nil)
	}
	known := []string{"go", "amd64", "arm64"}
	for _, set := range emit.UserISAs() {
		known = append(known, set.Name)
		if set.Name != target && cmp.Or(set.Arch, "go") != target {
			continue
		}
		set.Target.Exact = true
		s, err := d.choice(set)
		if err != nil {
			return err
		}
		program, err := codegen.Lower(d.Description, s, set.Target, nil)
		if err == nil && (set.Name == target || set.Serves(program)) {
			err = d.addCPU(set, s)
		}
		if err != nil {
			return err
		}
	}
	if !slices.Contains(known, target) {
		return fmt.Errorf("there is no target %q: use one of %s", target, strings.Join(append(known, languages...), ", "))
	}
	return nil
}

func (d *Dump) choice(set emit.ISA) (codegen.Schedule, error) {
	for _, v := range d.BuiltIn {
		if v.ISA == set.Name && len(v.Sizes) == 0 {
			return codegen.ParseSchedule(v.Schedule)
		}
	}
	space, err := plan.For(d.Description, set, nil)
	if err != nil {
		return codegen.Schedule{}, err
	}
	return space.Choose()
}

// Add adds a variant as it is generated.
func (d *Dump) Add(ctx context.Context, v abi.Variant) error {
	s, err := codegen.ParseSchedule(v.Schedule)
	if err != nil {
		return err
	}
	if slices.Contains(languages, v.ISA) {
		return d.addShader(ctx, v.ISA, &s)
	}
	set, err := userISA(v.ISA)
	if err != nil {
		return err
	}
	return d.addCPU(set, s)
}

func (d *Dump) addCPU(set emit.ISA, s codegen.Schedule) error {
	name := emit.VariantName(d.Description.Name, set.Name, s)
	r := emit.Recipe{Name: name, Description: d.Description.Name, Schedule: s, ISA: set}
	src, err := r.EmitFrom(d.Description, func(_ string, k *ir.Kernel) { d.Files[name+".ir"] = k.String() })
	if err != nil {
		return err
	}
	if set.Arch == "" {
		d.Files[name+".go"] = override.Dump(set, src)
		return nil
	}
	d.Files[name+".s"], d.Files[name+".machine"] = override.Dump(set, src), src.Machine
	d.Files[name+".txt"] = fmt.Sprintf(label, name, set.Name, s)
	return nil
}

// addShader takes the cost model's schedule if s is nil.
func (d *Dump) addShader(ctx context.Context, language string, s *codegen.Schedule) error {
	target := shaders.Usual(shaders.Language(language))
	if d.GPU != nil && d.GPU.Language == target.Language {
		target = *d.GPU
	}
	space, err := gpuplan.For(d.Description, target, nil)
	if err == nil && s == nil {
		s = new(codegen.Schedule)
		*s, err = space.Choose()
	}
	if err != nil {
		return err
	}
	shader, err := space.Compile(*s, nil)
	if err != nil {
		return err
	}
	name := emit.VariantName(d.Description.Name, language, *s)
	d.Files[name+target.Language.Extension()], d.Files[name+".ir"] = string(shader.Code), shader.Program.String()
	d.Files[name+".txt"] = fmt.Sprintf(label, name, language, *s) + shaders.Interface(shader.Program)
	if target.Language == shaders.SPIRV {
		if text, err := override.Disassemble(ctx, shader.Code); err == nil { // which needs SPIRV-Tools
			d.Files[name+".spvasm"] = string(text)
		}
	}
	return ctx.Err()
}
