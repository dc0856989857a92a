package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
)

// tokenizerConfig is tokenizer_config.json, with the older files that it replaced.
type tokenizerConfig struct {
	BOS            spelling           `json:"bos_token"`
	EOS            spelling           `json:"eos_token"`
	Unknown        spelling           `json:"unk_token"`
	Pad            spelling           `json:"pad_token"`
	Mask           spelling           `json:"mask_token"`
	Extra          spellings          `json:"additional_special_tokens"`
	MoreExtra      spellings          `json:"extra_special_tokens"`
	AddBOS         *bool              `json:"add_bos_token"`
	AddEOS         *bool              `json:"add_eos_token"`
	AddPrefixSpace *bool              `json:"add_prefix_space"`
	Legacy         *bool              `json:"legacy"`
	SplitSpecial   bool               `json:"split_special_tokens"`
	Class          string             `json:"tokenizer_class"`
	Lowercase      *bool              `json:"do_lower_case"`
	StripAccents   *bool              `json:"strip_accents"`
	SplitChinese   *bool              `json:"tokenize_chinese_chars"`
	Decoder        map[int]addedToken `json:"added_tokens_decoder"`
	Templates      templates          `json:"chat_template"`
	added          []addedToken
}

// A spelling is a token's text, given bare or as an object's content. Null leaves it as it was.
type spelling string

func (s *spelling) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &struct{ Content *string }{(*string)(s)})
	}
	return json.Unmarshal(data, (*string)(s))
}

// spellings is a list of tokens, or an object that names each.
type spellings []spelling

func (s *spellings) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*[]spelling)(s))
	}
	var named map[string]spelling
	err := json.Unmarshal(data, &named)
	*s = slices.Sorted(maps.Values(named))
	return err
}

// specials returns the tokens that the settings name. Some may be empty.
func (t *tokenizerConfig) specials() spellings {
	return slices.Concat(spellings{t.BOS, t.EOS, t.Unknown, t.Pad, t.Mask}, t.Extra, t.MoreExtra)
}

// templates is one chat template, or a list of named ones.
type templates []namedTemplate

type namedTemplate struct{ Name, Template string }

func (t *templates) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*t = templates{{Name: "default"}}
		return json.Unmarshal(data, &(*t)[0].Template)
	}
	return json.Unmarshal(data, (*[]namedTemplate)(t))
}

func readTokenizerConfig(dir string) (*tokenizerConfig, error) {
	t := &tokenizerConfig{}
	for _, name := range []string{olderTemplateFile, specialTokensFile, tokenizerConfigFile} {
		if err := readJSON(dir, name, t); err != nil {
			return nil, err
		}
	}
	if t.SplitSpecial {
		return nil, fmt.Errorf("%s: split_special_tokens is not supported; unset it, as a user's text never yields a special token",
			filepath.Join(dir, tokenizerConfigFile))
	}
	// Where there is no added_tokens_decoder, transformers gives the older files the last word.
	var ids map[string]int
	if t.Decoder == nil {
		if err := cmp.Or(readJSON(dir, specialTokensFile, t), readJSON(dir, addedTokensFile, &ids)); err != nil {
			return nil, err
		}
	}
	for _, text := range slices.Sorted(maps.Keys(ids)) {
		special := slices.Contains(t.specials(), spelling(text))
		t.added = append(t.added, addedToken{ID: ids[text], Content: text, Special: special})
	}
	for id, token := range t.Decoder {
		token.ID = id
		t.added = append(t.added, token)
	}
	return t, nil
}

// addSpecials writes the ids of the tokens with a role. For each, the token that the post-processor adds comes first,
// then tokenizer_config.json, the tokenizer itself, config.json and generation_config.json.
func addSpecials(meta gguf.Metadata, dir string, c *arch.Config, t *tokenizerConfig, v *vocabulary) error {
	var generation struct {
		BOS arch.IDs `json:"bos_token_id"`
		EOS arch.IDs `json:"eos_token_id"`
	}
	if err := readJSON(dir, generationFile, &generation); err != nil {
		return err
	}
	assign := func(role string, text spelling, configured ...arch.IDs) (ids []int32) {
		var candidates arch.IDs
		if v.framed && (role == "bos" && v.addBOS || role == "eos" && v.addEOS) {
			if !v.has(v.roles[role]) {
				return nil
			}
			candidates = append(candidates, v.roles[role])
		}
		if text != "" {
			candidates = append(candidates, slices.Index(v.texts, string(text)))
		}
		if id, ok := v.roles[role]; ok && (len(candidates) == 0 || candidates[0] < 0) {
			candidates = append(candidates, id)
		}
		for _, id := range append(candidates, slices.Concat(configured...)...) {
			if v.has(id) && !slices.Contains(ids, int32(id)) {
				ids = append(ids, int32(id))
			}
		}
		if ids != nil {
			meta[tokenizerKey+role+"_token_id"] = uint32(ids[0])
		}
		return ids
	}
	assign("unknown", t.Unknown)
	assign("padding", t.Pad, c.Pad)
	assign("mask", t.Mask)
	starts := assign("bos", t.BOS, c.BOS, generation.BOS)
	ends := assign("eos", t.EOS, c.EOS, generation.EOS)

	// llama.cpp has three keys for tokens that end a reply. The list, which it ignores, has room for all.
	for i, role := range []string{"eot", "eom"} {
		if i+1 < len(ends) {
			meta[tokenizerKey+role+"_token_id"] = uint32(ends[i+1])
			meta[tokenizerKey+"eos_token_ids"] = ends
		}
	}

	if t.AddBOS != nil && !v.framed {
		v.addBOS = *t.AddBOS
	}
	if t.AddEOS != nil && !v.framed {
		v.addEOS = *t.AddEOS
	}
	if v.addBOS && starts == nil || v.addEOS && ends == nil {
		return fmt.Errorf("%s: the tokenizer adds a BOS or EOS token that is not in the vocabulary: set bos_token and eos_token in %s", dir, tokenizerConfigFile)
	}
	meta[tokenizerKey+"add_bos_token"] = v.addBOS
	meta[tokenizerKey+"add_eos_token"] = v.addEOS
	meta[tokenizerKey+"add_bos_to_chat"] = false // transformers adds nothing to what a chat template writes
	return nil
}

var notInKey = regexp.MustCompile(`[^A-Za-z0-9]`)

// toolTemplateFile holds the chat template for requests with tools, if that is not the default one.
const toolTemplateFile = "additional_chat_templates/tool_use.jinja"

// addTemplates writes the chat templates. A default one in its own file replaces all the configured ones.
func addTemplates(meta gguf.Metadata, dir string, t *tokenizerConfig) error {
	const key = "tokenizer.chat_template"
	plain, plainErr := readText(dir, templateFile)
	tools, toolsErr := readText(dir, toolTemplateFile)
	if err := cmp.Or(plainErr, toolsErr); err != nil {
		return err
	}
	all := slices.Clone(t.Templates)
	if plain != "" {
		all = templates{{"default", plain}}
	}
	if tools != "" {
		all = slices.DeleteFunc(all, func(t namedTemplate) bool { return t.Name == "tool_use" })
		all = append(all, namedTemplate{"tool_use", tools})
	}
	var names []string
	for _, template := range all {
		switch name := notInKey.ReplaceAllString(template.Name, "_"); {
		case name == "" || template.Template == "":
		case name == "default":
			meta[key] = template.Template
		default:
			names = append(names, name)
			meta[key+"."+name], meta[key+"s"] = template.Template, names
		}
	}
	return nil
}
