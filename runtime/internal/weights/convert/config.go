package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// config is config.json. After readConfig, the first group of fields holds for every architecture.
type config struct {
	ModelType string     `json:"model_type"`
	arch      string     // GGUF's name for it
	Vocab     int        `json:"vocab_size"`
	Layers    int        `json:"num_hidden_layers"`
	Width     int        `json:"hidden_size"`
	Hidden    int        `json:"intermediate_size"`
	Heads     int        `json:"num_attention_heads"`
	KVHeads   int        `json:"num_key_value_heads"`
	HeadDim   int        `json:"head_dim"`
	Context   int        `json:"max_position_embeddings"`
	Epsilon   float64    `json:"rms_norm_eps"`
	Tied      bool       `json:"tie_word_embeddings"`
	BOS       idList     `json:"bos_token_id"`
	EOS       idList     `json:"eos_token_id"`
	Pad       idList     `json:"pad_token_id"`
	Causal    *bool      `json:"is_causal"`
	Classes   []string   `json:"architectures"`
	OwnCode   jsonObject `json:"auto_map"`

	Activation      string   `json:"hidden_act"`
	AttentionBias   bool     `json:"attention_bias"`
	MLPBias         bool     `json:"mlp_bias"`
	Window          nullable `json:"sliding_window"`
	UseWindow       bool     `json:"use_sliding_window"`
	FullLayers      int      `json:"max_window_layers"` // the first ones, which have no window
	OriginalContext float64  `json:"original_max_position_embeddings"`
	Theta           float64  `json:"rope_theta"`
	RotaryShare     float64  `json:"partial_rotary_factor"`
	Rope            rope     `json:"rope_scaling"`
	NewerRope       *rope    `json:"rope_parameters"`
	Quantization    *struct {
		Method string `json:"quant_method"`
	} `json:"quantization_config"`

	Experts      int  `json:"num_local_experts"`
	QwenExperts  int  `json:"num_experts"`
	ExpertsUsed  int  `json:"num_experts_per_tok"`
	ExpertHidden int  `json:"moe_intermediate_size"`
	NormalizeTop bool `json:"norm_topk_prob"`

	GemmaActivation string   `json:"hidden_activation"`
	LocalTheta      float64  `json:"rope_local_base_freq"`
	Period          int      `json:"sliding_window_pattern"`
	LayerTypes      []string `json:"layer_types"`
	QueryScalar     float64  `json:"query_pre_attn_scalar"`
	LogitCap        float64  `json:"final_logit_softcapping"`

	BERTEpsilon float64 `json:"layer_norm_eps"`
	TokenTypes  int     `json:"type_vocab_size"`

	NLayer         int     `json:"n_layer"`
	NEmbd          int     `json:"n_embd"`
	NInner         int     `json:"n_inner"`
	NHead          int     `json:"n_head"`
	NPositions     int     `json:"n_positions"`
	LayerNormEps   float64 `json:"layer_norm_epsilon"`
	GPT2Activation string  `json:"activation_function"`
}

// nullable is an integer for which null means 0, and not its default.
type nullable int

func (n *nullable) UnmarshalJSON(data []byte) error {
	*n = 0
	return json.Unmarshal(data, (*int)(n))
}

// idList is a token id, a list of them, or null.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int)(l))
}

// classifier matches the names of transformers' classes whose head gives scores.
var classifier = regexp.MustCompile(`For(SequenceClassification|TokenClassification|QuestionAnswering|MultipleChoice)$`)

// CheckConfig refuses a model whose config.json, the only file of dir that it reads, shows that it cannot be converted.
func CheckConfig(dir string) error {
	_, err := readConfig(dir)
	return err
}

func readConfig(dir string) (*config, error) {
	if !exists(dir, configFile) {
		return nil, fmt.Errorf("%s: has no %s: pass a Hugging Face model folder or a GGUF file", dir, configFile)
	}
	// The type comes first, because another architecture may give these keys other meanings.
	var kind struct {
		ModelType string `json:"model_type"`
	}
	if err := readJSON(dir, configFile, &kind); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, configFile)
	a, ok := architectures[kind.ModelType]
	if !ok {
		return nil, fmt.Errorf("%s: the architecture (model_type) %q is not supported; the supported ones are %s",
			path, kind.ModelType, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	c, fields := new(a.defaults), jsonObject{}
	if err := readJSON(dir, configFile, c, &fields); err != nil {
		return nil, err
	}
	// A model that also takes images nests its language model's settings, but may list more ends outside them.
	if kind.ModelType == "gemma3" {
		ends := slices.Clone(c.EOS)
		if err := readJSON(dir, configFile, &struct {
			Text *config `json:"text_config"`
		}{c}, &struct {
			Text *jsonObject `json:"text_config"`
		}{&fields}); err != nil {
			return nil, err
		}
		c.EOS = append(ends, c.EOS...)
	}
	c.ModelType, c.arch = kind.ModelType, a.name
	if i := slices.IndexFunc(c.Classes, classifier.MatchString); i >= 0 {
		return nil, fmt.Errorf("%s: %.60q is a reranker or a classifier, and those are not supported", path, c.Classes[i])
	}
	if c.Quantization != nil {
		return nil, fmt.Errorf("%s: the weights are already quantized (%q): use the unquantized model or a GGUF file", path, c.Quantization.Method)
	}
	if err := cmp.Or(fixedForAll.check(fields), a.fixed.check(fields), c.settleActivation(a), a.settle(c)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// settleActivation leaves the activation's name in c.Activation, whichever field the architecture has for it.
func (c *config) settleActivation(a architecture) error {
	field := "hidden_act"
	switch c.arch {
	case "gpt2":
		field, c.Activation = "activation_function", cmp.Or(c.GPT2Activation, a.defaults.Activation)
	case "gemma3":
		field, c.Activation = "hidden_activation", cmp.Or(c.GemmaActivation, a.defaults.Activation)
	}
	if a.activations[c.Activation] == nil {
		return fmt.Errorf("%s %.40q is not supported; these are: %v", field, c.Activation, a.activations)
	}
	return nil
}

func (c *config) checkSizes() error {
	return checkSizes(map[string]int{
		"vocab_size": c.Vocab, "num_hidden_layers": c.Layers, "hidden_size": c.Width, "intermediate_size": c.Hidden,
		"num_attention_heads": c.Heads, "max_position_embeddings": c.Context,
	})
}

func checkSizes(sizes map[string]int) error {
	for _, key := range slices.Sorted(maps.Keys(sizes)) {
		if n := sizes[key]; n == 0 {
			return fmt.Errorf("%s is missing or 0", key)
		} else if n < 0 || n > math.MaxInt32 {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", key, n, math.MaxInt32)
		}
	}
	return nil
}
