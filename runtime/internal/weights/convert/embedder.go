package convert

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/tokenizer"
)

// The settings of sentence-transformers' Transformer module that Crown does not follow: its own, and those that it hands
// to the tokenizer. The lengths for queries and for documents matter only to a caller who says which a text is.
var (
	fixedTransformer = arch.Fixed{
		"transformer_task": `["feature-extraction"]`, "module_output_name": `["token_embeddings"]`,
		"modality_config":   `[{"text": {"method": "forward", "method_output_name": "last_hidden_state"}}]`,
		"processing_kwargs": `[{}]`, "query_expansion": `[]`, "tokenizer_name_or_path": `[]`,
		"config_args": `[{}]`, "config_kwargs": `[{}]`,
	}
	fixedTokenizerArguments = arch.Fixed{
		"add_bos_token": `[]`, "add_eos_token": `[]`, "add_prefix_space": `[]`, "do_lower_case": `[]`, "strip_accents": `[]`,
	}
)

// addEmbedder writes what sentence-transformers does around the forward pass. The tokenizer's keys are there already.
func (p *plan) addEmbedder(dir string) error {
	m, err := readModules(dir)
	if err != nil {
		return err
	}
	if p.OwnCode["AutoModel"] != nil && p.Causal == nil { // such code is most often there to let tokens see later ones
		return fmt.Errorf("%s: auto_map names the model's own code, which Crown cannot run: if that only changes the attention mask, "+
			"state is_causal there", filepath.Join(dir, configFile))
	}
	if m.pooling == "" {
		return p.addPlainPooling(dir)
	}
	promptIsPooled, err := p.addPooling(dir, m.pooling)
	if err != nil {
		return err
	}
	if err := p.addTransformerModule(dir); err != nil {
		return err
	}
	return p.addEncoding(dir, m.normalize, promptIsPooled)
}

// addPlainPooling is for BERT without modules. A checkpoint that still has its pretraining head was trained for no pooling, and
// gets the mean, as in sentence-transformers. Any other may be an embedder that has lost its modules.
func (p *plan) addPlainPooling(dir string) error {
	if !slices.Contains(p.Classes, "BertForMaskedLM") && !slices.Contains(p.Classes, "BertForPreTraining") {
		return fmt.Errorf("%s: has no %s, which says how tokens are pooled: download it and the folders that it names, "+
			"or save the model with sentence-transformers", dir, modulesFile)
	}
	p.Set("pooling_type", int(arch.Mean))
	return nil
}

// addTransformerModule writes the limit on a text's length, and whether a text is lowered first.
func (p *plan) addTransformerModule(dir string) error {
	type tokenizerSettings struct {
		Limit float64 `json:"model_max_length"` // which is 1e30 for none
	}
	var own tokenizerSettings
	var module struct {
		Limit     float64           `json:"max_seq_length"`
		Lowercase bool              `json:"do_lower_case"`
		Older     tokenizerSettings `json:"tokenizer_args"`
		Newer     tokenizerSettings `json:"processor_kwargs"`
	}
	var arguments struct {
		Older arch.Fields `json:"tokenizer_args"`
		Newer arch.Fields `json:"processor_kwargs"`
	}
	var fields arch.Fields
	if err := cmp.Or(readJSON(dir, tokenizerConfigFile, &own), readJSON(dir, transformerFile, &module, &arguments, &fields)); err != nil {
		return err
	}
	path := filepath.Join(dir, transformerFile)
	err := cmp.Or(fixedTransformer.Check(fields), fixedTokenizerArguments.Check(arguments.Older), fixedTokenizerArguments.Check(arguments.Newer))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if limit := cmp.Or(module.Newer.Limit, module.Older.Limit, module.Limit, own.Limit); limit >= 1 && limit < float64(p.Context) {
		p.Meta[arch.LimitKey] = uint32(limit)
	}
	if module.Lowercase {
		if p.Meta[tokenizerKey+"model"] != "bert" {
			return fmt.Errorf("%s: do_lower_case is supported only with a WordPiece tokenizer", path)
		}
		p.Meta[tokenizerKey+"normalizer.lowercase"] = true
	}
	return nil
}

// addEncoding writes the defaults of sentence-transformers' encode.
func (p *plan) addEncoding(dir string, normalized, promptIsPooled bool) error {
	var fields arch.Fields
	var s struct {
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Similarity string            `json:"similarity_fn_name"`
		Dimensions uint32            `json:"truncate_dim"`
	}
	if err := readJSON(dir, encodingFile, &fields, &s); err != nil {
		return err
	}
	path := filepath.Join(dir, encodingFile)
	if err := (arch.Fixed{"model_type": `["SentenceTransformer"]`}).Check(fields); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if s.Dimensions > 0 {
		p.Meta[arch.DimensionsKey] = s.Dimensions
	}
	if !normalized && cmp.Or(s.Similarity, "cosine") != "cosine" { // a cosine is the same at any length
		p.Meta[arch.NormalizeKey] = false
	}
	prompt, known := s.Prompts[s.Default]
	switch {
	case !known && !slices.Contains([]string{"", "query", "document"}, s.Default): // those two are empty unless given
		return fmt.Errorf("%s: default_prompt_name %.40q is not among the prompts", path, s.Default)
	case prompt == "":
		return nil
	case !promptIsPooled:
		return fmt.Errorf("%s: a default prompt is not supported with the pooling's include_prompt false", path)
	}
	vocabulary, err := tokenizer.New(p.Meta)
	if err != nil {
		return err
	}
	// The prompt is encoded together with a user's text, in which a control token's spelling must stay text.
	if !slices.Equal(vocabulary.Encode(prompt, tokenizer.Options{}), vocabulary.Encode(prompt, tokenizer.Options{Special: true})) {
		return fmt.Errorf("%s: the default prompt %.40q has a control token, which is not supported", path, prompt)
	}
	p.Meta[arch.PromptKey] = prompt
	return nil
}
