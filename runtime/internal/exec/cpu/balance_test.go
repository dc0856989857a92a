package cpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// hollow compiles a published shape with no weights, so its phases can be planned but not run.
func hollow(t *testing.T, name string, threads, context int) *cpu {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shape, err := synth.Lookup(name)
	must(err)
	shape.RopeFactors = nil
	file, err := synth.Describe(shape, "Q4_K_M")
	must(err)
	zeros, err := mmap.AllocSparse(shape.Vocab * shape.Width)
	must(err)
	for i := range file.Tensors {
		tensor, count := &file.Tensors[i], 1
		for _, n := range tensor.Dims {
			count *= n
		}
		weights, bytes := tensor.Type.Block()
		tensor.Data = zeros[:count/weights*bytes]
	}
	m, err := arch.Load(file, 0)
	must(err)
	m.SetCodecs(kernels.Codecs()[0], kernels.Codecs()[0])
	dev, p := Open(0), graph.Placement{Tokens: 512, Selected: 1, Context: context, Layout: m.Layout(1, 1, context, 512), ISAs: isa.Usable()}
	d := &cpu{Plan: m.Lower(p), device: dev, team: dev.threads.newTeam(threads), families: map[familyKey]*family{}, threads: threads}
	t.Cleanup(func() {
		dev.Close()
		must(d.Close())
		must(mmap.Free(zeros))
	})
	d.openTable()
	must(d.compile())
	return d
}

// planOf returns a phase's job, and what each unit costs: the bytes of weights or the positions that it reads, times its tokens or
// queries. A tile of queries costs two more, as in [family.fit].
func planOf(d *cpu, ph phase) (job, func(unit int) int) {
	switch ph := ph.(type) {
	case *projection:
		return ph.plan(), func(unit int) (cost int) {
			part, b, _ := ph.locate(unit)
			for _, m := range b.products {
				cost += ph.step * m.rowBytes * (part.to - part.from)
			}
			return cost
		}
	case *appending:
		return ph.plan(), func(int) int { return 1 }
	case *layer:
		j := ph.plan()
		cuts := j.units / (len(ph.spans) * ph.Heads * ph.shares)
		return j, func(unit int) int {
			s, _, _ := ph.unit(unit / cuts)
			positions := ph.length(s, s.to-1)
			if cuts > 1 {
				positions = min(max(positions-unit%cuts*kernels.Segment, 0), kernels.Segment)
			}
			return positions * ((s.to-s.from)*ph.group + 2)
		}
	}
	c := ph.(*chain)
	return c.plan(), func(unit int) int { return min(c.grain, d.batch.Rows(c.domain)-unit*c.grain) }
}

// simulate has threads of one speed take a job's units from real queues. It returns the busiest one's work, and the mean.
func simulate(threads int, j job, cost func(unit int) int) (busiest, mean float64) {
	p, loads := new(threadPool), make([]int, min(threads, j.units))
	p.deal(len(loads), j)
	total := 0
	for left := j.units; left > 0; {
		thread, from, to := slices.Index(loads, slices.Min(loads)), 0, 0
		for i := 0; from == to; i++ {
			from, to = p.queues[(home(thread)+i)%queuesFor(len(loads))].take(thread)
		}
		for unit := from; unit < to; unit++ {
			loads[thread] += cost(unit)
			total += cost(unit)
			left--
		}
	}
	return float64(slices.Max(loads)), float64(total) / float64(threads)
}

// A tally is of a pass's jobs of one kind. Imbalance is the busiest thread's work over the mean.
type tally struct {
	fewest, most  int     // units
	worst         float64 // imbalance
	busiest, mean float64 // over all the jobs
}

func (c *tally) add(threads int, j job, cost func(unit int) int) {
	busiest, mean := simulate(threads, j, cost)
	*c = tally{
		fewest: min(cmp.Or(c.fewest, j.units), j.units), most: max(c.most, j.units), worst: max(c.worst, busiest/mean),
		busiest: c.busiest + busiest, mean: c.mean + mean,
	}
}

// count plans a pass of so many tokens that ends at a depth. A job of one unit is the caller's alone, and has no barrier.
func count(d *cpu, tokens, depth int) (barriers, alone int, matMuls, attention tally) {
	d.batch = &graph.Batch{Tokens: make([]int32, tokens), Runs: []graph.Run{{To: tokens}}, Selected: []int32{int32(tokens - 1)}}
	for i := range tokens {
		d.batch.Positions = append(d.batch.Positions, int32(depth-tokens+i))
	}
	for _, ph := range d.dispatches {
		j, cost := planOf(d, ph)
		if j.units == 1 {
			alone++
			continue
		}
		barriers++
		switch ph.(type) {
		case *projection:
			matMuls.add(d.threads, j, cost)
		case *layer:
			attention.add(d.threads, j, cost)
		}
	}
	return barriers, alone, matMuls, attention
}

// With -v this prints the table in docs/performance.md.
func TestManyThreadsAllHaveWork(t *testing.T) {
	const deep = 8192
	table := new(strings.Builder)
	for _, name := range []string{"llama-3.2-1b", "llama-3.1-8b"} {
		for _, threads := range []int{16, 64, 128} {
			d := hollow(t, name, threads, deep)
			for _, pass := range []struct {
				name          string
				tokens, depth int
				inLayer       int // barriers
				heads         int // the least units of attention
			}{
				{"decode at 128", 1, 128, 6, min(threads, 32)},
				{"decode at 8192", 1, deep, 6, threads},
				{"prefill of 512", 512, 512, 9, threads},
			} {
				barriers, alone, matMuls, attention := count(d, pass.tokens, pass.depth)
				row := fmt.Sprintf("| %s | %d | %s | %d | %d | %d to %d | %.2f | %.2f | %d | %.2f |", name, threads, pass.name, barriers, alone,
					matMuls.fewest, matMuls.most, matMuls.worst, matMuls.busiest/matMuls.mean, attention.fewest, attention.worst)
				fmt.Fprintln(table, row)
				if layers := len(d.Caches); barriers+alone > 9*layers+4 || barriers > pass.inLayer*layers+1 {
					t.Errorf("too many jobs: %s", row)
				}
				if matMuls.fewest < threads || matMuls.busiest > 1.1*matMuls.mean {
					t.Errorf("a matmul leaves threads idle: %s", row)
				}
				if attention.fewest < pass.heads || attention.worst > 1.25*float64(threads/pass.heads) {
					t.Errorf("attention leaves threads idle: %s", row)
				}
			}
		}
	}
	t.Logf("shape, threads, pass, barriers, steps on one thread; matmuls' units, worst and overall imbalance; attention's:\n%s", table)
}
