package convert

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/tokenizer"
)

// GGUF's token types, which are also SentencePiece's.
const (
	typeNormal int32 = 1 + iota
	typeUnknown
	typeControl
	typeUserDefined
	typeUnused
	typeByte
)

const tokenizerKey = "tokenizer.ggml."

// A vocabulary has one token for each row of the embedding. Rows that the tokenizer never uses get filler.
type vocabulary struct {
	texts  []string
	types  []int32
	scores []float32 // written only for SentencePiece

	// What the tokenizer itself says, before tokenizer_config.json has its turn.
	roles          map[string]int // "bos", "eos", "unknown"
	addBOS, addEOS bool
}

func newVocabulary(size int) *vocabulary {
	v := &vocabulary{texts: make([]string, size), types: make([]int32, size), scores: make([]float32, size), roles: map[string]int{}}
	for id := range size {
		v.texts[id], v.types[id] = fmt.Sprintf("[PAD%d]", id), typeUnused
	}
	return v
}

func (v *vocabulary) has(id int) bool { return id >= 0 && id < len(v.texts) }

func (v *vocabulary) set(id int, text string, kind int32) error {
	if !v.has(id) {
		return fmt.Errorf("the token %q has id %d, but the model's vocab_size is %d: the files are not from the same model", text, id, len(v.texts))
	}
	v.texts[id], v.types[id] = text, kind
	return nil
}

// An addedToken is matched in the text as a whole, before any splitting.
type addedToken struct {
	ID      int    `json:"id"`
	Content string `json:"content"`
	Special bool   `json:"special"`
}

// add places added tokens, and leaves out any that the model has no row for, as some folders list a pad token.
// A spelling like <|name|> is a control token even when unmarked, so that it cannot be forged from a user's text.
func (v *vocabulary) add(tokens []addedToken) {
	for _, t := range tokens {
		if !v.has(t.ID) || t.Content == "" {
			continue
		}
		fenced := func(open, end string) bool {
			return strings.HasPrefix(t.Content, open) && strings.HasSuffix(t.Content, end)
		}
		switch known := v.types[t.ID]; {
		case v.texts[t.ID] == t.Content && (known == typeUnknown || known == typeControl || known == typeByte):
		case t.Special || fenced("<|", "|>") || fenced("<｜", "｜>") || fenced("<unused", ">"):
			v.texts[t.ID], v.types[t.ID] = t.Content, typeControl
		default: // matched against raw text, where a space is a space
			v.texts[t.ID], v.types[t.ID] = strings.ReplaceAll(t.Content, spaceMark, " "), typeUserDefined
		}
	}
}

// addTokenizer writes the tokenizer.* keys. For a SentencePiece vocabulary, tokenizer.model is preferred to
// tokenizer.json, as it has the true scores.
func addTokenizer(meta gguf.Metadata, dir string, c *config) error {
	var file *tokenizerJSON
	if err := readJSON(dir, tokenizerFile, &file); err != nil {
		return err
	}
	settings, err := readTokenizerConfig(dir)
	if err != nil {
		return err
	}
	v := newVocabulary(c.Vocab)
	source := tokenizerFile
	switch {
	case file != nil && file.isWordPiece():
		err = file.wordPiece(meta, v)
	case file != nil && !file.Model.ByteFallback:
		err = file.byteLevel(meta, v)
	case exists(dir, sentencePieceFile):
		source = sentencePieceFile
		err = readSentencePiece(meta, v, filepath.Join(dir, source))
	case file != nil:
		err = file.sentencePiece(meta, v)
	default:
		return fmt.Errorf("%s: has no %s or %s: download the model's tokenizer into it", dir, tokenizerFile, sentencePieceFile)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(dir, source), err)
	}
	v.add(settings.added)
	if file != nil {
		v.add(file.Added)
		if err := file.framing(v); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, tokenizerFile), err)
		}
	}
	meta[tokenizerKey+"tokens"] = v.texts
	meta[tokenizerKey+"token_type"] = v.types
	if meta[tokenizerKey+"model"] == "llama" {
		meta[tokenizerKey+"pre"] = "default"
		meta[tokenizerKey+"scores"] = v.scores
		if settings.AddPrefixSpace != nil {
			meta[tokenizerKey+"add_space_prefix"] = *settings.AddPrefixSpace
		}
	}
	if err := addSpecials(meta, dir, c, settings, v); err != nil {
		return err
	}
	if meta[tokenizerKey+"model"] == "bert" {
		if err := addSeparator(meta, v); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, tokenizerFile), err)
		}
	}
	if _, err := tokenizer.New(meta); err != nil { // or else the fault would show only after the whole conversion
		return fmt.Errorf("%s: %w", filepath.Join(dir, source), err)
	}
	return addTemplates(meta, dir, settings)
}
