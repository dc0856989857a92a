// Package bench compiles, checks and times the variants of a user's kernel on one call, on a CPU or a GPU.
package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/tune/sidecar"
)

// Program is a variant that is ready to run.
type Program = compute.Program

// Bench is a kernel and a call. It never writes to the call's own buffers.
type Bench struct {
	device
	Description *ir.Kernel
	Box         sidecar.Box
	Sets        []string   // the instruction sets that may be used, from the least up, or else the GPU's language
	BuiltIn     []*Program // the default first, and last those that do not suit the call

	Span  time.Duration // for which a window repeats the call
	Whole time.Duration // about how long the default takes for the call, once it has been calibrated

	call   contract.Call // its outputs are poisoned, unless the kernel reads them
	shared int64         // the extent of the loop of which a variant can run a part, or 0
	small  func() []verify.Trial
	truths map[int64][][]byte // what the default leaves, by the iterations that it omits

	omitted int64 // iterations that a window leaves out
	calls   int   // whose time a window gives, since one may take only a few nanoseconds
}

// A device is what differs between a CPU and a GPU.
type device interface {
	// Space derives the schedules for one of the Sets.
	Space(set string) (compute.Space, error)
	// Serves reports whether the kernel has a use for one of the Sets. If not, a lesser one gives the same code.
	Serves(set string) bool
	// Suits reports whether a program would get the call, if it were installed.
	Suits(p *Program) bool
	Compile(set string, s codegen.Schedule) (*Program, error)
	// Edit returns a program with the code of its file in the folder, and what the folder knows of that.
	Edit(ctx context.Context, folder *override.Set, p *Program) (*Program, *override.Taken, error)
	// Install gives the kernel's later calls to a program.
	Install(p *Program) error
	// Close frees all but what is installed.
	Close() error

	// try makes a small trial's call, and returns the buffers. Those are nil if the program is for other sizes.
	try(p *Program, t verify.Trial) ([][]byte, error)
	// result makes the bench's call, which the trial has, less the shared loop's last iterations.
	result(p *Program, t verify.Trial, omitted int64) ([][]byte, error)
	compare(p *Program, t verify.Trial, got [][]byte) error
	// reset gives the outputs that the kernel updates their first values.
	reset() error
	time(p *Program, omitted int64, calls int) (time.Duration, error)
}

func newBench(d device, k *ir.Kernel, bounds *contract.Bounds, call contract.Call) *Bench {
	small := sync.OnceValue(func() []verify.Trial { return smallTrials(k, bounds, call) })
	return &Bench{device: d, Description: k, call: call, small: small, truths: map[int64][][]byte{}, calls: 1}
}

// Sizes gives the call's integers by name.
func (b *Bench) Sizes() map[string]int { return sizesOf(b.Description, b.call.Params) }

func sizesOf(k *ir.Kernel, params []uint32) map[string]int {
	sizes := map[string]int{}
	for i, p := range k.Params {
		if p.Type == ir.Int {
			sizes[p.Name] = int(params[i])
		}
	}
	return sizes
}

// leastPart is the fewest iterations that stand for a shared loop. A staged variant packs its panels as often for a part
// as for the whole, so a part is hard on it, and the more so the smaller it is.
const leastPart = 128

// Calibrate checks and times the default. If its call takes longer than most, windows then have only as much of the shared
// loop as takes about that.
func (b *Bench) Calibrate(ctx context.Context, most time.Duration) error {
	standard := b.BuiltIn[0]
	if err := b.CheckSmall(standard); err != nil {
		return fmt.Errorf("the default, %s, is wrong: %w", standard.Name, err)
	}
	for part := int64(leastPart); ctx.Err() == nil; part *= 2 {
		b.omitted = 0
		if 2*part <= b.shared {
			b.omitted = b.shared - part
		}
		start := time.Now() // A GPU's own clock leaves out the time that a submission takes.
		_, calls, err := b.repeat(standard, b.omitted)
		each := time.Since(start) / time.Duration(calls)
		if err != nil || b.omitted == 0 || each >= most*2/3 {
			b.Whole, b.calls = b.scale(each, b.omitted), calls
			return err
		}
	}
	return ctx.Err()
}

func (b *Bench) repeat(p *Program, omitted int64) (total time.Duration, calls int, err error) {
	if err := b.reset(); err != nil {
		return 0, 1, err
	}
	for start := time.Now(); calls == 0 || err == nil && time.Since(start) < b.Span; {
		var took time.Duration
		batch := calls/2 + 1 // A short call takes less time than a look at the clock.
		took, err = b.time(p, omitted, batch)
		total, calls = total+took, calls+batch
	}
	return total, calls, err
}

// scale turns the time of a part into that of the whole.
func (b *Bench) scale(took time.Duration, omitted int64) time.Duration {
	if omitted == 0 {
		return took
	}
	return time.Duration(float64(took) * float64(b.shared) / float64(b.shared-omitted))
}

// Window times a program. It returns the time of as many calls as the default made in its calibration, or else of one.
// A part is of whole grains, since a tail would weigh more in it than in the call.
func (b *Bench) Window(p *Program) (time.Duration, error) {
	omitted := b.omitted
	if omitted > 0 {
		grain := int64(p.Grain)
		omitted = max(b.shared-(b.shared-omitted+grain-1)/grain*grain, 0)
	}
	took, calls, err := b.repeat(p, omitted)
	return b.scale(took, omitted) * time.Duration(b.calls) / time.Duration(calls), err
}

// Widen makes later windows and checks take the whole call.
func (b *Bench) Widen() { b.omitted = 0 }

// Check compares a program with the interpreter on small calls, and then with the default on a window's. On a CPU it must
// give the same bits, and a crash or an endless loop is an error too.
func (b *Bench) Check(p *Program) error {
	if err := b.CheckSmall(p); err != nil {
		return err
	}
	const slowest = 100 // times the default's time, beyond which a kernel is taken to hang
	standard := b.BuiltIn[0]
	t := verify.Trial{Kernel: b.Description, Params: b.call.Params, Before: b.call.Buffers, Truth: standard.Name + "'s"}
	if b.truths[b.omitted] == nil {
		truth, err := b.result(standard, t, b.omitted)
		if err != nil {
			return fmt.Errorf("the default, %s: %w", standard.Name, err)
		}
		b.truths[b.omitted] = sameNaNs(b.Description, truth)
	}
	t.After, t.Limit = b.truths[b.omitted], time.Second+slowest*b.Whole
	got, err := b.result(p, t, b.omitted)
	if err != nil {
		return err
	}
	return b.compare(p, t, sameNaNs(b.Description, got))
}

// Interpret makes the call itself the one small trial, however long the interpreter takes for it.
func (b *Bench) Interpret() error {
	t, err := interpret(b.Description, b.call)
	b.small = func() []verify.Trial { return []verify.Trial{t} }
	return err
}

// CheckSmall is the first half of [Bench.Check].
func (b *Bench) CheckSmall(p *Program) error {
	for _, t := range b.small() {
		got, err := b.try(p, t)
		if err == nil && got != nil {
			err = b.compare(p, t, sameNaNs(b.Description, got))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
