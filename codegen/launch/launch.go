// Package launch runs the kernels that [github.com/crown/crown/codegen/generate] writes. It picks a variant for
// the CPU, shares a call among threads, and keeps a long call from holding up the garbage collector.
//
// A program needs at most a generated package's [Kernel] values, to tune them or to ask which variant serves. The rest
// is for generated code, which has checked a call before it gets here.
package launch

import (
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/isa"
)

// Signature identifies a kernel's description and its arguments.
type Signature struct {
	Name    string
	Stamp   string   // the description's hash, with which the hashes of its variants end
	Buffers int      // how many the caller passes
	Params  []string // their names
}

// Kernel is a generated kernel. It is safe for concurrent use.
type Kernel struct {
	Signature
	builtIn []abi.Variant
	serving atomic.Pointer[ranking] // nil until the first call
}

// A ranking lists the variants that may serve a call, which goes to the first that suits it.
type ranking struct {
	variants []abi.Variant
	small    *abi.Variant // the one for all small calls, if their sizes make no difference
	direct   func(*Call)  // that one, if a Call can be its argument block
	brief    func(*Brief) // likewise, if a Brief can
}

// New returns the kernel whose built-in variants are those in the tables that have its name, the likeliest first.
func New(s Signature, tables ...[]abi.Variant) *Kernel {
	other := func(v abi.Variant) bool { return v.Kernel != s.Name }
	return &Kernel{Signature: s, builtIn: slices.DeleteFunc(slices.Concat(tables...), other)}
}

// Variants returns the built-in variants for this architecture, whether or not the CPU can run them.
func (k *Kernel) Variants() []abi.Variant { return slices.Clone(k.builtIn) }

// ISAs returns the instruction sets that this CPU runs, from the least up to the one that $CROWN_ISA names, if it is set.
func ISAs() ([]string, error) {
	ceiling, err := settings.ISA.Value()
	if err != nil {
		return nil, err
	}
	usable, err := isa.UpTo(ceiling)
	if err != nil {
		return nil, fmt.Errorf("CROWN_ISA: %w", err)
	}
	if ceiling == "" && isa.Runs(isa.PopCount) {
		usable = append(usable, isa.PopCount)
	}
	return usable, nil
}

// Install gives later calls to the first of these variants that suits them, in place of any that were installed before.
// The variants are trusted to be of the kernel's description. With none, the kernel is as it was at the start.
//
// A variant with Sizes suits only those. One with a Workspace suits no small call, and none that would need more than
// 32 MiB. What is left goes to the first built-in variant of the best of the [ISAs].
func (k *Kernel) Install(variants ...abi.Variant) error {
	r, err := k.rank(variants)
	if err == nil {
		k.serving.Store(r)
	}
	return err
}

// Serving returns the variant that gets a large call: the first that was installed, or else the built-in choice.
func (k *Kernel) Serving() (abi.Variant, error) {
	r, err := k.ranking()
	if err != nil {
		return abi.Variant{}, err
	}
	return r.variants[0], nil
}

// Ranked returns the variants in the order in which a call is offered to them, up to the first that suits every call.
func (k *Kernel) Ranked() ([]abi.Variant, error) {
	r, err := k.ranking()
	if err != nil {
		return nil, err
	}
	last := slices.IndexFunc(r.variants, func(v abi.Variant) bool { return v.Workspace == 0 && len(v.Sizes) == 0 })
	if last < 0 {
		last = len(r.variants) - 1
	}
	return slices.Clone(r.variants[:last+1]), nil
}

func (k *Kernel) ranking() (*ranking, error) {
	if k.serving.Load() == nil {
		r, err := k.rank(nil)
		if err != nil {
			return nil, err
		}
		k.serving.CompareAndSwap(nil, r)
	}
	return k.serving.Load(), nil
}

func (k *Kernel) rank(installed []abi.Variant) (*ranking, error) {
	for _, v := range installed {
		switch {
		case v.Run == nil:
			return nil, k.Errorf("variant %s has no code", v.Name)
		case len(v.Steps) > 0:
			return nil, k.Errorf("variant %s rounds its extents up to whole steps, so it cannot take any size", v.Name)
		case !isa.Runs(v.ISA):
			return nil, k.Errorf("variant %s needs %s, and this CPU has %v", v.Name, v.ISA, isa.Usable())
		}
	}
	sets, err := ISAs()
	if err != nil {
		return nil, err
	}
	r := &ranking{variants: slices.Clone(installed)}
	for _, set := range slices.Backward(sets) {
		for _, v := range k.builtIn {
			if v.ISA == set && len(v.Sizes) == 0 {
				r.variants = append(r.variants, v)
			}
		}
	}
	if len(r.variants) == 0 {
		return nil, k.Errorf("no variant is for this CPU, whose instruction sets are %v", sets)
	}
	first := slices.IndexFunc(r.variants, func(v abi.Variant) bool { return v.Workspace == 0 })
	if first >= 0 && len(r.variants[first].Sizes) == 0 {
		r.small, r.direct = &r.variants[first], direct(&r.variants[first])
		r.brief = within[Brief](r.small, unsafe.Sizeof(Brief{}))
	}
	return r, nil
}

// Errorf returns an error that starts with the kernel's name.
func (k *Kernel) Errorf(format string, args ...any) error {
	return fmt.Errorf("kernel %s: %w", k.Name, fmt.Errorf(format, args...))
}
