package convert

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/crown/crown/runtime/gguf"
)

// isWordPiece also knows the early files, which name no type.
func (f *tokenizerJSON) isWordPiece() bool {
	return f.Model.Type == "WordPiece" || f.Model.Type == "" && f.Model.LongestWord != 0
}

// wordPiece reads BERT's tokenizer. GGUF marks the pieces that start a word, where BERT marks the others.
func (f *tokenizerJSON) wordPiece(meta gguf.Metadata, v *vocabulary, t *tokenizerConfig) error {
	m, n := &f.Model, f.Normalizer.flatten()
	if f.Normalizer.describe() != "BertNormalizer" || f.Pre.describe() != "BertPreTokenizer" {
		return fmt.Errorf("the normalizer %s with the pre-tokenizer %s is not supported; WordPiece needs BertNormalizer and BertPreTokenizer",
			f.Normalizer.describe(), f.Pre.describe())
	}
	// BertTokenizer's settings overrule the file's. The generic classes do not read them.
	if t.Class != "PreTrainedTokenizerFast" && t.Class != "TokenizersBackend" {
		n[0].Lowercase = cmp.Or(t.Lowercase, n[0].Lowercase)
		n[0].StripAccents = cmp.Or(t.StripAccents, n[0].StripAccents)
		n[0].SplitChinese = cmp.Or(t.SplitChinese, n[0].SplitChinese)
	}
	if !orTrue(n[0].CleanText) || !orTrue(n[0].SplitChinese) || m.Prefix != "##" || m.LongestWord != 100 {
		return fmt.Errorf("WordPiece is supported only with BERT's clean_text (true), handle_chinese_chars (true), " +
			"continuing_subword_prefix (##) and max_input_chars_per_word (100)")
	}
	ids, err := f.fill(v)
	if err != nil {
		return err
	}
	for text, id := range ids {
		if rest, inner := strings.CutPrefix(text, m.Prefix); inner && rest != "" {
			v.texts[id] = rest
		} else {
			v.texts[id] = spaceMark + text
		}
	}
	unknown, ok := ids[m.Unknown]
	if !ok {
		return fmt.Errorf("the vocab lacks its unk_token %q", m.Unknown)
	}
	v.roles["unknown"] = unknown
	lowercase := orTrue(n[0].Lowercase)
	v.model = wordPieceKind
	meta[tokenizerKey+"pre"] = "default"
	meta[tokenizerKey+"normalizer.lowercase"] = lowercase
	meta[tokenizerKey+"normalizer.strip_accents"] = lowercase && n[0].StripAccents == nil || n[0].StripAccents != nil && *n[0].StripAccents
	return nil
}

// addSeparator writes [CLS] and [SEP], which are what the post-processor puts around a text, whatever else has a role.
func addSeparator(meta gguf.Metadata, v *vocabulary) error {
	first, hasFirst := v.roles["bos"]
	last, hasLast := v.roles["eos"]
	if !hasFirst || !hasLast || !v.has(first) || !v.has(last) {
		return fmt.Errorf("the post-processor must put one token of the vocab before a text and one after, as WordPiece always has them")
	}
	meta[tokenizerKey+"bos_token_id"] = uint32(first)
	meta[tokenizerKey+"seperator_token_id"] = uint32(last) // GGUF's spelling
	return nil
}
