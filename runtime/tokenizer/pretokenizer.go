package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// A family is one way to cut text into the words that BPE merges within.
type family struct {
	names      []string // values of tokenizer.ggml.pre: the usual one, then its aliases
	sources    []string // patterns; each cuts the pieces that the one before leaves
	wholeWords bool     // a word that is a token skips the merges ("ignore_merges")
	addBOS     bool     // unless the file says otherwise
}

const (
	gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

	// Llama 3 and Qwen2 differ only in how many digits make a word.
	beforeDigits = contraction + `|` + lead + `\p{L}+|`
	afterDigits  = `| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces

	// Qwen3.5 keeps combining marks with their letters.
	qwen35Words = contraction + `|` + lead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + spaces

	// GPT-4o and tekken also start a word at a capital. These are the models' own patterns. llama.cpp's know the case
	// of ASCII letters only and part a mark from its letter, so its ids differ on such text.
	upper      = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower      = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	casedWord  = `(?:` + lead + upper + `*` + lower + `+|` + lead + upper + `+` + lower + `*)`
	afterCased = `| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + spaces

	contraction = `'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])`
	lead        = `[^\r\n\p{L}\p{N}]?`
	spaces      = `\s*[\r\n]+|\s+(?!\S)|\s+`
)

var families = []family{
	{
		names: []string{"gpt-2", "phi-2", "jina-es", "jina-de", "gigachat", "a.x-4.0", "mellum", "exaone4",
			"mpt", "olmo", "jais", "trillion", "granite-docling"},
		sources: []string{gpt2Words},
	},
	{
		names:      []string{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2"},
		sources:    []string{beforeDigits + `\p{N}{1,3}` + afterDigits},
		wholeWords: true,
		addBOS:     true,
	},
	{
		names:   []string{"qwen2", "deepseek-r1-qwen", "kormo", "megrez", "stablelm2", "hunyuan", "solar-open"},
		sources: []string{beforeDigits + `\p{N}` + afterDigits},
	},
	{
		names:   []string{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
		sources: []string{`\p{N}`, gpt2Words},
	},
	{
		names:   []string{"dbrx", "smaug-bpe"}, // and Phi-4
		sources: []string{beforeDigits + `\p{N}{1,3}` + afterDigits},
	},
	{
		names:   []string{"qwen35"},
		sources: []string{qwen35Words},
	},
	{
		names:      []string{"gpt-4o", "llama4"}, // and gpt-oss and Phi-4-mini; "ſ" is an "s" when case is ignored
		sources:    []string{casedWord + `(?:` + contraction + `|'ſ)?|\p{N}{1,3}` + afterCased},
		wholeWords: true,
	},
	{
		names:      []string{"tekken"},
		sources:    []string{casedWord + `|\p{N}` + afterCased},
		wholeWords: true,
		addBOS:     true,
	},
}

type pretokenizer struct {
	family
	patterns []*regexp2.Regexp
}

func newPretokenizer(name string) (*pretokenizer, error) {
	var supported []string
	for _, f := range families {
		if slices.Contains(f.names, name) {
			p := &pretokenizer{family: f}
			for _, source := range f.sources {
				p.patterns = append(p.patterns, regexp2.MustCompile(source, regexp2.OptionMaxBacktrackingStackSize(-1)))
			}
			return p, nil
		}
		supported = append(supported, f.names...)
	}
	list := strings.Join(supported, ", ")
	if name == "" {
		return nil, fmt.Errorf("the file names no pre-tokenizer (tokenizer.ggml.pre); convert the model again; supported: %s", list)
	}
	return nil, fmt.Errorf("pre-tokenizer %q is not supported; supported: %s", name, list)
}

// split calls word with each piece of text, in order: the patterns' matches and whatever lies between them.
// A byte that is not UTF-8 matches as a symbol would.
func split(patterns []*regexp2.Regexp, text string, word func(string)) {
	if text == "" {
		return
	}
	if len(patterns) == 0 {
		word(text)
		return
	}
	// Matching fails only at a time or stack limit, and these patterns have neither.
	matches, _ := patterns[0].FindAllStringIndex(text, -1)
	done := 0
	for _, m := range matches {
		split(patterns[1:], text[done:m[0]], word)
		split(patterns[1:], text[m[0]:m[1]], word)
		done = m[1]
	}
	split(patterns[1:], text[done:], word)
}
