package runtime_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func TestDefaultParamsAreTheModels(t *testing.T) {
	path := writeModel(t, synth.Tiny("llama"), "Q4_0", func(f *gguf.File) {
		f.Meta["general.sampling.temp"], f.Meta["general.sampling.penalty_repeat"] = float32(0.6), float32(1.05)
	})
	got, err := openModel(t, path, runtime.Options{}).DefaultParams()
	must(t, err)
	want := runtime.Params{Temperature: 0.6, TopK: 40, TopP: 0.95, MinP: 0.05, RepeatLastN: 64, RepeatPenalty: 1.05}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAPromptThatIsNotUTF8IsRefused(t *testing.T) {
	m := openModel(t, chatModel(t), runtime.Options{})
	_, chatErr := collect(m.Chat(t.Context(), ask("El ni\xf1o"), runtime.Params{MaxTokens: 1}))
	_, completeErr := collect(m.Complete(t.Context(), "El ni\xf1o", runtime.Params{MaxTokens: 1}))
	for _, err := range []error{chatErr, completeErr} {
		if err == nil || !strings.Contains(err.Error(), "UTF-8") {
			t.Errorf("got %v, want an error that asks for UTF-8", err)
		}
	}
}
