package convert

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/safetensors"
)

// A plan is the metadata and tensors of the file to write. It keeps its first error, so that a layout can be a
// plain list.
type plan struct {
	arch, prefix string
	embeds       bool // the model makes embeddings, not text
	unused       map[string]safetensors.Tensor
	meta         gguf.Metadata
	outputs      []output
	err          error
}

// An output is one GGUF tensor: its parts one after another, each in some order, or else constant values.
type output struct {
	name   string
	dims   []int  // innermost first
	parts  []part // one, or one for each expert
	order  order
	values []float32
}

// A part is a vector or a matrix, from some element of a source tensor on.
type part struct {
	source safetensors.Tensor
	start  int
}

// An order says where an output's rows are in its source. A vector's rows are its elements.
type order struct {
	transpose  bool
	interleave int  // a head's size: its rows 0, 1, 2, 3... are the source's 0, half, 1, half+1...
	plusOne    bool // the output is one more than the source
}

const headName = "lm_head.weight"

func newPlan(tensors map[string]safetensors.Tensor, modelType string) *plan {
	a := architectures[modelType]
	p := &plan{arch: a.name, prefix: a.prefixes[0], unused: maps.Clone(tensors), meta: gguf.Metadata{}}
	for _, prefix := range a.prefixes[1:] {
		for name := range tensors {
			if strings.HasPrefix(name, prefix) {
				p.prefix = prefix
			}
		}
	}
	return p
}

// build lays out the model. A tensor that is left over is an error, since the model would be wrong without it.
func (p *plan) build(c *config) error {
	for _, name := range []string{"classifier.weight", "score.weight"} {
		if _, ok := p.unused[name]; ok {
			return fmt.Errorf("tensor %q is the head of a reranker or a classifier, and those are not supported", name)
		}
	}
	a := architectures[c.ModelType]
	if a.activations[c.Activation] != a.activations[a.defaults.Activation] {
		p.meta[p.arch+".hidden_activation"] = c.Activation
	}
	if !orTrue(c.Causal) {
		p.meta[p.arch+".attention.causal"] = false
	}
	p.size("block_count", c.Layers)
	p.size("context_length", c.Context)
	p.size("embedding_length", c.Width)
	p.size("feed_forward_length", c.Hidden)
	p.size("attention.head_count", c.Heads)
	a.layout(p, c)
	if p.err == nil && len(p.unused) > 0 {
		return fmt.Errorf("tensor %q has no place in the %s model that %s describes",
			slices.Min(slices.Collect(maps.Keys(p.unused))), p.arch, configFile)
	}
	return p.err
}

func (p *plan) size(key string, n int) { p.meta[p.arch+"."+key] = uint32(n) }

func (p *plan) matrix(name, from string, rows, cols int, o order) safetensors.Tensor {
	shape := []int{rows, cols}
	if o.transpose {
		shape = []int{cols, rows}
	}
	source := p.take(from, shape)
	p.outputs = append(p.outputs, output{name: name, dims: []int{cols, rows}, parts: []part{{source: source}}, order: o})
	return source
}

func (p *plan) vector(name, from string, n int, o order) {
	p.outputs = append(p.outputs, output{name: name, dims: []int{n}, parts: []part{{source: p.take(from, []int{n})}}, order: o})
}

func (p *plan) linear(name, from string, rows, cols int, bias bool, o order) {
	p.matrix(name+".weight", from+".weight", rows, cols, o)
	if bias {
		p.vector(name+".bias", from+".bias", rows, o)
	}
}

func (p *plan) constant(name string, values []float32) {
	p.outputs = append(p.outputs, output{name: name, dims: []int{len(values)}, values: values})
}

// head adds the output matrix, unless it is the embedding. Some tied checkpoints store it a second time, and an
// embedder has no use for it.
func (p *plan) head(embedding safetensors.Tensor, c *config) {
	if p.err != nil {
		return
	}
	stored, ok := p.unused[p.resolve(headName)]
	if p.embeds || c.Tied && (!ok || same(stored, embedding)) {
		p.ignore(headName)
		return
	}
	p.matrix("output.weight", headName, c.Vocab, c.Width, order{})
}

// same compares a with the matrix b a piece at a time, so that neither stays resident.
func same(a, b safetensors.Tensor) bool {
	if a.DType != b.DType || !slices.Equal(a.Shape, b.Shape) {
		return false
	}
	total := b.Shape[0] * b.Shape[1]
	size := len(b.Data) / total
	for at := 0; at < total; at += chunkWeights {
		n := min(chunkWeights, total-at)
		if !bytes.Equal(a.Data[at*size:][:n*size], b.Data[at*size:][:n*size]) {
			return false
		}
		a.Release(at, n)
		b.Release(at, n)
	}
	return true
}

func (p *plan) ignore(from string) { delete(p.unused, p.resolve(from)) }

// ignoreUnder leaves out the tensors whose names in the checkpoint start with any of the prefixes.
func (p *plan) ignoreUnder(prefixes ...string) {
	for _, prefix := range prefixes {
		maps.DeleteFunc(p.unused, func(name string, _ safetensors.Tensor) bool { return strings.HasPrefix(name, prefix) })
	}
}

func (p *plan) has(from string) bool {
	_, ok := p.unused[p.resolve(from)]
	return ok
}

// resolve returns a tensor's name in the checkpoint.
func (p *plan) resolve(from string) string {
	if _, bare := p.unused[from]; bare {
		return from
	}
	if from == headName && p.prefix == "language_model.model." {
		return "language_model." + from
	} else if from == headName {
		return from
	}
	return p.prefix + from
}

func (p *plan) take(from string, shape []int) safetensors.Tensor {
	name := p.resolve(from)
	t, ok := p.unused[name]
	delete(p.unused, name)
	switch {
	case p.err != nil:
	case !ok:
		p.err = fmt.Errorf("tensor %q is missing, but the %s model that %s describes needs it", name, p.arch, configFile)
	case !slices.Equal(t.Shape, shape):
		p.err = fmt.Errorf("tensor %q has shape %v, but %s calls for %v: the files are not from the same model", name, t.Shape, configFile, shape)
	default:
		p.err = t.CheckFloat()
	}
	return t
}
