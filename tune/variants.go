package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/tune/internal/bench"
)

// Variants races the variants of a kernel of your own on one thread, and returns the winner. They are those that
// [github.com/crown/crown/codegen/generate.Package] made of the description; any that it made of another are
// left out. Variants from elsewhere are trusted to be of this description.
//
// The arguments are those of a typical call, as for [Winner.Run], and are not changed. The interpreter runs that call
// once, which is far slower than any variant. A variant races if this CPU has its instruction set, it takes these
// sizes, and it gives the interpreter's very bits.
//
// Of the options, Budget bounds the race and Log gets a line for each variant. Nothing is saved.
func Variants(ctx context.Context, describe func(*ir.Builder), variants []abi.Variant, o Options, args ...any) (*Winner, error) {
	if describe == nil {
		return nil, errors.New("there is no description")
	}
	k, err := ir.Build("description", describe)
	if err == nil {
		variants, err = candidates(k, variants)
	}
	if err != nil {
		return nil, err
	}
	k.Name = variants[0].Kernel
	bounds, err := contract.Analyze(k)
	if err != nil {
		return nil, err
	}
	w := &Winner{description: k, bounds: bounds, signature: contract.Signature(k)}
	if err := w.choose(ctx, variants, o, args); err != nil {
		return nil, fmt.Errorf("racing %s: %w", k.Name, err)
	}
	return w, nil
}

// candidates returns the variants of k that this CPU runs, those of the highest instruction set first.
func candidates(k *ir.Kernel, variants []abi.Variant) (usable []abi.Variant, _ error) {
	own := slices.DeleteFunc(slices.Clone(variants), func(v abi.Variant) bool { return contract.Foreign(v.Hash, k) })
	for _, set := range slices.Backward(isa.Usable()) {
		usable = append(usable, slices.DeleteFunc(slices.Clone(own), func(v abi.Variant) bool { return v.ISA != set })...)
	}
	switch {
	case len(variants) == 0:
		return nil, errors.New("there are no variants to race")
	case len(own) == 0:
		return nil, errors.New("no variant was generated from this description as it is now: run `go generate`")
	case len(usable) == 0:
		return nil, fmt.Errorf("no variant is for this CPU, whose instruction sets are %v", isa.Usable())
	}
	for _, v := range usable {
		if v.Kernel != usable[0].Kernel || v.Format != usable[0].Format {
			return nil, fmt.Errorf("%s and %s are variants of different kernels", usable[0].Name, v.Name)
		}
	}
	return usable, nil
}

// Winner runs the fastest variant of a kernel. It is safe for concurrent use.
type Winner struct {
	description *ir.Kernel
	bounds      *contract.Bounds
	signature   launch.Signature
	ranked      []abi.Variant // the winner, then the others that raced from the fastest down
}

// Name is the winning variant's.
func (w *Winner) Name() string { return w.ranked[0].Name }

// Run calls the kernel. It takes a slice for each buffer, and then a number for each parameter, both in the order in which
// the description declares them. A slice is of the buffer's elements, with uint16 for the 16-bit floats, or of raw bytes.
//
// The sizes need not be the race's. If the winner has others as constants, the fastest variant that suits them is run.
// The call is checked as a generated function's is: one that could reach outside a buffer is an error and does nothing.
func (w *Winner) Run(args ...any) error {
	bound, call, err := w.bind(args)
	if err != nil {
		return fmt.Errorf("kernel %s: %w", w.description.Name, err)
	}
	for i := range w.ranked {
		if w.suits(&w.ranked[i], bound.Params, &call) == nil {
			w.signature.RunVariant(&w.ranked[i], &call)
			return nil
		}
	}
	return fmt.Errorf("%s: %w; no variant suits these sizes", w.Name(), w.suits(&w.ranked[0], bound.Params, &call))
}

var errOtherSizes = errors.New("it is made for other sizes")

// suits says why a variant may not make a call. Only those of Crown's own kernels have steps.
func (w *Winner) suits(v *abi.Variant, params []uint32, call *launch.Call) error {
	if !w.signature.Suits(v, call) {
		return errOtherSizes
	}
	return contract.WholeSteps(w.description, v.Steps, params)
}

func (w *Winner) bind(args []any) (contract.Call, launch.Call, error) {
	bound, err := contract.Bind(w.description, args)
	if err != nil {
		return bound, launch.Call{}, err
	}
	call, err := w.bounds.Check(bound)
	return bound, call, err
}

func (w *Winner) choose(ctx context.Context, variants []abi.Variant, o Options, args []any) error {
	log := cmp.Or(o.Log, io.Discard)
	bound, call, err := w.bind(args)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	b, err := bench.OnCPU(launch.New(w.signature), w.description, bound)
	if err == nil {
		b.Span, err = window, b.Interpret()
	}
	if err != nil {
		return err
	}
	var sound []abi.Variant
	var refusal error
	for _, v := range variants {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := w.suits(&v, bound.Params, &call)
		if err == nil {
			err = b.CheckSmall(&bench.Program{Variant: v})
		}
		if err != nil {
			refusal = fmt.Errorf("%s: %w", v.Name, err)
			fmt.Fprintf(log, "refused: %v\n", refusal)
		} else {
			sound = append(sound, v)
		}
	}
	if len(sound) == 0 {
		return fmt.Errorf("every variant was refused, the last being %w", refusal)
	}
	result, err := race.Run(ctx, len(sound), cmp.Or(o.Budget, DefaultBudget), func(i int) (time.Duration, error) {
		return b.Window(&bench.Program{Variant: sound[i]})
	})
	if err != nil {
		return err
	}
	w.rank(sound, result, log)
	return nil
}

func (w *Winner) rank(candidates []abi.Variant, r race.Result, log io.Writer) {
	order := []int{r.Winner}
	for i := range candidates {
		if i != r.Winner {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order[1:], func(a, b int) int { return cmp.Compare(r.Medians[a], r.Medians[b]) })
	verdict := " wins"
	if !r.Decided {
		verdict = " stays, as the budget left the race undecided"
	} else if r.Medians[r.Winner] > slices.Min(r.Medians) {
		verdict += ", as no other is clearly faster"
	}
	for _, i := range order {
		fmt.Fprintf(log, "%10.2f µs  %s%s\n", r.Medians[i].Seconds()*1e6, candidates[i].Name, verdict)
		w.ranked, verdict = append(w.ranked, candidates[i]), ""
	}
	if r.Noisy() {
		fmt.Fprintln(log, "the box was noisy, which hides small gains")
	}
}
