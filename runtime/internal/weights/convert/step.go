package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A step is a normalizer, a pre-tokenizer, a post-processor or a decoder, or a sequence of them.
type step struct {
	Type          string
	Normalizers   []step
	Pretokenizers []step
	Processors    []step
	Decoders      []step

	Pattern          struct{ Regex, String string }
	Behavior         string
	Invert           bool
	Content          string
	Prepend          string
	Replacement      string
	Split            *bool
	PrependScheme    string `json:"prepend_scheme"`
	AddPrefixSpace   *bool  `json:"add_prefix_space"`
	UseRegex         *bool  `json:"use_regex"`
	IndividualDigits bool   `json:"individual_digits"`

	Lowercase    *bool
	StripAccents *bool `json:"strip_accents"`
	CleanText    *bool `json:"clean_text"`
	SplitChinese *bool `json:"handle_chinese_chars"`

	CLS, SEP      [2]any // a spelling and an id
	Single        []struct{ SpecialToken *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`
}

func (s *step) flatten() []step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []step{*s}
	}
	var steps []step
	for _, inner := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors, s.Decoders) {
		steps = append(steps, inner.flatten()...)
	}
	return steps
}

func orTrue(b *bool) bool { return b == nil || *b }

// describe spells out the steps with every option that affects the ids, so that equal spellings tokenize alike.
func (s *step) describe() string {
	var parts []string
	for _, s := range s.flatten() {
		part := s.Type
		switch s.Type {
		case "ByteLevel":
			part += fmt.Sprintf("(add_prefix_space=%t, use_regex=%t)", orTrue(s.AddPrefixSpace), orTrue(s.UseRegex))
		case "Digits":
			part += fmt.Sprintf("(individual_digits=%t)", s.IndividualDigits)
		case "Split":
			pattern := cmp.Or(s.Pattern.Regex, regexp.QuoteMeta(s.Pattern.String))
			part += fmt.Sprintf("(%#q, %s, invert=%t)", pattern, s.Behavior, s.Invert)
		case "Prepend":
			part += fmt.Sprintf("(%q)", s.Prepend)
		case "Replace":
			part += fmt.Sprintf("(%q, %q)", s.Pattern.String, s.Content)
		case "Metaspace":
			scheme := cmp.Or(s.PrependScheme, "always")
			if !orTrue(s.AddPrefixSpace) {
				scheme = "never"
			}
			part += fmt.Sprintf("(%q, prepend_scheme=%s, split=%t)", s.Replacement, scheme, orTrue(s.Split))
		}
		parts = append(parts, part)
	}
	return cmp.Or(controls.ReplaceAllString(strings.Join(parts, " + "), "\ufffd"), "none")
}

// controls matches the characters that would break an error's line, or that a terminal would obey.
var controls = regexp.MustCompile(`\p{Cc}`)
