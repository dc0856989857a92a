package hal_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/haltest"
	"github.com/crown/crown/ir"
)

type named string

func (named) Bytes() []byte { return nil }
func (named) Close()        {}

func eight(b named) hal.Range { return hal.Range{Buffer: b, Size: 8} }

// twoToOne is a kernel that reads its first two ranges, and writes its third.
func twoToOne(t *testing.T) *hal.Kernel {
	k, err := ir.Build("k", func(b *ir.Builder) {
		x, tmp, y, out := b.Input("x").Array(ir.F32), b.Scratch("tmp", 4).Array(ir.F32), b.Input("y").Array(ir.F32), b.Output("out").Array(ir.F32)
		tmp.Set(b.Int(0), x.At(b.Int(0)))
		out.Set(b.Int(0), tmp.At(b.Int(0)).Add(y.At(b.Int(0))))
	})
	if err != nil {
		t.Fatal(err)
	}
	return &hal.Kernel{Program: k}
}

func TestWaits(t *testing.T) {
	k := twoToOne(t)
	a, b, c, d := eight("a"), eight("b"), eight("c"), eight("d")
	call := func(x, out hal.Range) hal.Step { return hal.Step{Kernel: k, Ranges: []hal.Range{x, x, out}} }
	for name, test := range map[string]struct {
		steps []hal.Step
		want  []bool
	}{
		"reads overlap":          {[]hal.Step{call(a, b), call(a, c)}, []bool{true, false}},
		"a read after a write":   {[]hal.Step{call(a, b), call(b, c)}, []bool{true, true}},
		"a write after a read":   {[]hal.Step{call(a, b), call(c, a)}, []bool{true, true}},
		"two updates in place":   {[]hal.Step{call(a, b), call(c, b)}, []bool{true, true}},
		"past a step between":    {[]hal.Step{call(a, b), call(a, c), call(b, d)}, []bool{true, false, true}},
		"a wait clears the past": {[]hal.Step{call(a, b), call(b, c), call(b, d)}, []bool{true, true, false}},
		"halves of one buffer":   {[]hal.Step{call(a, b.First(4)), call(a, b.From(4))}, []bool{true, false}},
		"a copy, then its user":  {[]hal.Step{{Ranges: []hal.Range{a, b}}, call(a, c), call(b, d)}, []bool{true, false, true}},
		"a fill, then its user":  {[]hal.Step{{Ranges: []hal.Range{a}}, call(a, c)}, []bool{true, true}},
	} {
		hal.PlaceWaits(test.steps)
		var got []bool
		for _, s := range test.steps {
			got = append(got, s.Wait)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

// Each step hashes what it reads into what it writes, so any order that matters shows in the end.
func TestStepsBetweenWaitsMayRunInAnyOrder(t *testing.T) {
	k, random := twoToOne(t), rand.New(rand.NewPCG(1, 1))
	run := func(steps []hal.Step) (cells [12]uint32) {
		for _, s := range steps {
			sum := s.Params[0]
			for _, r := range s.Ranges {
				for _, cell := range cells[r.Offset:][:r.Size] {
					sum = sum*31 + cell
				}
			}
			for i := range s.Ranges[2].Size {
				cells[s.Ranges[2].Offset+i] = sum
			}
		}
		return cells
	}
	overlaps := 0
	for range 200 {
		steps := make([]hal.Step, 12)
		for i := range steps {
			draw := func() hal.Range {
				return hal.Range{Buffer: named("a"), Offset: random.IntN(11), Size: 1 + random.IntN(2)}
			}
			steps[i] = hal.Step{Kernel: k, Ranges: []hal.Range{draw(), draw(), draw()}, Params: []uint32{uint32(i + 1)}}
		}
		hal.PlaceWaits(steps)
		backwards := haltest.BackwardsBetweenWaits(steps)
		if run(backwards) != run(steps) {
			t.Fatalf("the order matters in %+v", steps)
		}
		for _, s := range steps {
			if !s.Wait {
				overlaps++
			}
		}
	}
	if overlaps < 200 {
		t.Errorf("only %d steps could overlap", overlaps)
	}
}

func TestSubmissionsStayShort(t *testing.T) {
	steps := []hal.Step{{MACs: 200}, {MACs: 50}, {}, {MACs: 50}, {MACs: 1}}
	var got []int
	for _, part := range hal.Submissions(steps, 100) {
		got = append(got, len(part))
	}
	if !slices.Equal(got, []int{1, 3, 1}) {
		t.Errorf("the submissions have %v steps", got)
	}
}
