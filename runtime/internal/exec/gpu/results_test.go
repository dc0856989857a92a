package gpu

import (
	"testing"

	"github.com/crown/crown/runtime/internal/graph"
)

func TestSamplingIsSplitAndReadsBackLittle(t *testing.T) {
	for _, name := range llamas {
		r := rehearse(t, name, 512)
		for _, c := range []struct {
			batch       graph.Batch
			least, most int // bytes
		}{
			{graph.Batch{Greedy: true, Shortlist: true}, 8, 512},
			{graph.Batch{Shortlist: true}, 8 * 40, 3 << 10},
			{graph.Batch{}, 4 * 128256, 4*128256 + 512},
		} {
			steps, bytes := r.feed(1, c.batch), 0
			for _, s := range steps {
				for _, written := range s.Ranges {
					if written.Buffer == r.lists.Buffer || written.Buffer == r.logits.Buffer {
						bytes += written.Size
					}
				}
			}
			if n := workgroupsOf(steps, "Shortlist"); n < 60 || bytes < c.least || bytes > c.most {
				t.Errorf("%s, %+v: %d workgroups, and %d bytes for the host", name, c.batch, n, bytes)
			}
		}
	}
}

func TestTheDeltaRuleFillsTheDevice(t *testing.T) {
	r := rehearse(t, "qwen3.5-2b", 512)
	for _, tokens := range []int{1, 400} {
		steps := r.feed(tokens, graph.Batch{})
		if delta, convolve := workgroupsOf(steps, "DeltaBatch"), workgroupsOf(steps, "ConvolveBatch"); delta < 256 || convolve < 128 {
			t.Errorf("%d tokens: the delta rule has %d workgroups, and a convolution %d", tokens, delta, convolve)
		}
	}
}
