package runtime_test

import (
	"testing"
	"time"

	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
)

// runAB alternates two sides for so many rounds, and reports the second's speed over the first's.
func runAB(b *testing.B, rounds int, side func(int) (time.Duration, error)) {
	gain, err := race.AB(b.Context(), rounds, rounds, 0, side)
	must(b, err)
	b.Log(gain)
	b.ReportMetric(gain.Ratio, "gain")
}

// BenchmarkLookup alternates replies without and with draft tokens, and times them from their first tokens.
func BenchmarkLookup(b *testing.B) {
	path := testenv.Model(b, smolLM)
	models := []*runtime.Model{openModel(b, path, runtime.Options{DraftMax: -1}), openModel(b, path, runtime.Options{})}
	for _, task := range [][2]string{
		{"rewrite", "Rewrite the following text exactly, but write \"she\" for \"he\".\n\n" + passage},
		{"edit", "Rename the variable total to result in this function, and show all of it.\n\n" + function},
		{"prose", "Write a short story about a fox who learns to sail."},
	} {
		b.Run(task[0], func(b *testing.B) {
			var replies [2]string
			runAB(b, 21, func(side int) (time.Duration, error) {
				var start time.Time
				replies[side] = ""
				for piece, err := range models[side].Chat(b.Context(), ask(task[1]), runtime.Params{MaxTokens: 128}) {
					if must(b, err); start.IsZero() {
						start = time.Now()
					}
					replies[side] += piece
				}
				return time.Since(start), nil
			})
			if replies[0] != replies[1] {
				b.Errorf("the reply is %q, and with draft tokens %q", replies[0], replies[1])
			}
		})
	}
}

// BenchmarkCodecs alternates 16 tokens at depth 4096 with an f16 cache and with a quantized one.
func BenchmarkCodecs(b *testing.B) {
	const depth = 4096
	for _, name := range []string{"smollm2-135m:Q8_0", "qwen3-0.6b:Q4_K_M"} {
		deep := func(codec string) func() (time.Duration, error) {
			m := openModel(b, "random:"+name, runtime.Options{KeyType: codec, ValueType: codec, Context: depth + 16})
			in := []runtime.Input{{Sequence: newSequence(b, m), Tokens: randomTokens(1, depth)}}
			must(b, m.Feed(b.Context(), in, nil))
			in[0].Tokens = in[0].Tokens[:1]
			return func() (took time.Duration, err error) {
				in[0].Sequence.Truncate(depth)
				start := time.Now()
				for i := 0; i < 16 && err == nil; i++ {
					err = m.Feed(b.Context(), in, func(int, int, []float32) {})
				}
				return time.Since(start), err
			}
		}
		whole := deep("f16")
		for _, codec := range []string{"q8_0", "q4_0"} {
			sides := []func() (time.Duration, error){whole, deep(codec)}
			b.Run(name+"/"+codec, func(b *testing.B) { runAB(b, 15, func(side int) (time.Duration, error) { return sides[side]() }) })
		}
	}
}

const function = `def invoice(items, discount, tax_rate):
    """Return the amount that a customer owes for the given items."""
    total = 0
    for name, price, quantity in items:
        if quantity < 0:
            raise ValueError(f"the quantity of {name} is negative")
        total += price * quantity
    if discount > 0:
        total -= total * discount
    return round(total * (1 + tax_rate), 2)`
