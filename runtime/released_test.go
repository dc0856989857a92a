package runtime_test

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/crown/crown/runtime"
)

// The files in testdata/released are conversions of random models, and their results, as commit 1612e6e wrote them. The
// Mistral's context was cut to its window, and the BERT names no pooling.

func TestAnEarlierConversionOfMistralStillRuns(t *testing.T) {
	data, err := os.ReadFile("testdata/released/mistral.f32")
	must(t, err)
	tokens, want := []int32{5, 6, 7, 8}, make([]float32, len(data)/4)
	_, err = binary.Decode(data, binary.LittleEndian, want)
	must(t, err)
	m := openModel(t, "testdata/released/mistral.gguf", runtime.Options{})
	d := distance(allLogits(t, m, tokens, len(tokens)), slices.Collect(slices.Chunk(want, len(want)/len(tokens))))
	if m.Context() != 16 || !(d < 1e-5) {
		t.Errorf("the context is %d and the logits' distance %.2g, want 16 and under 1e-5", m.Context(), d)
	}
}

func TestAnEarlierConversionOfBERTStillRuns(t *testing.T) {
	data, err := os.ReadFile("testdata/released/bert.json")
	must(t, err)
	var want [][]float32
	must(t, json.Unmarshal(data, &want))
	m := openModel(t, "testdata/released/bert.gguf", runtime.Options{})
	if cosine := leastCosine(t, embed(t, m, "a cat sat"), want); !(cosine > 0.99999) {
		t.Errorf("the cosine is %.7f, want over 0.99999", cosine)
	}
}
