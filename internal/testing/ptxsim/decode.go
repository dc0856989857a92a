package ptxsim

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

const unguarded = -1

// An instruction is a form with its operands.
type instruction struct {
	*form
	// The results, then the sources in the order written, as indexes in the kernel's values.
	operands       [14]int32
	results, count uint8
	negated        bool // the guard is @!p
	guard          int32
	offset         int32 // of an address; a parameter's index; a branch's target
	sourceOffset   int32 // of a copy's second address
	line           int32
	from           uint64 // a bit for each parameter that a global address may come from
}

func (in *instruction) add(id int32) {
	in.operands[in.count] = id
	in.count++
}

// An operand is a word, or the two parts of an address.
type operand struct{ word, offset string }

// instruction reads the statement that begins with word.
func (p *parser) instruction(word string) instruction {
	in := instruction{line: int32(p.line), guard: unguarded}
	if p.line > maxLine {
		p.fail("the text is too long")
	}
	if word == "@" {
		in.negated = p.accept("!")
		in.guard = p.typed(p.word(), 'p')
		word = p.next()
	}
	if forms[word] == nil {
		p.fail("unknown instruction %q", word)
	}
	operands, shape := p.operands(make([]operand, 0, 16), make([]byte, 0, 64))
	i := slices.IndexFunc(forms[word], func(f *form) bool { return f.shape == string(shape) })
	if i < 0 {
		p.fail("%s takes operands like %q, not %q", word, forms[word][0].shape, string(shape))
	}
	in.form = forms[word][i]
	if p.Target < in.target {
		p.fail("%s needs sm_%d, but the target is sm_%d", word, in.target, p.Target)
	} else if p.Version < in.version {
		p.fail("%s needs .version %d.%d", word, in.version/10, in.version%10)
	}
	for i, o := range operands {
		p.operand(&in, in.letters[i], o, i < in.written)
	}
	return in
}

// operands reads up to the semicolon. The shape is the punctuation, with an x for each operand: "{x,x},[x]".
func (p *parser) operands(list []operand, shape []byte) ([]operand, []byte) {
	for !p.accept(";") {
		switch p.token {
		case ",", "{", "}":
			shape = append(shape, p.next()...)
		case "[":
			p.next()
			o := operand{p.word(), "0"}
			if p.accept("+") {
				o.offset = p.word()
			}
			p.expect("]")
			list, shape = append(list, o), append(shape, "[x]"...)
		default:
			list, shape = append(list, operand{word: p.word()}), append(shape, 'x')
		}
	}
	return list, shape
}

func (p *parser) operand(in *instruction, letter byte, o operand, result bool) {
	if o.offset != "" {
		n := p.integer(o.offset)
		if n < math.MinInt32 || n > math.MaxInt32 {
			p.fail("the offset %s does not fit in 32 signed bits", o.offset)
		}
		if letter == 'G' && in.space == shared {
			in.sourceOffset = int32(n)
		} else {
			in.offset = int32(n)
		}
	}
	address, isVariable := p.variable(o.word)
	moves := strings.HasPrefix(in.name, "mov.") && (letter == 'i' || letter == 'b')
	switch {
	case letter == 'L':
		p.jumps = append(p.jumps, jump{len(p.code), o.word})
	case letter == 'Z':
		if p.integer(o.word) != 0 {
			p.fail("only barrier 0 is known")
		}
	case letter == 'C':
		size := p.integer(o.word)
		if size != 16 && (size != 4 && size != 8 || strings.Contains(in.name, ".cg.")) {
			p.fail("%s cannot copy %s bytes", in.name, o.word)
		}
		sized := *in.form
		sized.size, in.form = int(size), &sized
	case letter == 'P':
		index := slices.Index(p.params, o.word)
		if index < 0 || in.offset != 0 || p.ParamSizes[index] != 4*int(in.results) {
			p.fail("%s is not a whole parameter of %d bytes", o.word, 4*in.results)
		}
		in.offset = int32(index)
	case isVariable && (letter == 'S' || moves && !result):
		in.add(p.constant(address))
	case !result && o.offset == "" && (isDigit(o.word[0]) || o.word[0] == '-'):
		bits := p.immediate(o.word, letter)
		if in.add(p.constant(uint32(bits))); letter == 'w' {
			in.add(p.constant(uint32(bits >> 32)))
		}
	default:
		id := p.typed(o.word, letter)
		if int(id) < len(specials) && (result || !moves) {
			p.fail("%s can only be read, by mov", o.word)
		}
		if in.add(id); p.values[id].kind == 'w' {
			in.add(id + 1)
		}
		if result {
			in.results = in.count
		}
	}
}

// fits lists the kinds of register that each letter of a signature takes (9.4 and 9.4.1).
var fits = [...]string{'p': "p", 'h': "h", 'n': "hbi", 'i': "bi", 'f': "bf", 'b': "bif", 'w': "w", 'G': "w", 'S': "bi"}

func (p *parser) typed(name string, letter byte) int32 {
	id, ok := p.register(name)
	if !ok {
		p.fail("%s is no declared register", name)
	}
	if strings.IndexByte(fits[letter], p.values[id].kind) < 0 {
		p.fail("%s has the wrong type for this operand", name)
	}
	return id
}

func (p *parser) immediate(word string, letter byte) uint64 {
	if len(word) == 10 && strings.EqualFold(word[:2], "0f") { // 4.5.2
		bits, err := strconv.ParseUint(word[2:], 16, 32)
		if err != nil || letter != 'f' && letter != 'b' {
			p.fail("%s is wrong for this operand", word)
		}
		return bits
	}
	// ptxas would cut a long integer short, but no emitter means that.
	n, width := p.integer(word), 32
	if letter == 'h' {
		width = 16
	}
	if letter == 'f' || letter == 'p' || letter != 'w' && (n < -1<<(width-1) || n >= 1<<width) {
		p.fail("%s is wrong for this operand", word)
	}
	return uint64(n)
}

func (p *parser) constant(bits uint32) int32 {
	id, ok := p.constants[bits]
	if !ok {
		id = int32(len(p.values))
		p.constants[bits], p.values = id, append(p.values, value{constant: true, bits: bits})
	}
	return id
}
