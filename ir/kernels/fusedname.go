package kernels

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/ir/quant"
)

// A fused kernel's name is its stages' names in a row. Its format has a word for each stage, followed by the format of the stage's
// kernel if that has one. The word is the stage's sizes, unless they are the last one's, and a letter for each variable. So
// AddRMSNormQuantize/2048ab_2048x2048bcr_rd_b256g32z0s adds a to b, normalizes b with the gain c into the scratch r, and
// quantizes that into d.

const (
	letters     = "abcdefgh" + "rstuvw" // for buffers, and for scratch
	longestName = 160                   // which leaves a file's name room for a schedule
)

// String is the variable's letter.
func (v Var) String() string { return letters[v : v+1] }

func (s Stage) sizes() string {
	return strings.TrimSuffix(strings.TrimSuffix(fmt.Sprintf("%dx%dx%d", s.Width, s.Dim, s.Turned), "x0"), "x0")
}

func spell(stages []Stage) (name, format string) {
	var words []string
	for i, s := range stages {
		word := s.sizes()
		if i > 0 && word == stages[i-1].sizes() {
			word = ""
		}
		for _, v := range s.Vars {
			word += v.String()
		}
		name, words = name+s.Kernel.Name, append(words, strings.TrimSuffix(word+"_"+s.Kernel.Format, "_"))
	}
	return name, strings.Join(words, "_")
}

var stageWord = regexp.MustCompile(`^(?:(\d{1,6})(?:x(\d{1,6}))?(?:x(\d{1,6}))?)?([` + letters + `]+)$`)

// ParseFused returns the fused kernel of a name, in any case, and a format, or nil. Its stages may quantize for the given formats.
func ParseFused(name, format string, formats []quant.Format) *Kernel {
	stages, own := parseStages(format)
	if len(stages) < 2 || len(stages) > MaxStages {
		return nil
	}
	known := slices.DeleteFunc(append(All(formats), Copy), func(k *Kernel) bool { return !k.Fusible() || slices.Contains(Composed(), k) })
	slices.SortStableFunc(known, func(a, b *Kernel) int { return len(b.Name) - len(a.Name) }) // GateRows before Gate
	rest := strings.ToLower(name)
	for i := range stages {
		at := slices.IndexFunc(known, func(k *Kernel) bool { return k.Format == own[i] && strings.HasPrefix(rest, strings.ToLower(k.Name)) })
		if at < 0 {
			return nil
		}
		stages[i].Kernel, rest = known[at], rest[len(known[at].Name):]
	}
	if k := Fuse(stages); k != nil && rest == "" && k.Format == format {
		return k
	}
	return nil
}

// parseStages returns the stages without their kernels, and those kernels' formats.
func parseStages(format string) (stages []Stage, formats []string) {
	var s Stage
	for word := range strings.SplitSeq(format, "_") {
		m, last := stageWord.FindStringSubmatch(word), len(stages)-1
		switch {
		case m == nil && last < 0:
			return nil, nil
		case m == nil:
			formats[last] = strings.TrimPrefix(formats[last]+"_"+word, "_")
			continue
		case m[1] != "":
			number := func(i int) int { n, _ := strconv.Atoi(m[i]); return n }
			s.Width, s.Dim, s.Turned = number(1), number(2), number(3)
		}
		s.Vars = nil
		for _, letter := range m[4] {
			s.Vars = append(s.Vars, Var(strings.IndexRune(letters, letter)))
		}
		stages, formats = append(stages, s), append(formats, "")
	}
	return stages, formats
}
