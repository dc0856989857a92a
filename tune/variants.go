package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir"
)

// Variants races the variants of a kernel of your own on one thread, and returns the winner. They are those that
// [github.com/crown/crown/codegen/generate.Package] made of the description; any that it made of another are
// left out. Variants from elsewhere are trusted to be of this description.
//
// The arguments are those of a typical call, as for [Winner.Run], and are not changed. The interpreter runs that call
// once, which is far slower than any variant. A variant races if this CPU has its instruction set, its steps divide the
// extents, and it gives the interpreter's very bits.
//
// Of the options, Budget bounds the race and Log gets a line for each variant. Nothing is saved.
func Variants(ctx context.Context, describe func(*ir.Builder), variants []abi.Variant, o Options, args ...any) (*Winner, error) {
	if describe == nil {
		return nil, errors.New("there is no description")
	}
	k, err := ir.Build("description", describe)
	if err == nil {
		err = contract.Fits(k)
	}
	if err == nil {
		variants, err = candidates(k, variants)
	}
	if err != nil {
		return nil, err
	}
	k.Name = variants[0].Kernel
	w := &Winner{kernel: k}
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
	kernel *ir.Kernel
	ranked []abi.Variant                  // the winner, then the others that raced from the fastest down
	shape  atomic.Pointer[contract.Shape] // of the last call
}

// Name is the winning variant's.
func (w *Winner) Name() string { return w.ranked[0].Name }

// argBlocks spares each call an allocation of 64 KiB.
var argBlocks = sync.Pool{New: func() any { return new(abi.Args) }}

// Run calls the kernel. It takes a slice for each buffer, and then a number for each parameter, both in the order in which
// the description declares them. A slice is of the buffer's elements, with uint16 for the 16-bit floats, or of raw bytes.
//
// The sizes need not be the race's. If the winner's steps do not divide them, the fastest variant whose steps do is run.
// A call that could reach outside a buffer, whatever the buffers hold, is an error and does nothing. So a description
// that reads an index from a buffer must bound it, by the element's type or with [ir.Value.And].
//
// Go cannot preempt assembly, so a long call holds up the garbage collector. Aim for a millisecond or less.
func (w *Winner) Run(args ...any) error {
	call, shape, err := w.bind(args)
	if err != nil {
		return fmt.Errorf("kernel %s: %w", w.kernel.Name, err)
	}
	i := slices.IndexFunc(w.ranked, func(v abi.Variant) bool { return shape.Meets(v.Steps, v.Sizes) == nil })
	if i < 0 {
		err := shape.Meets(w.ranked[0].Steps, w.ranked[0].Sizes)
		return fmt.Errorf("%s: %w; no variant suits these sizes, so pad them or add a smaller tile", w.Name(), err)
	}
	block := argBlocks.Get().(*abi.Args)
	fill(block, call)
	w.ranked[i].Run(block)
	clear(block.Buffers[:])
	argBlocks.Put(block)
	return nil
}

func (w *Winner) bind(args []any) (contract.Call, *contract.Shape, error) {
	call, err := contract.Bind(w.kernel, args)
	if err != nil {
		return call, nil, err
	}
	shape := w.shape.Load()
	if shape == nil || !shape.Is(call.Params) {
		if shape, err = contract.ShapeOf(w.kernel, call.Params); err != nil {
			return call, nil, err
		}
		w.shape.Store(shape)
	}
	return call, shape, shape.Within(call.Buffers)
}

func fill(block *abi.Args, call contract.Call) {
	for i, data := range call.Buffers {
		block.Buffers[i] = unsafe.Pointer(unsafe.SliceData(data))
	}
	for i, p := range call.Params {
		block.Params[i] = uint64(p)
	}
}

func (w *Winner) choose(ctx context.Context, variants []abi.Variant, o Options, args []any) error {
	log := cmp.Or(o.Log, io.Discard)
	call, shape, err := w.bind(args)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	trial, err := interpret(w.kernel, call)
	if err != nil {
		return err
	}
	var sound []abi.Variant
	var refusal error
	for _, v := range variants {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := vet(v, shape, trial); err != nil {
			refusal = fmt.Errorf("%s: %w", v.Name, err)
			fmt.Fprintf(log, "refused: %v\n", refusal)
		} else {
			sound = append(sound, v)
		}
	}
	if len(sound) == 0 {
		return fmt.Errorf("every variant was refused, the last being %w", refusal)
	}
	result, err := race.Run(ctx, len(sound), cmp.Or(o.Budget, DefaultBudget), windows(trial, sound))
	if err != nil {
		return err
	}
	w.rank(sound, result, log)
	return nil
}

// interpret runs a call on copies of its outputs. Those that the kernel never reads start poisoned, or a variant that
// skips a store could pass on what the caller left there.
func interpret(k *ir.Kernel, call contract.Call) (verify.Trial, error) {
	read := map[*ir.Buffer]bool{}
	for n := range ir.Walk(k.Body) {
		read[n.Buffer] = read[n.Buffer] || n.Op.Loads()
	}
	t := verify.Trial{Kernel: k, Params: call.Params, Before: slices.Clone(call.Buffers), After: slices.Clone(call.Buffers)}
	for i, b := range k.Arguments() {
		if b.Access == ir.Output {
			if !read[b] {
				t.Before[i] = irtest.Poison(len(t.Before[i]))
			}
			t.After[i] = bytes.Clone(t.Before[i])
		}
	}
	return t, k.Run(t.After, t.Params)
}

// vet says why a variant may not race.
func vet(v abi.Variant, shape *contract.Shape, trial verify.Trial) (err error) {
	if err := shape.Meets(v.Steps, v.Sizes); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it crashes: %v", p)
		}
	}()
	return trial.Run(v.Run)
}

// windows repeats the trial's call for a window's length, and gives the time of one. It writes over the interpreter's
// outputs, which have served by now.
func windows(trial verify.Trial, candidates []abi.Variant) race.Window {
	block, call := new(abi.Args), contract.Call{Buffers: slices.Clone(trial.Before), Params: trial.Params}
	return func(candidate int) (time.Duration, error) {
		for i, b := range trial.Kernel.Arguments() {
			if b.Access == ir.Output { // so that a kernel that updates it starts each window from the same values
				call.Buffers[i] = append(trial.After[i][:0], trial.Before[i]...)
			}
		}
		fill(block, call)
		run, calls, start := candidates[candidate].Run, 0, time.Now()
		for calls == 0 || time.Since(start) < window {
			for range calls/8 + 1 { // a short call takes less time than a look at the clock
				run(block)
				calls++
			}
		}
		return time.Since(start) / time.Duration(calls), nil
	}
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
