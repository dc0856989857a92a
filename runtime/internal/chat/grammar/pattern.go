package grammar

import (
	"encoding/binary"
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// pattern returns the strings in which an ECMA-262 regular expression finds a match.
func pattern(b *budget, source string) machine {
	if len(source) > maxPatternBytes {
		refuse(b.place, "pattern has %d bytes, and the limit is %d", len(source), maxPatternBytes)
	}
	b.spend(100*len(source) + 20_000*strings.Count(strings.ToLower(source), `\p`))
	pieces := translate(b, source)
	// A lookahead at the very start is one more pattern that the string meets or does not.
	var conditions []machine
	for len(pieces) > 1 && pieces[0] == "^" && (pieces[1] == "(?=" || pieces[1] == "(?!") {
		end, alternates := closing(pieces)
		if end < 0 || alternates {
			break
		}
		m := determinize(b, program(b, "^(?:"+strings.Join(pieces[2:end], "")+")"))
		if pieces[1] == "(?!" {
			m = m.not(b)
		}
		conditions, pieces = append(conditions, m), slices.Delete(pieces, 1, end+1)
		if len(pieces) > 1 && strings.Contains("*+?{", pieces[1]) {
			refuse(b.place, "pattern repeats a lookahead")
		}
	}
	if slices.Contains(pieces, "(?=") || slices.Contains(pieces, "(?!") {
		refuse(b.place, "pattern has a lookahead, which is supported only right after a ^ that begins the whole pattern")
	}
	m := determinize(b, program(b, strings.Join(pieces, "")))
	for _, condition := range conditions {
		m = m.and(b, condition)
	}
	return m
}

// closing finds the end of the first group, and reports whether a | lies outside all groups.
func closing(pieces []string) (end int, alternates bool) {
	end, depth := -1, 0
	for i, piece := range pieces {
		switch {
		case piece[0] == '(':
			depth++
		case piece == ")":
			if depth--; depth == 0 && end < 0 {
				end = i
			}
		case piece == "|" && depth == 0:
			alternates = true
		}
	}
	return end, alternates
}

// ECMA-262 has more spaces and line ends than Go.
const (
	spaces    = `\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
	notSpaces = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}` +
		`\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	dot = `[^\n\r\x{2028}\x{2029}]`
)

// translate rewrites a pattern in Go's syntax, and refuses what would mean something else there. A class is one piece.
func translate(b *budget, source string) (pieces []string) {
	var class []string
	for source != "" {
		piece, n := source[:1], 1
		switch {
		case piece == `\`:
			if piece, n = translateEscape(b, source); class == nil && (piece == spaces || piece == notSpaces) {
				piece = "[" + piece + "]"
			}
		case class != nil && piece == "[":
			piece = `\[`
		case class != nil:
		case strings.HasPrefix(source, "[]") || strings.HasPrefix(source, "[^]"):
			refuse(b.place, "pattern has an empty class, which is not supported")
		case piece == "[":
			class = []string{}
		case piece == ".":
			piece = dot
		case strings.HasPrefix(source, "(?"):
			piece = source[:min(3, len(source))]
			behind := strings.HasPrefix(source, "(?<=") || strings.HasPrefix(source, "(?<!")
			if n = len(piece); behind || !strings.Contains(":=!<P", piece[n-1:]) {
				refuse(b.place, "pattern has flags or a lookbehind, which are not supported")
			}
		}
		if source = source[n:]; class == nil {
			pieces = append(pieces, piece)
		} else if class = append(class, piece); piece == "]" || source == "" {
			pieces, class = append(pieces, strings.Join(class, "")), nil
		}
	}
	return pieces
}

func translateEscape(b *budget, source string) (piece string, n int) {
	if len(source) < 2 {
		return source, 1
	}
	switch c := source[1]; {
	case c == 's':
		return spaces, 2
	case c == 'S':
		return notSpaces, 2
	case strings.HasPrefix(source, `\u{`):
		return `\x`, 2
	case c == 'u' && len(source) >= 6:
		if digits := strings.ToLower(source[2:6]); digits < "d800" || digits > "dfff" {
			return `\x{` + digits + `}`, 6
		}
	case c == '0' && (len(source) == 2 || source[2] < '0' || source[2] > '9'):
		return `\x00`, 2
	case strings.IndexByte("dDwWfnrtvxpP", c) >= 0, c < 0x80 && !unicode.IsLetter(rune(c)) && !unicode.IsDigit(rune(c)):
		return source[:2], 2
	}
	refuse(b.place, "pattern has the escape %s, which is not supported", quote(string([]rune(source)[:2])))
	return "", 0
}

func program(b *budget, source string) *syntax.Prog {
	re, err := syntax.Parse(source, syntax.Perl)
	if problem := new(syntax.Error); errors.As(err, &problem) {
		refuse(b.place, "pattern is not a regular expression: %s", problem.Code)
	}
	b.spend(200 * min(instructions(re), maxWork/100))
	prog, _ := syntax.Compile(re.Simplify()) // it takes all that parses
	return prog
}

// instructions estimates the size of a program before it is made.
func instructions(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += instructions(sub)
	}
	return n * max(1, re.Min, re.Max)
}

// determinize is the subset construction. A state is the instructions that the last rune led to; a new attempt joins
// them at every step, since a match may begin anywhere.
func determinize(b *budget, prog *syntax.Prog) machine {
	const first, matched = "^", "$" // neither is as long as an instruction's number
	c := closure{budget: b, prog: prog, stamps: make([]int, len(prog.Inst))}
	return explore(b, first, func(key string, id func(string) int32) state {
		seeds, context := []uint32{uint32(prog.Start)}, syntax.EmptyOp(0)
		for rest := []byte(key); len(rest) >= 4; rest = rest[4:] {
			seeds = append(seeds, binary.LittleEndian.Uint32(rest))
		}
		if key == first {
			context = syntax.EmptyBeginText
		}
		_, final := c.of(seeds, context|syntax.EmptyEndText)
		readers, found := c.of(seeds, context)
		if found || key == matched {
			return state{edges: filled(nil, id(matched)), final: true}
		}
		cuts := []rune{0, unicode.MaxRune + 1}
		for _, pc := range readers {
			ranges := rangesOf(&prog.Inst[pc])
			b.spend(20 * len(ranges))
			for i := 0; i < len(ranges); i += 2 {
				cuts = append(cuts, ranges[i], ranges[i+1]+1)
			}
		}
		slices.Sort(cuts)
		cuts = slices.Compact(cuts)
		b.spend(8 * len(cuts) * len(readers))
		s := state{final: final}
		for i, lo := range cuts[:len(cuts)-1] {
			var next []byte
			for _, pc := range readers {
				if inst := &prog.Inst[pc]; inst.MatchRune(lo) {
					next = binary.LittleEndian.AppendUint32(next, inst.Out)
				}
			}
			s.edges = append(s.edges, edge{lo, cuts[i+1] - 1, id(string(next))})
		}
		return s
	}).trimmed()
}

func rangesOf(inst *syntax.Inst) (ranges []rune) {
	if len(inst.Rune) != 1 {
		return inst.Rune
	}
	r := inst.Rune[0]
	ranges = append(ranges, r, r)
	if syntax.Flags(inst.Arg)&syntax.FoldCase != 0 { // as the parser writes [aA]
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			ranges = append(ranges, other, other)
		}
	}
	return ranges
}

type closure struct {
	*budget
	prog   *syntax.Prog
	stamps []int
	stamp  int
}

// of returns the instructions that read a rune and that the seeds lead to, in order, and whether they lead to a match.
func (c *closure) of(seeds []uint32, context syntax.EmptyOp) (readers []uint32, found bool) {
	c.stamp++
	for queue := slices.Clone(seeds); len(queue) > 0; queue = queue[1:] {
		pc := queue[0]
		if c.spend(8); c.stamps[pc] == c.stamp {
			continue
		}
		c.stamps[pc] = c.stamp
		switch inst := &c.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			found = true
		case syntax.InstAlt, syntax.InstAltMatch:
			queue = append(queue, inst.Out, inst.Arg)
		case syntax.InstNop, syntax.InstCapture:
			queue = append(queue, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				queue = append(queue, inst.Out)
			}
		case syntax.InstFail:
		default:
			readers = append(readers, pc)
		}
	}
	slices.Sort(readers)
	return readers, found
}
