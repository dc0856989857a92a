package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/tokenizer"
)

// An addedToken is matched in the text as a whole, before any splitting.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	Lstrip     bool   `json:"lstrip"`
	Rstrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	SingleWord bool   `json:"single_word"`
}

// add places added tokens, and leaves out any that the model has no row for, as some folders list a pad token.
// A spelling like <|name|> is a control token even when unmarked, so that it cannot be forged from a user's text.
func (v *vocabulary) add(tokens []addedToken) {
	for _, t := range tokens {
		if !v.has(t.ID) || t.Content == "" {
			continue
		}
		v.added[t.ID] = t
		fenced := func(open, end string) bool {
			return strings.HasPrefix(t.Content, open) && strings.HasSuffix(t.Content, end)
		}
		known, same := v.types[t.ID], v.texts[t.ID] == t.Content
		switch spaced := v.model == sentencePieceKind && strings.Contains(t.Content, spaceMark); {
		case same && (known == typeUnknown || known == typeControl || known == typeByte):
		case t.Special || fenced("<|", "|>") || fenced("<｜", "｜>") || fenced("<unused", ">"):
			v.texts[t.ID], v.types[t.ID] = t.Content, typeControl
		case spaced && same && known == typeNormal && !t.Normalized: // only merges can make it of spaces
		case spaced: // GGUF matches it against raw text, where a space is a space
			v.texts[t.ID], v.types[t.ID] = strings.ReplaceAll(t.Content, spaceMark, " "), typeUserDefined
		default:
			v.texts[t.ID], v.types[t.ID] = t.Content, typeUserDefined
		}
	}
}

// addListed adds the tokens that the folder's files list. Where they disagree, tokenizer.json has the last word on a
// token's spelling, and tokenizer_config.json on how it is matched. file may be nil.
func (v *vocabulary) addListed(file *tokenizerJSON, t *tokenizerConfig) {
	v.add(t.added)
	if file != nil {
		v.add(file.Added)
	}
	for id, token := range t.Decoder {
		if v.has(id) && v.added[id].Content == token.Content {
			token.ID = id
			v.added[id] = token
		}
	}
	// transformers also keeps whole any token that is named as special. Some folders pad with "!", which stays text.
	for _, text := range t.specials() {
		id := slices.Index(v.texts, string(text))
		if _, listed := v.added[id]; id >= 0 && !listed && v.types[id] == typeNormal {
			v.add([]addedToken{{ID: id, Content: string(text), Special: text == t.BOS || text == t.EOS}})
		}
	}
}

// addMatching writes how the added tokens are matched. llama.cpp has no keys for that, and passes over these.
func (v *vocabulary) addMatching(meta gguf.Metadata) error {
	lists := map[string][]int32{"rstrip": {}} // an empty list says that the vocabulary need not be recognized
	for _, id := range slices.Sorted(maps.Keys(v.added)) {
		t := v.added[id]
		if t.SingleWord {
			return fmt.Errorf("the added token %q has single_word set, which is not supported; unset it if the model works without", t.Content)
		}
		normalized := t.Normalized && v.types[id] == typeUserDefined
		for name, set := range map[string]bool{"lstrip": t.Lstrip, "rstrip": t.Rstrip, "normalized": normalized} {
			if set {
				lists[name] = append(lists[name], int32(id))
			}
		}
	}
	for name, ids := range lists {
		meta[tokenizerKey+name+"_token_ids"] = ids
	}
	return nil
}

// checkNesting refuses a user-defined token that could never be found, because control tokens are found first.
func (v *vocabulary) checkNesting(tok *tokenizer.Tokenizer) error {
	for _, id := range slices.Sorted(maps.Keys(v.added)) {
		t := v.added[id]
		if inner, _, _ := tok.NextControl(t.Content); inner >= 0 && tok.Spelling(inner) != t.Content && v.types[id] == typeUserDefined && !t.Normalized {
			return fmt.Errorf("the added token %q holds the special token %q, which is not supported; mark it as special too", t.Content, tok.Spelling(inner))
		}
	}
	return nil
}
