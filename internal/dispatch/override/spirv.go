package override

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// Disassemble returns the .spvasm of a generated module. It fails if spirv-dis is not on PATH, or is too old to know all
// of the module's instructions.
func Disassemble(ctx context.Context, code []byte) ([]byte, error) {
	out, err := run(exec.CommandContext(ctx, "spirv-dis", "--no-color", "-"), code)
	if err != nil {
		return nil, fmt.Errorf("spirv-dis: %w", err)
	}
	body := plain(string(out))
	return append([]byte(stamp(code, body)), body...), nil
}

// stamp is the first line of a .spvasm. It shows an edit with no need for the same version of spirv-dis, or for any.
func stamp(code, body []byte) string {
	return fmt.Sprintf("; Dumped from code %s as text %s\n", hash(code), hash(body))
}

// position is how spirv-as starts a message: a line and a column.
var position = regexp.MustCompile(`^error: (\d+): (\d+): `)

// module returns a file's SPIR-V if it is fit for a driver, which may crash on any that is not valid.
func module(ctx context.Context, f File, data, generated []byte) ([]byte, error) {
	want, err := inspect(generated)
	if err != nil {
		return nil, fmt.Errorf("the generated %s: %w", f.Variant, err)
	}
	if f.extension() == ".spvasm" {
		version := fmt.Sprintf("spv%d.%d", want.version>>16, want.version>>8&0xff)
		data, err = run(exec.CommandContext(ctx, "spirv-as", "--target-env", version, "-o", "-", "-"), data)
		if errors.Is(err, exec.ErrNotFound) || err != nil && tooOld(ctx, generated) {
			return nil, Errorf("%s needs spirv-as, from a recent SPIRV-Tools, on PATH", f.Path)
		} else if err != nil {
			if m := position.FindStringSubmatch(err.Error()); m != nil {
				return nil, Errorf("%s:%s:%s: %s", f.Path, m[1], m[2], strings.TrimPrefix(err.Error(), m[0]))
			}
			return nil, Errorf("%s: spirv-as: %w", f.Path, err)
		}
	}
	got, err := inspect(data)
	if err == nil {
		if err = validate(ctx, data); err != nil && tooOld(ctx, generated) {
			err = nil
		}
	}
	if err == nil {
		err = got.fits(want)
	}
	if err != nil {
		return nil, Errorf("%s: %w", f.Path, err)
	}
	return data, nil
}

// tooOld reports whether SPIRV-Tools refuses the generated module itself, for a feature that it does not know. It then has
// nothing to say of an edit, and counts as missing.
func tooOld(ctx context.Context, generated []byte) bool {
	return validate(ctx, generated) != nil && ctx.Err() == nil
}

func validate(ctx context.Context, code []byte) error {
	_, err := run(exec.CommandContext(ctx, "spirv-val", "--target-env", "vulkan1.3", "-"), code)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("spirv-val: %w", err)
	}
	return nil
}

// An outline is what a host relies on in a module.
type outline struct {
	version  uint32
	entries  []string
	bindings []uint32
}

// The numbers are from the SPIR-V specification.
const (
	magic, headerWords                      = 0x07230203, 5
	opEntryPoint, opFunctionEnd, opDecorate = 15, 56, 71
	glCompute, binding, descriptorSet       = 5, 33, 34
	maxBound                                = 4194303
)

// inspect walks a module's instructions.
func inspect(code []byte) (o outline, err error) {
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(code[4*i:]) }
	switch {
	case len(code) < 4*headerWords || word(0) != magic:
		return o, errors.New("it does not start as little-endian SPIR-V does")
	case len(code)%4 != 0:
		return o, fmt.Errorf("it has %d bytes, which is not a whole number of words", len(code))
	case word(1)&^0xff00 != 1<<16 || word(3) == 0 || word(3) > maxBound || word(4) != 0:
		return o, errors.New("its header is damaged")
	}
	o.version = word(1)
	var op uint32
	for i, n := headerWords, 0; i < len(code)/4; i += n {
		switch op, n = word(i)&0xffff, int(word(i)>>16); {
		case n == 0 || i+n > len(code)/4:
			return o, fmt.Errorf("it is damaged or cut short at byte %d", 4*i)
		case op == opEntryPoint && n > 3 && word(i+1) == glCompute:
			name, _, _ := strings.Cut(string(code[4*(i+3):4*(i+n)]), "\x00")
			o.entries = append(o.entries, name)
		case op == opDecorate && n == 4 && word(i+2) == binding:
			o.bindings = append(o.bindings, word(i+3))
		case op == opDecorate && n == 4 && word(i+2) == descriptorSet && word(i+3) != 0:
			return o, fmt.Errorf("it uses descriptor set %d, and only set 0 is bound", word(i+3))
		}
	}
	if op != opFunctionEnd {
		return o, errors.New("it is cut short: its last function does not end")
	}
	return o, nil
}

// fits refuses a module that could not be called as the generated one is.
func (o outline) fits(generated outline) error {
	if o.version > generated.version {
		return fmt.Errorf("it is SPIR-V 1.%d, and kernels are loaded as 1.%d", o.version>>8&0xff, generated.version>>8&0xff)
	}
	for _, name := range generated.entries {
		if !slices.Contains(o.entries, name) {
			return fmt.Errorf("it has no compute entry point called %q", name)
		}
	}
	for _, b := range o.bindings {
		if !slices.Contains(generated.bindings, b) {
			return fmt.Errorf("it uses binding %d, which the variant does not have on this device; start from a dump with --this-gpu", b)
		}
	}
	return nil
}
