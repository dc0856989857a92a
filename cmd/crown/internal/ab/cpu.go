package ab

import (
	"context"
	"fmt"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

type cpuPair struct {
	*worker
	sides [2]abi.Variant
}

// cpuVariant describes a variant. One that the binary lacks has nothing to run, and races where its schedule is of use.
func cpuVariant(name string) (abi.Variant, bool) {
	if v, ok := override.Linked(name); ok {
		return v, true
	}
	e, ok := catalogue.Named(name)
	if !ok {
		return abi.Variant{}, false
	}
	src, err := e.Emit(nil)
	v := e.Row(src)
	switch {
	case !verify.IsProduct(v):
		v.Races = abi.Any
	case e.Schedule.Staged || v.Block > 0:
		v.Races = abi.Many
	case v.Steps["token"] > 1:
		v.Races = abi.Few | abi.Many
	default:
		v.Races = abi.One
	}
	return v, err == nil
}

// cpuKernel loads the generated text in the same way as the edit. The binary's own copy has another alignment and
// is called another way, which would count as a difference.
func (w *worker) cpuKernel(ctx context.Context) error {
	w.doing("as it was assembled")
	v, ok := cpuVariant(w.Variant)
	if !ok {
		return fmt.Errorf("there is no variant %s", w.Variant)
	}
	p := &cpuPair{w, [2]abi.Variant{v, v}}
	for side, dir := range []string{original: w.Scratch, edited: w.Dir} {
		set, err := override.Read(dir, nil)
		if err != nil {
			return err
		}
		if err := set.Replace(ctx, []*abi.Variant{&p.sides[side]}); err != nil {
			return err
		}
		if !set.Has("asm", v.Name) {
			return fmt.Errorf("%s no longer has a file for %s", dir, v.Name)
		}
	}
	return w.raceKernel(ctx, p, v, coursesOf(v), "one thread")
}

func (p *cpuPair) tile() int { return max(p.sides[original].Steps["token"], 1) }

func (p *cpuPair) check(t verify.Trial) error { return t.Run(p.sides[edited].Run) }

func (p *cpuPair) agree(c course) (verify.Trial, error) {
	t, err := c.draw(p.sides[original], p.tile())
	if err != nil {
		return t, err
	}
	return t, t.Agree(p.sides[original].Run, func(args *abi.Args) {
		_ = p.guard("on "+c.String(), 0, func() error { p.sides[edited].Run(args); return nil })
	})
}

// prepare puts the buffers on pages of their own, as a model's are. Both sides use the same.
func (p *cpuPair) prepare(c course, trial verify.Trial) (run lap, release func(), err error) {
	var buffers [][]byte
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
	if c.rows == 0 {
		return p.calls(trial, buffers), release, nil
	}
	return p.products(c, trial, buffers), release, nil
}

// calls starts each lap from the drawn outputs, or a kernel that works in place would drift into subnormals.
func (p *cpuPair) calls(trial verify.Trial, buffers [][]byte) lap {
	const calls = 8
	args := new(abi.Args)
	for i, b := range buffers {
		args.Buffers[i] = unsafe.Pointer(&b[0])
	}
	for i, param := range trial.Params {
		args.Params[i] = uint64(param)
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
func (p *cpuPair) products(c course, trial verify.Trial, buffers [][]byte) lap {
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
	if p.sides[original].Kernel != "MatMul" {
		w = w[:rows*rowBytes]
	}
	format, _ := quant.Lookup(p.sides[original].Format) // the trial was drawn for it
	block, call := new(abi.Args), kernelsgen.MatMul[unsafe.Pointer]{Rows: rows, Tokens: p.tile(), Blocks: matrixColumns / format.Weights, Stride: c.rows}
	return func(side int) (time.Duration, error) {
		row = (row + rows) % (len(w) / rowBytes)
		call.W = unsafe.Pointer(&w[row*rowBytes])
		start := p.now()
		for i := range tiles {
			call.X, call.Out = unsafe.Pointer(&x[i*len(x)/tiles]), unsafe.Pointer(&out[i*len(out)/tiles+4*(row%c.rows)])
			p.sides[side].Invoke(block, call.Call())
		}
		return p.now().Sub(start), nil
	}
}
