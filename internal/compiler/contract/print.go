package contract

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/crown/crown/ir"
)

// Names is what a generated function calls a kernel and its arguments.
type Names struct {
	Kernel   string   // a *launch.Kernel
	Buffers  []string // slices
	Elements []int    // the size of each one's elements
	Params   []string // ints, where the kernel has an integer
}

// Locals matches the names that [Bounds.Go] takes for itself.
var Locals = regexp.MustCompile(`^(launch|work|need|(scan|span)\d+)$`)

// Go prints the check as statements that return an error if it fails, and that declare work, as in a launch.Call. It also
// returns the expressions for that call's Shared and Depth. The parameters are known to be from 0 to 2^31 - 1.
func (b *Bounds) Go(n Names) (statements, shared, depth string) {
	p := &printer{Names: n, param: "int64(%s)"}
	for _, s := range b.steps {
		if s.scan != nil {
			load := s.scan.load
			p.line("scan%d := launch.Scan[%v](launch.Bytes(%s), %s, %s, %d)",
				s.scan.number, holders[load.Elem][0], n.Buffers[load.Buffer.Slot], p.poly(s.scan.start), p.poly(s.scan.end), s.scan.stride)
		} else {
			p.check(s)
		}
	}
	declared := map[*ir.Buffer]bool{}
	for x, y := range b.apart {
		for _, buf := range []*ir.Buffer{x, y} {
			if span := b.spans[buf.Slot]; !declared[buf] {
				p.line("span%d := launch.SpanOf(%s, %s, %s)", buf.Slot, n.Buffers[buf.Slot], p.poly(span[0]), p.poly(span[1]))
			}
			declared[buf] = true
		}
		p.line("if span%d.Overlaps(span%d) {\nreturn %s.Errorf(%q)\n}", x.Slot, y.Slot, n.Kernel, overlapping(x, y))
	}
	p.line("work := float64(%s)", p.work(b.work))
	return p.String(), p.poly(b.shared), p.poly(b.depth)
}

// Length returns how many elements a buffer needs, as an expression of the parameters, or "" if that takes more to say.
func (b *Bounds) Length(n Names, slot int) string {
	end, size := b.spans[slot][1], int64(n.Elements[slot])
	for a := range end.atoms {
		if a.op != opParam {
			return ""
		}
	}
	if end.content()%size != 0 {
		return ""
	}
	return (&printer{Names: n, param: "%s"}).poly(end.divided(size))
}

type printer struct {
	Names
	strings.Builder
	param string // the format of one
}

func (p *printer) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *printer) check(s step) {
	value, limit := p.poly(s.value), fmt.Sprint(s.limit)
	switch s.fault {
	case overflows:
		value, limit = p.magnitude(s.value), fmt.Sprint(float64(maxSum))
	case tooShort:
		size := int64(p.Elements[s.buffer.Slot])
		limit = fmt.Sprintf("int64(len(%s))", p.Buffers[s.buffer.Slot])
		if s.value.content()%size == 0 {
			value = p.poly(s.value.divided(size))
		} else {
			value = fmt.Sprintf("(%s) / %d", p.poly(s.value.plus(size-1)), size)
		}
	}
	if s.value.last() == nil {
		value = "int64(" + value + ")"
	}
	var index string
	if s.blame != nil {
		index = fmt.Sprintf("scan%d.Find(%q, %s)", s.blame.scan.number, s.blame.scan.load.Buffer.Name, p.atom(s.blame))
	}
	format, args := message(s, "elements", index, "need", limit)
	p.line("if need := %s; need > %s {\nreturn %s.Errorf(%q, %s)\n}", value, limit, p.Kernel, format, strings.Join(args, ", "))
}

func (p *printer) poly(q poly) string {
	if len(q) == 0 {
		return "0"
	}
	var s strings.Builder
	for i, t := range q {
		var factors []string
		if c := max(t.factor, -t.factor); c != 1 || len(t.atoms) == 0 {
			factors = append(factors, fmt.Sprint(c))
		}
		for _, a := range t.atoms {
			factors = append(factors, p.atom(a))
		}
		switch {
		case i > 0 && t.factor < 0:
			s.WriteString(" - ")
		case i > 0:
			s.WriteString(" + ")
		case t.factor < 0:
			s.WriteString("-")
		}
		s.WriteString(strings.Join(factors, "*"))
	}
	return s.String()
}

func (p *printer) magnitude(q poly) string {
	var terms []string
	for _, t := range q {
		text := fmt.Sprint(math.Abs(float64(t.factor)))
		for _, a := range t.atoms {
			if a.op == opParam {
				text += fmt.Sprintf("*float64(%s)", p.Params[a.param])
			} else {
				text += fmt.Sprintf("*float64(max(%s, -%[1]s))", p.atom(a))
			}
		}
		terms = append(terms, text)
	}
	return strings.Join(terms, " + ")
}

func (p *printer) atom(a *atom) string {
	switch a.op {
	case opParam:
		return fmt.Sprintf(p.param, p.Params[a.param])
	case opLeast:
		return fmt.Sprintf("scan%d.Least", a.scan.number)
	case opGreatest:
		return fmt.Sprintf("scan%d.Greatest", a.scan.number)
	}
	var args []any
	for _, arg := range a.args {
		args = append(args, p.poly(arg))
	}
	return fmt.Sprintf(operators[a.op].source, args...)
}

func (p *printer) work(w loopWork) string {
	text := fmt.Sprint(w.ops)
	for _, inner := range w.inner {
		text += " + " + p.work(inner)
	}
	if extent, ok := w.extent.constant(); ok && extent == 1 {
		return text
	}
	return fmt.Sprintf("float64(%s) * (%s)", p.poly(w.extent), text)
}
