package convert

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

type object = map[string]any

type array struct {
	shape  []int
	values []float32
}

// A tiny is a seeded model folder that a test may alter before saving it.
type tiny struct {
	config  object
	tensors map[string]array
	files   object // other files: a string is written as it is, and anything else as JSON
	random  *rand.Rand

	width, headDim, layers int
	boost                  float64         // what RoPE scales Q and K by
	windows                [tinyLayers]int // that the forward pass of a model like Llama has; 0 is none
	shardSize              int             // tensors in each file, or 0 for a single file
}

const headName = "lm_head.weight"

const (
	tinyVocab   = 320
	tinyLayers  = 2
	tinyHeads   = 4
	tinyKVHeads = 2
	tinyHidden  = 96
	tinyContext = 256
	tinyExperts = 5
)

func (m *tiny) add(name string, mean, deviation float64, shape ...int) {
	values := make([]float32, shape[0]*slices.Max(append([]int{1}, shape[1:]...)))
	for i := range values {
		values[i] = float32(mean + deviation*m.random.NormFloat64())
	}
	m.tensors[name] = array{shape, values}
}

// newTiny makes a model of the given model_type, with extra keys in its config.json.
func newTiny(modelType string, width int, extra object) *tiny {
	m := &tiny{
		config:  object{"model_type": modelType, "vocab_size": tinyVocab, "bos_token_id": firstAdded, "eos_token_id": firstAdded + 1},
		tensors: map[string]array{},
		files:   object{tokenizerFile: byteLevelTokenizer(preGPT2)},
		random:  rand.New(rand.NewPCG(7, 7)),
		width:   width, headDim: width / tinyHeads, layers: tinyLayers, boost: 1,
	}
	if n, ok := extra["num_hidden_layers"].(int); ok {
		m.layers = n
	}
	if n, ok := extra["head_dim"].(int); ok {
		m.headDim = n
	}
	linear := func(name string, rows, cols int, bias bool) {
		shape := []int{rows, cols}
		if modelType == "gpt2" {
			slices.Reverse(shape)
		}
		m.add(name+".weight", 0, 1.5/math.Sqrt(float64(cols)), shape...)
		if bias {
			m.add(name+".bias", 0, 0.5, rows)
		}
	}
	norm := func(name string, n int) {
		mean := 1.0
		if m.isGemma() {
			mean = 0
		}
		m.add(name+".weight", mean, 0.2, n)
		if modelType == "gpt2" {
			m.add(name+".bias", 0, 0.2, n)
		}
	}
	defer maps.Copy(m.config, extra)

	if modelType == "gpt2" {
		maps.Copy(m.config, object{"n_layer": tinyLayers, "n_embd": width, "n_head": tinyHeads, "n_positions": tinyContext})
		m.add("transformer.wte.weight", 0, 1, tinyVocab, width)
		m.add("transformer.wpe.weight", 0, 1, tinyContext, width)
		for i := range tinyLayers {
			layer := fmt.Sprintf("transformer.h.%d.", i)
			norm(layer+"ln_1", width)
			linear(layer+"attn.c_attn", 3*width, width, true)
			linear(layer+"attn.c_proj", width, width, true)
			m.add(layer+"attn.bias", 1, 0, 4, 4)
			norm(layer+"ln_2", width)
			linear(layer+"mlp.c_fc", 4*width, width, true)
			linear(layer+"mlp.c_proj", width, 4*width, true)
		}
		norm("transformer.ln_f", width)
		return m
	}

	maps.Copy(m.config, object{
		"num_hidden_layers": tinyLayers, "hidden_size": width, "intermediate_size": tinyHidden, "rms_norm_eps": 1e-5,
		"num_attention_heads": tinyHeads, "num_key_value_heads": tinyKVHeads, "max_position_embeddings": tinyContext,
	})
	attentionBias, mlpBias := extra["attention_bias"] == true, extra["mlp_bias"] == true
	m.add("model.embed_tokens.weight", 0, 1, tinyVocab, width)
	for i := range m.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		norm(layer+"input_layernorm", width)
		linear(layer+"self_attn.q_proj", tinyHeads*m.headDim, width, attentionBias || modelType == "qwen2")
		linear(layer+"self_attn.k_proj", tinyKVHeads*m.headDim, width, attentionBias || modelType == "qwen2")
		linear(layer+"self_attn.v_proj", tinyKVHeads*m.headDim, width, attentionBias || modelType == "qwen2")
		linear(layer+"self_attn.o_proj", width, tinyHeads*m.headDim, attentionBias)
		if strings.HasPrefix(modelType, "qwen3") || m.isGemma() {
			norm(layer+"self_attn.q_norm", m.headDim)
			norm(layer+"self_attn.k_norm", m.headDim)
		}
		norm(layer+"post_attention_layernorm", width)
		if m.isGemma() {
			norm(layer+"pre_feedforward_layernorm", width)
			norm(layer+"post_feedforward_layernorm", width)
		}
		if block, names := m.expertNames(); block != "" {
			linear(layer+block+"gate", tinyExperts, width, false)
			for e := range tinyExperts {
				expert := fmt.Sprintf("%s%sexperts.%d.", layer, block, e)
				linear(expert+names[0], tinyHidden, width, false)
				linear(expert+names[1], tinyHidden, width, false)
				linear(expert+names[2], width, tinyHidden, false)
			}
			continue
		}
		linear(layer+"mlp.gate_proj", tinyHidden, width, mlpBias)
		linear(layer+"mlp.up_proj", tinyHidden, width, mlpBias)
		linear(layer+"mlp.down_proj", width, tinyHidden, mlpBias)
	}
	norm("model.norm", width)
	if extra["tie_word_embeddings"] != true && !m.isGemma() {
		linear("lm_head", tinyVocab, width, false)
	}
	return m
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (m *tiny) weights(names []string) string {
	header := object{}
	var data []byte
	for _, name := range names {
		begin := len(data)
		data = must(binary.Append(data, binary.LittleEndian, m.tensors[name].values))
		header[name] = object{"dtype": "F32", "shape": m.tensors[name].shape, "data_offsets": []int{begin, len(data)}}
	}
	head := must(json.Marshal(header))
	return string(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(head))), head, data))
}

// saveTo writes the folder. The config gets a byte-order mark, as some editors leave one.
func (m *tiny) saveTo(dir string) error {
	files := object{configFile: "\ufeff" + string(must(json.Marshal(m.config)))}
	if names := slices.Sorted(maps.Keys(m.tensors)); m.shardSize == 0 {
		files["model.safetensors"] = m.weights(names)
	} else {
		index := object{}
		for shard := range slices.Chunk(names, m.shardSize) {
			file := fmt.Sprintf("model-%d.safetensors", len(files))
			files[file] = m.weights(shard)
			for _, name := range shard {
				index[name] = file
			}
		}
		files["model.safetensors.index.json"] = object{"weight_map": index}
	}
	maps.Copy(files, m.files)
	for name, content := range files {
		text, ok := content.(string)
		if !ok {
			text = string(must(json.Marshal(content)))
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	return nil
}

func (m *tiny) save(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := m.saveTo(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func converted(t *testing.T, dir, mixName string) *gguf.File {
	t.Helper()
	out := must(os.Create(filepath.Join(t.TempDir(), "model.gguf")))
	if err := errors.Join(Folder(t.Context(), dir, must(mix.Parse(mixName)), out), out.Close()); err != nil {
		t.Fatal(err)
	}
	f := must(gguf.Open(out.Name()))
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, program), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, stderr.Bytes()[max(0, stderr.Len()-2000):])
	}
	return out
}

func refused(t *testing.T, m *tiny, want string) {
	t.Helper()
	var out bytes.Buffer
	err := Folder(t.Context(), m.save(t), must(mix.Parse("F16")), &out)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || out.Len() > 0 {
		t.Errorf("wrote %d bytes, with error %v; want none, and one line with %q", out.Len(), err, want)
	}
}
