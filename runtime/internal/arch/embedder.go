package arch

import (
	"math"

	"github.com/crown/crown/runtime/gguf"
)

// Pooling is how a text's embedding is made of its tokens' states. The values are GGUF's.
type Pooling int

// The kinds of pooling.
const (
	NoPooling Pooling = iota
	Mean
	First
	Last
)

// GGUF has no keys for these settings of sentence-transformers, so Crown's conversions have their own.
const (
	LimitKey      = "sentence_transformers.max_seq_length"
	PromptKey     = "sentence_transformers.default_prompt"
	DimensionsKey = "sentence_transformers.truncate_dim"
	NormalizeKey  = "sentence_transformers.normalize"
)

// Embedder is what happens to a text before the forward pass, and to its pooled vector after.
type Embedder struct {
	Prompt     string // goes before each text
	Dimensions int    // how many of the vector's are kept; 0 is all
	Normalize  bool   // the vector is scaled to length 1
}

// EmbedderOf takes the metadata of a model that has loaded.
func EmbedderOf(meta gguf.Metadata) Embedder {
	return (&loader{file: &gguf.File{Meta: meta}}).embedder()
}

func (l *loader) embedder() Embedder {
	return Embedder{Prompt: get(l, PromptKey, ""), Dimensions: int(get(l, DimensionsKey, uint32(0))), Normalize: get(l, NormalizeKey, true)}
}

// Finish makes an embedding of a pooled vector.
func (e Embedder) Finish(pooled []float64) []float32 {
	if e.Dimensions > 0 {
		pooled = pooled[:min(e.Dimensions, len(pooled))]
	}
	length := 1.0
	if e.Normalize {
		squares := 0.0
		for _, x := range pooled {
			squares += float64(x * x) // the conversion forbids fusing
		}
		length = max(math.Sqrt(squares), 1e-30)
	}
	vector := make([]float32, len(pooled))
	for i, x := range pooled {
		vector[i] = float32(x / length)
	}
	return vector
}

// readTask reads whether the model makes logits or embeddings, and whether a token sees the later ones.
func (l *loader) readTask() {
	encoder, causalKey := l.family.encoder, l.Arch+".attention.causal"
	l.Pooling, l.Encoder = Pooling(l.sizeOrZero("pooling_type")), !get(l, causalKey, !encoder)
	if encoder && l.file.Meta[l.Arch+".pooling_type"] == nil { // as sentence-transformers pools a checkpoint that has no modules
		l.Pooling = Mean
	}
	switch {
	case encoder && !l.Encoder:
		l.failf("%s is true, and %s is supported only as an encoder", causalKey, l.Arch)
	case l.Encoder && l.Pooling == NoPooling:
		l.refusef("%s is false, which is supported only for embeddings, and %s.pooling_type names no pooling", causalKey, l.Arch)
	}
	if width := l.size("embedding_length_out", 0, l.width); width != l.width {
		l.failf("%s.embedding_length_out is %d; only the model's own width, %d, is supported", l.Arch, width, l.width)
	}
	if limit := get(l, LimitKey, uint32(0)); limit > 0 {
		l.usual = min(l.usual, int(limit))
	}
	l.embedder() // for the types of its keys
}
