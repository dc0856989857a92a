package convert

import "github.com/crown/crown/runtime/internal/arch"

// An architecture is how one model_type is read and written.
type architecture struct {
	name        string   // in GGUF
	prefixes    []string // one is before every tensor but the head, unless the checkpoint was saved without a head
	defaults    config   // transformers' own, where a tensor's shape would not show that one is missing
	fixed       fixed    // with [fixedForAll]
	activations arch.Activations
	settle      func(*config) error // completes the configuration, and refuses what GGUF cannot say
	layout      func(*plan, *config)
}

var underModel = []string{"model."}

// fixedForAll is for every config.json. Of the fields that transformers reads, those that are neither fixed nor in a [config]
// matter only to training (dropout, initialization, losses), to speed and memory, to images, or to heads that we refuse.
var fixedForAll = fixed{
	"per_layer_config": `[{}]`, "pruned_heads": `[{}]`, "add_cross_attention": `[false]`, "is_encoder_decoder": `[false]`,
	"transformers_weights": `["model.safetensors", "model.safetensors.index.json"]`,
}

// architectures is keyed by config.json's model_type.
var architectures = map[string]architecture{
	"llama":     likeLlama("llama", config{}, nil),
	"mistral":   likeLlama("llama", config{Window: 4096}, nil),
	"mixtral":   likeLlama("llama", config{Theta: 1e6, Epsilon: 1e-5}, nil),
	"qwen2":     likeLlama("qwen2", config{Window: 4096, FullLayers: 28}, nil),
	"qwen3":     likeLlama("qwen3", config{Window: 4096, FullLayers: 28}, nil),
	"qwen3_moe": likeLlama("qwen3moe", config{Window: 4096}, fixed{"decoder_sparse_step": `[1]`, "mlp_only_layers": `[[]]`}),

	"gemma3_text": likeGemma(underModel...),
	"gemma3":      likeGemma("language_model.model.", "model.language_model."),
	"gpt2": {
		name: "gpt2", prefixes: []string{"transformer."}, defaults: config{Tied: true, Activation: "gelu_new"},
		fixed:       fixed{"scale_attn_weights": `[true]`, "scale_attn_by_inverse_layer_idx": `[false]`},
		activations: arch.Plain, settle: (*config).settleGPT2, layout: gpt2,
	},
	"bert": {
		name: "bert", prefixes: []string{"bert."}, defaults: config{Activation: "gelu"},
		fixed:       fixed{"position_embedding_type": `["absolute"]`, "is_decoder": `[false]`, "is_causal": `[false]`},
		activations: arch.Plain, settle: (*config).settleBERT, layout: bert,
	},
}

func likeLlama(name string, defaults config, f fixed) architecture {
	defaults.Activation = "silu"
	return architecture{
		name: name, prefixes: underModel, defaults: defaults, fixed: f, activations: arch.Gated, settle: (*config).settleLlama, layout: llama,
	}
}

func likeGemma(prefixes ...string) architecture {
	return architecture{
		name: "gemma3", prefixes: prefixes, defaults: gemmaDefaults,
		fixed:       fixed{"attn_logit_softcapping": `[null, 0]`, "attention_bias": `[false]`, "use_bidirectional_attention": `[false]`, "is_causal": `[true]`},
		activations: arch.Gated, settle: (*config).settleGemma, layout: gemma,
	}
}
