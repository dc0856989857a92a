package runtime_test

import (
	"context"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// A watched context calls a function whenever it is checked, as it is before each pass.
type watched struct {
	context.Context
	checked func()
}

func (w watched) Err() error {
	w.checked()
	return w.Context.Err()
}

func TestShortTextsAreEmbeddedBetweenThePassesOfALongOne(t *testing.T) {
	for _, arch := range []string{"qwen3", "gemma3"} {
		path := writeModel(t, synth.Tiny(arch), "Q8_0", func(f *gguf.File) { f.Meta[arch+".pooling_type"] = uint32(1) })
		m, long := openModel(t, path, runtime.Options{Context: 1024, MicroBatch: 32}), strings.Repeat("\x01\x02", 200)
		want, between := embed(t, m, long, "short"), 0
		got, err := m.Embed(watched{t.Context(), func() {
			must(t, sameBits(embed(t, m, "short"), want[1:]))
			between++
		}}, []string{long})
		must(t, err)
		must(t, sameBits(got, want[:1]))
		if between < 400/32 {
			t.Errorf("%s: only %d short texts were embedded meanwhile", arch, between)
		}
	}
}
