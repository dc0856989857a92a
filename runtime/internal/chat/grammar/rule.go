package grammar

import (
	"errors"
	"fmt"
	"regexp"
)

// A Rule is a set of texts. It never changes, so any number of rules and grammars may share it. A mistake in making
// one is reported by [Compile].
//
// A matcher keeps a reading for each place where a part may have begun, so a rule that can divide a text in ever more
// ways, such as a repeat of a repeat, gets slower as the text grows. No schema makes such a rule.
type Rule struct {
	node *node
	err  error
}

type kind uint8

const (
	terminal kind = iota
	sequence
	choice
	repeat
)

type node struct {
	kind        kind
	empty       bool // it matches ""
	parts       []*node
	least, most int32   // of a repeat
	lexeme      *lexeme // of a terminal
	place       string  // in the schema, of the choice that stands for a value
}

func terminalOf(l *lexeme) *node { return &node{kind: terminal, lexeme: l, empty: l.final[start]} }

func sequenceOf(parts ...*node) *node {
	n := &node{kind: sequence, parts: parts, empty: true}
	for _, part := range parts {
		n.empty = n.empty && part.empty
	}
	return n
}

func choiceOf(parts ...*node) *node {
	n := &node{kind: choice, parts: parts}
	for _, part := range parts {
		n.empty = n.empty || part.empty
	}
	return n
}

func repeatOf(part *node, least, most int) *node {
	if part.empty { // empty rounds make up any count, so the parser need not make them
		least = 0
	}
	return &node{kind: repeat, parts: []*node{part}, least: int32(least), most: int32(most), empty: least == 0}
}

// wordsOf matches any one of the words.
func wordsOf(b *budget, words ...string) *node {
	m := machine{{}}
	for _, word := range words {
		insert(&m, b, []byte(word))
	}
	return terminalOf(&lexeme{automaton: m.table(b)})
}

// Literal matches text, which must be valid UTF-8 but for its marks.
func Literal(text string) Rule {
	return textRule(text, func(b *budget) *node { return wordsOf(b, text) })
}

// Until matches any text up to and including the first end, which is either text or one mark.
func Until(end string) Rule {
	return textRule(end, func(b *budget) *node {
		if len(end) == 1 && IsMark(end[0]) {
			return terminalOf(&lexeme{automaton: fenced(b, anyText, 0, end[0])})
		}
		m := determinize(b, program(b, regexp.QuoteMeta(end)))
		for i := range m {
			if m[i].final { // nothing follows the first match
				m[i].edges = nil
			}
		}
		return terminalOf(&lexeme{automaton: encode(b, m, bare)})
	})
}

// Text matches any text. A mask within it takes a walk of the whole vocabulary.
func Text() Rule {
	return textRule("", func(b *budget) *node {
		return terminalOf(&lexeme{automaton: encode(b, anyText, bare).source.table(b)})
	})
}

func textRule(text string, build func(*budget) *node) (r Rule) {
	if !validMarked(text) {
		return Rule{err: fmt.Errorf("%s is not valid UTF-8", quote(text))}
	}
	defer catch(&r.err)
	return Rule{node: build(&budget{place: text})}
}

// Sequence matches each rule in turn.
func Sequence(rules ...Rule) Rule { return combine(sequenceOf, rules) }

// Choice matches any one of the rules.
func Choice(rules ...Rule) Rule {
	if len(rules) == 0 {
		return Rule{err: errors.New("a choice has nothing to choose from")}
	}
	return combine(choiceOf, rules)
}

// Repeat matches r from least to most times. A negative most is no bound.
func Repeat(r Rule, least, most int) Rule {
	if most < 0 || most > unbounded {
		most = unbounded
	}
	if least < 0 || least > most {
		return Rule{err: fmt.Errorf("nothing repeats at least %d times and at most %d", least, most)}
	}
	return combine(func(parts ...*node) *node { return repeatOf(parts[0], least, most) }, []Rule{r})
}

func combine(join func(...*node) *node, rules []Rule) Rule {
	parts := make([]*node, len(rules))
	for i, r := range rules {
		if err := r.check(); err != nil {
			return Rule{err: err}
		}
		parts[i] = r.node
	}
	return Rule{node: join(parts...)}
}

func (r Rule) check() error {
	if r.node == nil && r.err == nil {
		return errors.New("a rule was never made")
	}
	return r.err
}

// reach lists the nodes that root leads to, itself first.
func reach(root *node) []*node {
	nodes, seen := []*node{root}, map[*node]bool{root: true}
	for i := 0; i < len(nodes); i++ {
		for _, part := range nodes[i].parts {
			if !seen[part] {
				seen[part], nodes = true, append(nodes, part)
			}
		}
	}
	return nodes
}
