// Package verify checks variants against the interpreter: a CPU's bit for bit, and a GPU's within a tolerance.
package verify

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// Trial is one call of a kernel, with what the interpreter makes of it.
type Trial struct {
	Kernel        *ir.Kernel
	Params        []uint32
	Before, After [][]byte // the buffers
	Fused         bool     // see [Trial.Near]

	Truth string        // whose result After is, if not the interpreter's
	Limit time.Duration // of a kernel's CPU time, if the call is too long for the interpreter

	// Uncontained lets a crash end the process, whose signal then tells a bad instruction from a bad address.
	Uncontained bool
}

// Draw makes a variant's trial number n. Its sizes are as ragged as the variant's steps allow, its outputs start
// poisoned, and every second trial has the codes that are first to overflow a narrow sum. Trial 0 has the largest
// sizes, and trial 1 only subnormal scales.
func Draw(v abi.Variant, n int) (Trial, error) {
	source := irtest.NewSource(n)
	source.Steps, source.Largest, source.Extreme, source.Subnormal = v.Steps, n == 0, n%2 == 1, n == 1
	trial, err := bind(v, func(t irtest.T, k *kernels.Kernel) irtest.Args { return irtest.Draw(t, k, source) })
	if err != nil {
		return Trial{}, err
	}
	for _, data := range trial.Before {
		trial.After = append(trial.After, bytes.Clone(data))
	}
	return trial, trial.Kernel.Run(trial.After, trial.Params)
}

func bind(v abi.Variant, draw func(irtest.T, *kernels.Kernel) irtest.Args) (trial Trial, err error) {
	k := irtest.Find(v.Kernel, v.Format)
	if k == nil {
		return trial, fmt.Errorf("there is no description %s of %q to check it against", v.Kernel, v.Format)
	}
	err = irtest.Try(func(t irtest.T) {
		trial.Kernel, trial.Fused = irtest.IR(t, k), k.Stages != nil
		trial.Before, trial.Params, _ = draw(t, k).Bind(t, trial.Kernel)
	})
	return trial, err
}

// Variant runs a variant's first few trials, and reports the first difference from the interpreter.
func Variant(v abi.Variant, trials int) error {
	for n := range trials {
		trial, err := recall(v, n)
		if err == nil {
			err = trial.Run(v.Run)
		}
		if err != nil {
			return fmt.Errorf("variant %s, trial %d: %w", v.Name, n, err)
		}
	}
	return nil
}

// recent has the latest trials, since a search checks many variants with the same steps.
var recent struct {
	sync.Mutex
	trials map[string]func() (Trial, error)
}

// recall is [Draw] for a caller that leaves the trial as it is.
func recall(v abi.Variant, n int) (Trial, error) {
	const most = 16
	key := fmt.Sprintln(v.Kernel, v.Format, v.Steps, n)
	v.Run = nil // The cache must not keep the code mapped.
	recent.Lock()
	draw := recent.trials[key]
	if draw == nil {
		if len(recent.trials)%most == 0 {
			recent.trials = map[string]func() (Trial, error){}
		}
		draw = sync.OnceValues(func() (Trial, error) { return Draw(v, n) })
		recent.trials[key] = draw
	}
	recent.Unlock()
	return draw()
}

// margin is how much poison surrounds each buffer, to show stray reads and writes.
const margin = 4 << 10

// Run calls the kernel on fresh copies of the buffers, and compares what it leaves.
func (t Trial) Run(kernel func(*abi.Args)) error {
	got, err := t.Result(kernel)
	if err != nil {
		return err
	}
	return t.Compare(got)
}

// patience is the CPU time that a kernel gets for what the interpreter has done, and again for each MiB of its buffers.
// It needs milliseconds, unless it is emulated.
const patience = time.Second

func (t Trial) limit(size int) time.Duration {
	if t.After == nil {
		return 0
	}
	return cmp.Or(t.Limit, patience*time.Duration(1+size>>20))
}

func (t Trial) call(kernel func(*abi.Args), args *abi.Args, size int) error {
	if t.Uncontained {
		kernel(args)
		return nil
	}
	return native.Contain(t.limit(size), func() { kernel(args) })
}

// Result calls the kernel on fresh copies of the buffers, and returns those. A kernel that crashes or does not return
// gives an error, as far as [native.Contain] can see to that.
func (t Trial) Result(kernel func(*abi.Args)) (got [][]byte, err error) {
	size, poison := int(unsafe.Sizeof(abi.Args{})), irtest.Poison(margin)
	starts := make([]int, len(t.Before))
	for i, data := range t.Before {
		starts[i] = size + margin
		size += margin + irtest.RoundUp(len(data), 64) + margin
	}
	memory, free, err := native.Fenced(size)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, free()) }()
	copy(memory, irtest.Poison(size))
	args := (*abi.Args)(unsafe.Pointer(&memory[0]))
	clear(memory[:unsafe.Offsetof(args.Spill)])
	for i, data := range t.Before {
		copy(memory[starts[i]:], data)
		args.Buffers[i] = unsafe.Pointer(&memory[starts[i]])
	}
	for i, p := range t.Params {
		args.Params[i] = uint64(p)
	}
	if err := t.call(kernel, args, size); err != nil {
		return nil, err
	}

	for i, start := range starts {
		end := start + len(t.Before[i])
		if !bytes.HasSuffix(memory[:start], poison) || !bytes.HasPrefix(memory[end:], poison) {
			return nil, fmt.Errorf("it writes outside %s", t.name(i))
		}
		got = append(got, bytes.Clone(memory[start:end]))
	}
	return got, nil
}

// Guarded calls the kernel with its block and each buffer flush with a page that cannot be touched, at their ends or else at
// their starts. Unlike poison, that also shows a stray read whose value is thrown away.
func (t Trial) Guarded(kernel func(*abi.Args), atEnd bool) error {
	return t.guarded(kernel, atEnd, func([][]byte) error { return nil })
}

// RunGuarded is [Trial.Guarded], and also compares what the kernel leaves.
func (t Trial) RunGuarded(kernel func(*abi.Args), atEnd bool) error {
	return t.guarded(kernel, atEnd, t.Compare)
}

func (t Trial) guarded(kernel func(*abi.Args), atEnd bool, judge func(buffers [][]byte) error) (err error) {
	var placed [][]byte
	size := 0
	for _, data := range append([][]byte{make([]byte, unsafe.Sizeof(abi.Args{}))}, t.Before...) {
		memory, free, failure := native.Fenced(len(data))
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, free()) }()
		start := unsafe.Pointer(unsafe.SliceData(memory))
		if atEnd {
			start = unsafe.Add(start, len(memory)-len(data))
		}
		placed = append(placed, unsafe.Slice((*byte)(start), len(data)))
		size += copy(placed[len(placed)-1], data)
	}
	args, buffers := (*abi.Args)(unsafe.Pointer(&placed[0][0])), placed[1:]
	for i, data := range buffers {
		args.Buffers[i] = unsafe.Pointer(unsafe.SliceData(data))
	}
	for i, p := range t.Params {
		args.Params[i] = uint64(p)
	}
	if err := t.call(kernel, args, size); err != nil {
		return fmt.Errorf("between guard pages, with parameters %v: %w", t.Params, err)
	}
	return judge(buffers)
}

// Compare reports the first byte in which the buffers differ from the interpreter's.
func (t Trial) Compare(buffers [][]byte) error {
	return t.compare(buffers, t.After, cmp.Or(t.Truth, "the interpreter's"))
}

func (t Trial) compare(buffers, truth [][]byte, whose string) error {
	for i, want := range truth {
		if bytes.Equal(buffers[i], want) {
			continue
		}
		for at, got := range buffers[i] {
			if got != want[at] {
				return fmt.Errorf("byte %d of %s is %#02x, and %s is %#02x (parameters %v)", at, t.name(i), got, whose, want[at], t.Params)
			}
		}
	}
	return nil
}

func (t Trial) name(slot int) string {
	at := slices.IndexFunc(t.Kernel.Buffers, func(b *ir.Buffer) bool { return b.Access != ir.Scratch && b.Slot == slot })
	return t.Kernel.Buffers[at].Name
}
