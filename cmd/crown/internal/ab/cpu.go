package ab

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

type cpuPair struct {
	sides  [2]abi.Variant
	now    func() time.Time
	trials map[course]verify.Trial
}

func linked(name string) (abi.Variant, bool) {
	all := kernelsgen.Variants()
	i := slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == name })
	return all[max(i, 0)], i >= 0
}

// cpuKernel loads the generated text in the same way as the edit. The binary's own copy has another alignment and
// is called another way, which would count as a difference.
func (w *worker) cpuKernel(ctx context.Context) error {
	w.doing("as it was assembled")
	v, ok := linked(w.Variant)
	if !ok {
		return fmt.Errorf("there is no variant %s", w.Variant)
	}
	p := &cpuPair{now: w.now, trials: map[course]verify.Trial{}}
	for side, dir := range []string{original: w.OriginalDir, edited: w.Dir} {
		set, err := override.Read(dir, nil)
		if err != nil {
			return err
		}
		p.sides[side] = v
		if err := set.Replace(ctx, []*abi.Variant{&p.sides[side]}); err != nil {
			return err
		}
		if !set.Has("asm", v.Name) {
			return fmt.Errorf("%s no longer has a file for %s", dir, v.Name)
		}
	}
	for n := range trials {
		trial, err := verify.Draw(v, n)
		if err != nil {
			return err
		}
		if err := w.guard("in its check", 0, func() error { return trial.Run(p.sides[edited].Run) }); err != nil {
			return fmt.Errorf("it is wrong in trial %d: %w", n, err)
		}
	}
	return w.raceKernel(ctx, p, coursesOf(v), "one thread")
}

func (p *cpuPair) tile() int { return max(p.sides[original].Steps["token"], 1) }

func (p *cpuPair) agree(w *worker, c course) (err error) {
	if p.trials[c], err = c.draw(p.sides[original], p.tile()); err != nil {
		return err
	}
	return p.trials[c].Agree(p.sides[original].Run, func(args *abi.Args) {
		_ = w.guard("on "+c.String(), 0, func() error { p.sides[edited].Run(args); return nil })
	})
}

// prepare puts the buffers on pages of their own, as a model's are. Both sides use the same.
func (p *cpuPair) prepare(c course) (run lap, release func(), err error) {
	trial, buffers := p.trials[c], [][]byte{}
	release = func() {
		for _, b := range buffers {
			_ = mmap.Free(b) // which fails only for memory that Alloc did not give
		}
	}
	for i, data := range trial.Before {
		copies := max(c.tokens/p.tile(), 1) // each tile of tokens has its own input and output
		if i == 0 && c.far {
			copies = farBytes/len(data) + 1
		} else if i == 0 {
			copies = 1
		}
		b, err := mmap.Alloc(copies * len(data))
		if err != nil {
			release()
			return nil, nil, err
		}
		for at := 0; at < len(b); {
			at += copy(b[at:], data)
		}
		buffers = append(buffers, b)
	}
	args := new(abi.Args)
	for i, param := range trial.Params {
		args.Params[i] = uint64(param)
	}
	if c.rows == 0 {
		return p.calls(trial, buffers, args), release, nil
	}
	return p.products(c, trial, buffers, args), release, nil
}

// calls starts each lap from the drawn outputs, or a kernel that works in place would drift into subnormals.
func (p *cpuPair) calls(trial verify.Trial, buffers [][]byte, args *abi.Args) lap {
	const calls = 8
	for i, b := range buffers {
		args.Buffers[i] = unsafe.Pointer(&b[0])
	}
	return func(side int) (time.Duration, error) {
		for _, b := range trial.Kernel.Buffers {
			if b.Access == ir.Output {
				copy(buffers[b.Slot], trial.Before[b.Slot])
			}
		}
		kernel, start := p.sides[side].Run, p.now()
		for range calls {
			kernel(args)
		}
		return p.now().Sub(start), nil
	}
}

// products works as one of a model's threads does: a lap takes the next rows, and runs every tile of tokens past them.
// Unpacked rows are always the same ones, which a model has just written.
func (p *cpuPair) products(c course, trial verify.Trial, buffers [][]byte, args *abi.Args) lap {
	const cachedBytes, streamedBytes, leastRows = 256 << 10, 2 << 20, 64
	w, x, out := buffers[0], buffers[1], buffers[2]
	rowBytes, tiles, room := len(trial.Before[0])/c.rows, c.tokens/p.tile(), cachedBytes
	if tiles == 1 && c.far {
		room = streamedBytes
	}
	rows, row := leastRows, 0
	for 2*rows*rowBytes <= room {
		rows *= 2
	}
	args.Params[0] = uint64(rows)
	if p.sides[original].Kernel != "MatMul" {
		w = w[:rows*rowBytes]
	}
	return func(side int) (time.Duration, error) {
		row = (row + rows) % (len(w) / rowBytes)
		kernel, start := p.sides[side].Run, p.now()
		for i := range tiles {
			args.Buffers[0] = unsafe.Pointer(&w[row*rowBytes])
			args.Buffers[1] = unsafe.Pointer(&x[i*len(x)/tiles])
			args.Buffers[2] = unsafe.Pointer(&out[i*len(out)/tiles+4*(row%c.rows)])
			kernel(args)
		}
		return p.now().Sub(start), nil
	}
}
