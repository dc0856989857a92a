package contract

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/ir"
)

type v = ir.Value

func analyze(t *testing.T, k *ir.Kernel) *Bounds {
	t.Helper()
	b, err := Analyze(k)
	if err != nil {
		t.Fatalf("%v\n%v", err, k)
	}
	return b
}

func reach(b *Bounds, a loops.Args) ([][2]int, error) {
	var sizes []int
	for _, data := range a.Buffers {
		sizes = append(sizes, len(data))
	}
	return b.Reach(a.Params, sizes, func(slot int) ([]byte, error) { return a.Buffers[slot], nil })
}

// cut returns the arguments with each buffer ending where its span does.
func cut(a loops.Args, spans [][2]int) loops.Args {
	a = a.Clone()
	for i, span := range spans {
		a.Buffers[i] = a.Buffers[i][:span[1]]
	}
	return a
}

func TestNoCallThatPassesGoesOutOfBounds(t *testing.T) {
	passed, refused, needlessly := 0, 0, 0
	for seed := range 300 {
		c := loops.Reckless(seed)
		k := c.Kernel()
		b, err := Analyze(k)
		if err != nil {
			wantError(t, err, "nothing bounds")
			continue
		}
		for trial := range 12 {
			random := irtest.NewSource(100*seed + trial)
			a := c.Args(trial, 1+random.IntN(7), 1+random.IntN(7))
			spans, err := reach(b, a)
			if err != nil {
				refused++
				if _, err := a.After(k); err == nil {
					needlessly++
				}
				continue
			}
			passed++
			if _, err := cut(a, spans).After(k); err != nil {
				t.Fatalf("seed %d, %v, spans %v: %v\n%v", seed, a.Params, spans, err, k)
			}
		}
	}
	if passed < refused/2 || refused < passed/4 || needlessly > refused/2 {
		t.Errorf("%d calls passed and %d were refused, %d of them needlessly", passed, refused, needlessly)
	}
}

func TestOrdinaryCallsPass(t *testing.T) {
	cases := loops.Gallery()
	for seed := range 300 {
		cases = append(cases, loops.Random(seed, loops.Options{Wide: seed%3 == 0, PopCount: true}))
	}
	for i, c := range cases {
		k := c.Kernel()
		b := analyze(t, k)
		for seed, sizes := range [][]int{{0}, {1}, {2, 0, 3}, {0, 4, 1}, {5, 7, 3}, {6, 4, 9}} {
			a := c.Args(seed, sizes...)
			if i >= len(loops.Gallery()) && (b.scans > 0 || slices.Min(sizes) < 4) {
				for slot, data := range a.Buffers { // for loads that leave an empty loop, and indexes that meet at their extremes
					a.Buffers[slot] = append(data, make([]byte, 1<<16)...)
				}
			}
			spans, err := reach(b, a)
			if err != nil {
				t.Errorf("%s at %v: %v", c.Name, sizes, err)
				continue
			}
			a = cut(a, spans)
			if _, err := a.After(k); err != nil {
				t.Fatalf("%s at %v, spans %v: %v\n%v", c.Name, sizes, spans, err, k)
			}
			if i < len(loops.Gallery()) && slices.Min(sizes) > 0 {
				wantTight(t, b, a)
			}
		}
	}
}

// wantTight checks that the interpreter needs the last byte of each buffer, and that the check says so.
func wantTight(t *testing.T, b *Bounds, a loops.Args) {
	t.Helper()
	for i, buf := range b.kernel.Arguments() {
		if n := len(a.Buffers[i]); n > 0 {
			short := a.Clone()
			short.Buffers[i] = short.Buffers[i][:n-1]
			_, err := reach(b, short)
			wantError(t, err, "buffer "+buf.Name+" has")
			_, err = short.After(b.kernel)
			wantError(t, err, "outside "+buf.Name)
		}
	}
}

// reading describes a loop over n that reads x wherever body says.
func reading(t *testing.T, body func(b *ir.Builder, i, n v, read func(at v))) *ir.Kernel {
	return irtest.Build(t, func(b *ir.Builder) {
		x, out, n := b.Input("x").Array(ir.U8), b.Output("out").Array(ir.U8), b.Size("n")
		b.For("i", n, func(i v) { body(b, i, n, func(at v) { out.Set(i, x.At(at)) }) })
	})
}

func TestBoundsAreExact(t *testing.T) {
	inner := func(b *ir.Builder, extent v, body func(j v)) {
		b.Fold("j", extent, nil, func(j v, _ []v) []v { body(j); return nil })
	}
	for name, body := range map[string]func(b *ir.Builder, i, n v, read func(v)){
		"reversed": func(_ *ir.Builder, i, n v, read func(v)) { read(n.Sub(1).Sub(i)) },
		"diagonal": func(_ *ir.Builder, i, n v, read func(v)) { read(i.Mul(n).Add(i)) },
		"packed": func(b *ir.Builder, i, _ v, read func(v)) {
			inner(b, i.Add(1), func(j v) { read(i.Mul(i.Add(1)).Div(2).Add(j)) })
		},
		"upper":      func(b *ir.Builder, i, n v, read func(v)) { inner(b, n.Sub(i), func(j v) { read(i.Add(j)) }) },
		"causal":     func(b *ir.Builder, i, _ v, read func(v)) { inner(b, i, func(j v) { read(i.Sub(1).Sub(j)) }) },
		"row before": func(b *ir.Builder, i, n v, read func(v)) { inner(b, i, func(j v) { read(i.Sub(1).Mul(n).Add(j)) }) },
		"guarded":    func(b *ir.Builder, i, n v, read func(v)) { read(i.IfLess(n.Sub(1), i.Add(1), b.Int(0))) },
		"before":     func(_ *ir.Builder, i, _ v, read func(v)) { read(i.IfLess(1, i, i.Sub(1))) },
		"circular":   func(_ *ir.Builder, i, n v, read func(v)) { read(i.Add(1).Rem(n)) },
		"nibbles":    func(_ *ir.Builder, i, _ v, read func(v)) { read(i.Shr(1)) },
		"pairs":      func(b *ir.Builder, _, n v, read func(v)) { inner(b, n.Mul(2), func(j v) { read(j.Xor(1)) }) },
		"blocks": func(b *ir.Builder, i, n v, read func(v)) {
			inner(b, n.Sub(i.Mul(4)).Min(4), func(j v) { read(i.Mul(4).Add(j)) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := analyze(t, reading(t, body))
			for n := range 11 {
				a := loops.Args{Buffers: [][]byte{make([]byte, 200), make([]byte, n)}, Params: []uint32{uint32(n)}}
				spans, err := reach(b, a)
				if err != nil {
					t.Fatalf("n = %d: %v", n, err)
				}
				a.Buffers[0] = a.Buffers[0][:spans[0][1]]
				if _, err := a.After(b.kernel); err != nil {
					t.Fatalf("n = %d: %v", n, err)
				}
				if len(a.Buffers[0]) > 0 {
					a.Buffers[0] = a.Buffers[0][1:]
					_, err = a.After(b.kernel)
					wantError(t, err, "outside x")
				}
			}
		})
	}
}

func TestWhatCouldGoAstrayIsRefused(t *testing.T) {
	at := func(ids ir.Memory, i v) v { return ids.Array(ir.I32).At(i) }
	for _, c := range []struct {
		n     uint32
		ids   []int
		index func(ids ir.Memory, i, n v) v
		want  string
	}{
		{4, []int{-1}, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.U8).At(i) }, ""},
		{2, []int{-1, 1000}, func(ids ir.Memory, i, _ v) v { return at(ids, i).And(255) }, ""},
		{2, []int{-1, 1000}, func(ids ir.Memory, i, n v) v { return at(ids, i).Min(n).Max(0) }, ""},
		{2, []int{-1, 1 << 30}, func(ids ir.Memory, i, _ v) v { return at(ids, i).Mul(0x61c88647).And(255) }, ""},
		{2, []int{-1, 1 << 30}, func(ids ir.Memory, i, _ v) v { return at(ids, i).Shr(24) }, ""},
		{2, []int{0, 255, 256}, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, ""},
		{2, []int{0, -7, 255}, func(ids ir.Memory, i, _ v) v { return at(ids, i.Mul(2)) }, ""},
		{0, nil, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, ""},
		{3, []int{0, 256, 255}, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, "ids[1] is 256: buffer table has 1024 bytes, and that needs 1028"},
		{3, []int{0, 9, -1}, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, "ids[2] is -1: the kernel can reach byte -4 of table"},
		{2, []int{3, 9}, func(ids ir.Memory, i, n v) v { return n.Add(5).Sub(at(ids, i)) }, "ids[1] is 9: the kernel can reach byte -8"},
		{1, []int{1 << 30}, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, "ids[0] is 1073741824: an address or extent may pass the limit of 2 GiB"},
		{3, []int{0, 0}, func(ids ir.Memory, i, _ v) v { return at(ids, i) }, "buffer ids has 8 bytes"},
		{2, []int{300 << 16}, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.U16).At(i) }, "ids[1] is 300: buffer table"},
		{2, []int{0xfe00}, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.I8).At(i) }, "ids[1] is -2"},
		{2, []int{9, 10}, func(ids ir.Memory, i, _ v) v { return ids.LoadIn(ir.I32, i.Mul(4), ir.Range{Max: 9}).Min(9) }, "ids[1] is 10: that is outside"},
		{2, []int{1, 0}, func(ids ir.Memory, i, n v) v { return ids.Tensor(ir.I32, n).Below(n).At(i) }, ""},
		{2, []int{2, 0}, func(ids ir.Memory, i, n v) v { return ids.Tensor(ir.I32, n).Below(n).At(i) }, "ids[0] is 2: that is outside"},
		{4, nil, func(_ ir.Memory, i, _ v) v { return i.Sub(1) }, "byte -4 of table"},
		{0, nil, func(_ ir.Memory, i, _ v) v { return i.Sub(1) }, ""},
		{0, nil, func(_ ir.Memory, _, n v) v { return n.Add(256) }, "buffer table has"}, // as it is read before the loop
		{4, nil, func(_ ir.Memory, i, n v) v { return i.Sub(n).Div(3) }, "negative"},
		{0, nil, func(_ ir.Memory, i, n v) v { return i.Rem(n) }, ""},
		{0, nil, func(_ ir.Memory, i, n v) v { return n.Add(1).Div(n).Add(i) }, "divide by zero"},
		{32, nil, func(_ ir.Memory, i, n v) v { return i.Shr(n) }, "shift"},
		{1 << 16, nil, func(_ ir.Memory, _, n v) v { return n.Mul(n) }, "2 GiB"},               // which is 0 in 32 bits
		{1 << 16, nil, func(_ ir.Memory, _, n v) v { return n.Mul(n).Mul(n).Mul(n) }, "2 GiB"}, // and this in 64
		{1 << 16, nil, func(_ ir.Memory, _, n v) v { return n.Mul(n).Min(5) }, "2 GiB"},
	} {
		k := irtest.Build(t, func(b *ir.Builder) {
			ids, table, out, n := b.Input("ids"), b.Input("table").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("n")
			b.For("i", n, func(i v) { out.Set(i, table.At(c.index(ids, i, n))) })
		})
		_, err := analyze(t, k).Check(Call{[][]byte{irtest.Ints(c.ids...), make([]byte, 1024), make([]byte, 4*c.n)}, []uint32{c.n}})
		wantError(t, err, c.want)
	}
}

func TestAStaticBoundSparesTheScan(t *testing.T) {
	for _, index := range []func(id, n v) v{
		func(id, _ v) v { return id.And(1023) },
		func(id, n v) v { return id.Max(0).Min(n) },
		func(id, _ v) v { return id.Shr(8).And(15) },
	} {
		b := analyze(t, irtest.Build(t, func(b *ir.Builder) {
			ids, out, n := b.Input("ids").Array(ir.I32), b.Output("out").Array(ir.I32), b.Size("n")
			b.For("i", n, func(i v) { out.Set(i, ids.At(index(ids.At(i), n))) })
		}))
		if slices.ContainsFunc(b.steps, func(s step) bool { return s.scan != nil }) {
			t.Errorf("there is a scan for\n%v", b.kernel)
		}
	}
}

func TestAnIndexThatNoCheckCanSeeMustBeClamped(t *testing.T) {
	for _, index := range []func(b *ir.Builder, out ir.Array, i v) v{
		func(_ *ir.Builder, out ir.Array, i v) v { return out.At(i) },
		func(b *ir.Builder, _ ir.Array, i v) v { return b.Input("x").Array(ir.F32).At(i).Round() },
		func(b *ir.Builder, out ir.Array, i v) v { return b.Sum("j", i, out.At) },
	} {
		for want, clamp := range map[string]func(x, n v) v{
			"bounds_test.go": func(x, _ v) v { return x },
			"nothing bounds": func(x, n v) v { return x.Min(n) },
			"":               func(x, n v) v { return x.Max(0).Min(n) },
		} {
			_, err := Analyze(irtest.Build(t, func(b *ir.Builder) {
				out, n := b.Output("out").Array(ir.I32), b.Size("n")
				b.For("i", n, func(i v) { out.Set(clamp(index(b, out, i), n), i) })
			}))
			wantError(t, err, want)
		}
	}
}

func TestScratchIsBoundedToo(t *testing.T) {
	b := analyze(t, irtest.Build(t, func(b *ir.Builder) {
		work, out := b.Scratch("work", 64).Array(ir.I32), b.Output("out").Array(ir.I32)
		b.For("i", b.Size("n"), func(i v) { work.Set(i, i) })
		out.Set(b.Int(0), work.At(b.Int(0)))
	}))
	for n, want := range map[uint32]string{16: "", 17: "scratch work has 64 bytes, and these sizes need 68"} {
		_, err := b.Check(Call{[][]byte{make([]byte, 4)}, []uint32{n}})
		wantError(t, err, want)
	}
}

func TestOnlyTouchedBytesMayNotOverlap(t *testing.T) {
	b := analyze(t, irtest.Build(t, func(b *ir.Builder) {
		x, y, n, from := b.Input("x").Array(ir.U8), b.Output("y").Array(ir.U8), b.Size("n"), b.Size("from")
		b.For("i", n, func(i v) { y.Set(i, x.At(from.Add(i))) })
	}))
	both := make([]byte, 8)
	for params, want := range map[[2]uint32]string{{4, 4}: "", {4, 3}: "x and y overlap", {0, 0}: "", {1, 0}: "x and y overlap"} {
		_, err := b.Check(Call{[][]byte{both, both}, params[:]})
		wantError(t, err, want)
	}
}

func TestAProductsCheckIsShort(t *testing.T) {
	k := irtest.Build(t, gallery.Gemm)
	b, names := analyze(t, k), Names{"K", []string{"a", "b", "c"}, []int{4, 4, 4}, []string{"m", "n", "k"}}
	if text, _, _ := b.Go(names); strings.Count(text, "if ") != 8 || strings.Contains(text, "launch.If") || b.Length(names, 0) != "m*k" {
		t.Errorf("a has %s elements, and the check is\n%s", b.Length(names, 0), text)
	}
	call, err := b.Check(Call{[][]byte{make([]byte, 4000), make([]byte, 8000), make([]byte, 800)}, []uint32{10, 20, 100}})
	if perProduct := call.Work / 20000; err != nil || call.Shared != 10 || call.Depth != 100 || math.Abs(perProduct-9) > 4 {
		t.Errorf("%v work, %d shared, %d deep, %v", call.Work, call.Shared, call.Depth, err)
	}
}
