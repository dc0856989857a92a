package convert

// An architecture is how one model_type is read and written.
type architecture struct {
	name     string   // in GGUF
	prefixes []string // one is before every tensor but the head, unless the checkpoint was saved without a head
	defaults config
	settle   func(*config) error // completes the configuration, and refuses what GGUF cannot say
	layout   func(*plan, *config)
}

var underModel = []string{"model."}

// architectures is keyed by config.json's model_type.
var architectures = map[string]architecture{
	"llama":       {"llama", underModel, config{}, (*config).settleLlama, llama},
	"mistral":     {"llama", underModel, config{}, (*config).settleLlama, llama},
	"mixtral":     {"llama", underModel, config{Theta: 1e6, Epsilon: 1e-5}, (*config).settleExperts, llama},
	"qwen2":       {"qwen2", underModel, config{}, (*config).settleLlama, llama},
	"qwen3":       {"qwen3", underModel, config{}, (*config).settleLlama, llama},
	"qwen3_moe":   {"qwen3moe", underModel, config{}, (*config).settleExperts, llama},
	"gemma3_text": {"gemma3", underModel, gemmaDefaults, (*config).settleGemma, gemma},
	"gemma3":      {"gemma3", []string{"language_model.model.", "model.language_model."}, gemmaDefaults, (*config).settleGemma, gemma},
	"gpt2":        {"gpt2", []string{"transformer."}, config{Tied: true}, (*config).settleGPT2, gpt2},
	"bert":        {"bert", []string{"bert."}, config{}, (*config).settleBERT, bert},
}
