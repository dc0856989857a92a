package convert

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

// family is newTiny with the keys that a model_type needs. Gemma's window is shorter than the prompt.
func family(modelType string, extra object) *tiny {
	config := map[string]object{
		"llama":   {},
		"qwen3":   {},
		"qwen2":   {},
		"mistral": {},
		"mixtral": {"num_local_experts": tinyExperts, "num_experts_per_tok": 2, "sliding_window": nil},
		"qwen3_moe": {
			"num_experts": tinyExperts, "num_experts_per_tok": 2, "norm_topk_prob": true, "head_dim": 32,
			"moe_intermediate_size": tinyHidden, "intermediate_size": 2 * tinyHidden, "decoder_sparse_step": 1, "mlp_only_layers": []int{},
		},
		"gemma3_text": {
			"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8, "sliding_window_pattern": 2, "rope_local_base_freq": 100.0,
		},
	}[modelType]
	maps.Copy(config, extra)
	return newTiny(modelType, 64, config)
}

func linearRope(theta, factor float64) func(float64) float64 {
	return func(place float64) float64 { return math.Pow(theta, -place) / factor }
}

// yarnRope stretches heads of 16 by 4, from a context of 64 with a base of 10000. Pair 0 is kept, and those from 3 on
// make under one turn in that context.
func yarnRope(place float64) float64 {
	slowed := min(place*8/3, 1)
	return math.Pow(10000, -place) * (1 - slowed + slowed/4)
}

func TestFamiliesKeepTheirLogits(t *testing.T) {
	linear := object{"rope_type": "linear", "factor": 8}
	yarn := object{"type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
	boosted := maps.Clone(yarn)
	boosted["attention_factor"] = 1.3
	for _, c := range []struct {
		name, modelType string
		extra           object
		frequency       func(float64) float64
		boost           float64
	}{
		{"mixtral", "mixtral", nil, plainRope(1e6), 1},
		{"qwen3moe", "qwen3_moe", nil, plainRope(10000), 1},
		{"gemma 3", "gemma3_text", object{"num_hidden_layers": 7, "sliding_window_pattern": 6, "rope_scaling": linear}, linearRope(1e6, 8), 1},
		{"gemma 3 with a cap", "gemma3_text", object{"final_logit_softcapping": 9.0, "rope_theta": 500}, plainRope(500), 1},
		{"linear", "llama", object{"rope_scaling": linear}, linearRope(10000, 8), 1},
		{"yarn", "qwen3", object{"rope_scaling": yarn}, yarnRope, 1 + 0.1*math.Log(4)},
		{"yarn with its own scale", "llama", object{"rope_parameters": boosted}, yarnRope, 1.3},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := family(c.modelType, c.extra)
			m.boost, m.shardSize = c.boost, 7
			if d := distance(t, m, converted(t, m.save(t), "F32").Path, c.frequency); !(d < 1e-6) {
				t.Error("want under 1e-6")
			}
		})
	}
}

func TestQuantizedExperts(t *testing.T) {
	m := family("qwen3_moe", nil)
	f := converted(t, m.save(t), "Q8_0")
	router, _ := f.Tensor("blk.1.ffn_gate_inp.weight")
	down, _ := f.Tensor("blk.1.ffn_down_exps.weight")
	if router.Type != gguf.F32 || down.Type != gguf.Q8_0 || !slices.Equal(down.Dims, []int{tinyHidden, 64, tinyExperts}) {
		t.Errorf("the router is %v, and the experts are %v %v", router.Type, down.Type, down.Dims)
	}
	// Eight-bit noise gives about 0.001.
	if d := distance(t, m, f.Path, plainRope(10000)); !(d < 0.005) {
		t.Error("want under 0.005")
	}
}

func (m *tiny) rename(to func(string) string) {
	renamed := map[string]array{}
	for name, a := range m.tensors {
		renamed[to(name)] = a
	}
	m.tensors = renamed
}

// withVision turns a Gemma3ForCausalLM into a Gemma3ForConditionalGeneration.
func withVision(body, head, tower string) func(*tiny) {
	return func(m *tiny) {
		m.rename(func(name string) string { return body + strings.TrimPrefix(name, "model.") })
		m.tensors[head+headName] = m.tensors[body+"embed_tokens.weight"]
		m.add(tower+"vision_tower.head.weight", 0, 1, 4)
		m.add(tower+"multi_modal_projector.mm_soft_emb_norm.weight", 0, 1, 4)
		ends := []any{m.config["eos_token_id"]}
		delete(m.config, "eos_token_id")
		m.config = object{"model_type": "gemma3", "text_config": m.config, "eos_token_id": ends, "vision_config": object{"hidden_size": 4}}
	}
}

func stackExperts(m *tiny) {
	for i := range m.layers {
		block := fmt.Sprintf("model.layers.%d.mlp.experts.", i)
		both, down := array{shape: []int{tinyExperts, 2 * tinyHidden, m.width}}, array{shape: []int{tinyExperts, m.width, tinyHidden}}
		for e := range tinyExperts {
			take := func(name string) []float32 {
				name = fmt.Sprintf("%s%d.%s.weight", block, e, name)
				defer delete(m.tensors, name)
				return m.tensors[name].values
			}
			both.values = slices.Concat(both.values, take("gate_proj"), take("up_proj"))
			down.values = append(down.values, take("down_proj")...)
		}
		m.tensors[block+"gate_up_proj"], m.tensors[block+"down_proj"] = both, down
	}
}

// sameFile checks that two ways to save a model convert to the same bytes.
func sameFile(t *testing.T, m *tiny, resave func(*tiny)) {
	t.Helper()
	var files [2]bytes.Buffer
	for i := range files {
		dir := filepath.Join(t.TempDir(), "model")
		if err := m.saveTo(dir); err != nil {
			t.Fatal(err)
		}
		if err := Folder(t.Context(), dir, must(mix.Parse("Q8_0")), &files[i]); err != nil {
			t.Fatal(err)
		}
		if i == 0 {
			resave(m)
		}
	}
	if !bytes.Equal(files[0].Bytes(), files[1].Bytes()) {
		t.Error("the files differ")
	}
}

func TestOtherWaysToSave(t *testing.T) {
	for _, c := range []struct {
		name, modelType string
		resave          func(*tiny)
	}{
		{"shards", "llama", func(m *tiny) { m.shardSize = 3 }},
		{"stacked experts", "qwen3_moe", stackExperts},
		{"a vision tower", "gemma3_text", withVision("language_model.model.", "language_model.", "")},
		{"a vision tower inside the model", "gemma3_text", withVision("model.language_model.", "", "model.")},
		{"settings by kind of layer", "gemma3_text", func(m *tiny) {
			delete(m.config, "sliding_window_pattern")
			delete(m.config, "rope_local_base_freq")
			m.config["layer_types"] = []string{"sliding_attention", "full_attention"}
			m.config["rope_theta"] = 5
			m.config["rope_parameters"] = object{"full_attention": object{"rope_theta": 1e6}, "sliding_attention": object{"rope_theta": 100}}
		}},
	} {
		t.Run(c.name, func(t *testing.T) { sameFile(t, family(c.modelType, nil), c.resave) })
	}
}

func TestMissingShard(t *testing.T) {
	m := family("mixtral", nil)
	m.shardSize = 7
	dir := m.save(t)
	if err := os.Remove(filepath.Join(dir, "model-3.safetensors")); err != nil {
		t.Fatal(err)
	}
	_, err := Cached(t.Context(), dir, must(mix.Parse("F16")), t.TempDir(), nil)
	if err == nil || !strings.Contains(err.Error(), `"model-3.safetensors" is missing`) {
		t.Errorf("got %v", err)
	}
	m.files["model.safetensors.index.json"] = object{"weight_map": object{headName: "../model-1.safetensors"}}
	refused(t, m, "outside the folder")
}

func TestBadFamilies(t *testing.T) {
	for _, c := range []struct {
		modelType, key string
		value          any
		want           string
	}{
		{"mixtral", "num_local_experts", nil, "num_experts) is missing"},
		{"mixtral", "num_local_experts", 16_000_000, "calls for [16000000 64]"},
		{"mixtral", "num_local_experts", 2_000_000_000, "is 2000000000, but must be"},
		{"mixtral", "num_experts_per_tok", 6, "is 6, but there are 5"},
		{"qwen3_moe", "norm_topk_prob", false, "only with norm_topk_prob true"},
		{"qwen3_moe", "mlp_only_layers", []int{0}, "mlp_only_layers [0] is not"},
		{"gemma3_text", "query_pre_attn_scalar", 168, "168 is not supported"},
		{"gemma3_text", "sliding_window_pattern", 0, "sliding_window_pattern is missing"},
		{"gemma3_text", "layer_types", []string{"full_attention", "sliding_attention"}, "at regular steps"},
		{"gemma3_text", "use_bidirectional_attention", true, "use_bidirectional_attention true is not"},
		{"gemma3_text", "hidden_activation", "relu", `"relu" is not supported`},
		{"gemma3_text", "rope_parameters", object{"sliding_attention": object{"rope_type": "yarn"}}, "for sliding_attention"},
		{"llama", "rope_scaling", object{"type": "linear"}, "needs a factor"},
		{"llama", "rope_scaling", object{"type": "yarn", "factor": -2}, "needs a factor"},
		{"llama", "rope_scaling", object{"type": "yarn", "factor": 2, "beta_fast": 16}, "default beta_fast"},
		{"qwen3", "rope_scaling", llama3Scaling, `"llama3" is not supported for qwen3`},
	} {
		refused(t, family(c.modelType, object{c.key: c.value}), c.want)
	}
	m := family("mixtral", nil)
	delete(m.tensors, "model.layers.1.block_sparse_moe.experts.3.w2.weight")
	refused(t, m, `experts.3.w2.weight" is missing`)
}
