package convert

import "testing"

// These are for the tests that run a conversion in the runtime, which imports this package.

// TinyDecoder saves a model with heads of 32 channels, and returns its folder and a float64 pass with the given windows.
func TinyDecoder(t *testing.T, modelType string, config map[string]any, windows [tinyLayers]int) (string, func([]int32) []float64) {
	config["head_dim"], config["rope_theta"] = 32, 10000
	m := family(modelType, config)
	m.windows = windows
	return m.save(t), func(tokens []int32) []float64 { return m.logits(tokens, plainRope(10000)) }
}

// TinyEmbedder saves a BERT with heads of 32 channels and a cased tokenizer, with some files added or replaced.
func TinyEmbedder(t *testing.T, files map[string]any) string {
	m := tinyBERT()
	m.config["num_attention_heads"], m.files[tokenizerFile] = 2, bertTokenizer(false)
	for name, content := range files {
		m.files[name] = content
	}
	return m.save(t)
}
