package mslsim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The limits of Apple's GPUs.
const (
	maxBufferIndex = 30
	maxThreads     = 1024
	maxShared      = 32 << 10
)

// builtins are the attributes of a kernel's inputs, in the order that the runtime knows them by.
// Only the first is a vector.
var builtins = []string{
	"threadgroup_position_in_grid", "thread_index_in_threadgroup", "simdgroup_index_in_threadgroup", "thread_index_in_simdgroup",
}

// An array is in threadgroup memory.
type array struct {
	name string
	size int
}

// A program is source that has passed the lint, with what makes C++ of it.
type program struct {
	tokens
	source     string
	structs    map[string]bool
	name       string
	maxThreads int
	buffers    []Buffer
	arrays     []array
	inputs     []int    // indexes of builtins
	arguments  []string // the C++ that is passed for each parameter
	edits      []edit
}

func parse(source string) (*program, error) {
	ts, err := tokenize(source)
	if err != nil {
		return nil, err
	}
	p := &program{tokens: ts, source: source, structs: map[string]bool{}, maxThreads: maxThreads}
	for _, step := range []func() error{p.stripDirectives, p.lintTokens, p.parseFile} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *program) parseFile() (err error) {
	for i := 0; i < len(p.tokens) && err == nil; {
		switch {
		case p.match(i, "using", "namespace", "metal", ";"):
			i += 4
		case p.match(i, "struct", "", "{"):
			i, err = p.parseBlock(i+2, false)
			i++
		case p.name == "" && (p.match(i, "kernel") || p.match(i, "[", "[")):
			i, err = p.parseKernel(i)
		default:
			err = p.get(i).errorf("%q: a source holds only structs and one kernel", p.get(i).text)
		}
	}
	if err == nil && p.name == "" {
		return p.get(len(p.tokens)).errorf("there is no kernel")
	}
	return err
}

// number returns the value of an integer literal, or -1.
func number(t token) int {
	n, err := strconv.ParseInt(strings.TrimRight(t.text, "uU"), 0, 32)
	if err != nil {
		return -1
	}
	return int(n)
}

func (p *program) parseKernel(i int) (next int, err error) {
	if p.match(i, "[", "[") {
		if !p.match(i+2, "max_total_threads_per_threadgroup", "(", "", ")", "]", "]") {
			return 0, p.get(i).errorf("unknown or malformed attribute %s", p.get(i+2).text)
		}
		if p.maxThreads = number(p.get(i + 4)); p.maxThreads < 1 || p.maxThreads > maxThreads {
			return 0, p.get(i).errorf("a threadgroup has 1 to %d threads, not %s", maxThreads, p.get(i+4).text)
		}
		p.replace(p.get(i), p.get(i+7), "")
		i += 8
	}
	if !p.match(i, "kernel", "void", "", "(") {
		return 0, p.get(i).errorf("expected kernel void NAME(")
	}
	p.name = p.get(i + 2).text
	for i += 3; !p.match(i, ")", "{") && !p.match(i, "(", ")", "{"); {
		if i, err = p.parseParameter(i + 1); err != nil {
			return 0, err
		}
		if !p.match(i, ",") && !p.match(i, ")", "{") {
			return 0, p.get(i).errorf("expected one attribute for each parameter, and then the kernel's body")
		}
	}
	return p.parseBlock(p.find(i, "{"), true)
}

func (p *program) parseParameter(i int) (next int, err error) {
	open := i
	for p.get(open).isName() || p.match(open, "*") || p.match(open, "&") {
		open++
	}
	if open < i+2 || !p.match(open, "[", "[") {
		return 0, p.get(i).errorf("a parameter needs a type, a name and an attribute")
	}
	var declared []string
	for _, t := range p.tokens[i : open-1] {
		declared = append(declared, t.text)
	}
	attribute := p.get(open + 2)
	switch which := slices.Index(builtins, attribute.text); {
	case p.match(open+2, "buffer", "(", "", ")", "]", "]"):
		next, err = open+8, p.addBuffer(declared, p.get(open-1), p.get(open+4))
	case which >= 0 && p.match(open+3, "]", "]"):
		next, err = open+5, p.addInput(declared, attribute, which)
	default:
		return 0, attribute.errorf("unknown or malformed attribute %s", attribute.text)
	}
	p.replace(p.get(open), p.get(next-1), "")
	return next, err
}

func (p *program) addBuffer(declared []string, name, index token) error {
	b := Buffer{Index: number(index), Name: name.text, Space: Device}
	star := slices.IndexFunc(declared, func(s string) bool { return s == "*" || s == "&" })
	pointee := declared[:max(star, 0)]
	switch {
	case b.Index < 0 || b.Index > maxBufferIndex:
		return index.errorf("buffer index %s is not between 0 and %d", index.text, maxBufferIndex)
	case slices.ContainsFunc(p.buffers, func(other Buffer) bool { return other.Index == b.Index }):
		return index.errorf("buffer index %d is repeated", b.Index)
	case slices.Contains(pointee, "constant"):
		b.Space = Constant
	case !slices.Contains(pointee, "device"):
		return name.errorf("buffer %s must be a device or constant pointer or reference", b.Name)
	case slices.Contains(pointee, "const"):
		b.Space = ConstDevice
	}
	argument := fmt.Sprintf("(%s*)%#x", strings.Join(pointee, " "), address(len(p.buffers)))
	if declared[star] == "&" {
		argument = "*" + argument
	}
	p.buffers, p.arguments = append(p.buffers, b), append(p.arguments, argument)
	return nil
}

func (p *program) addInput(declared []string, attribute token, which int) error {
	name := strings.TrimPrefix(strings.Join(declared, " "), "const ")
	t := valueTypes[name]
	switch {
	case t.scalar != "uint" && t.scalar != "ushort" || t.width > 3 || t.width > 1 && which > 0:
		return attribute.errorf("%s cannot have the type %s", attribute.text, name)
	case slices.Contains(p.inputs, which):
		return attribute.errorf("%s is repeated", attribute.text)
	}
	var components []string
	for c := range t.width {
		components = append(components, fmt.Sprintf("%s(__sim_builtin(%d)[%d])", t.scalar, which, c))
	}
	p.inputs, p.arguments = append(p.inputs, which), append(p.arguments, name+"{"+strings.Join(components, ", ")+"}")
	return nil
}

// parseBlock goes from a brace to just past its partner.
func (p *program) parseBlock(open int, inKernel bool) (next int, err error) {
	for i, depth := open, 0; i < len(p.tokens); i++ {
		switch t := p.tokens[i]; t.text {
		case "{":
			depth++
		case "}":
			if depth--; depth == 0 {
				return i + 1, nil
			}
		case "kernel", "struct", "using", "namespace":
			return 0, t.errorf("%s is reserved in Metal, and has no place here", t.text)
		case "[":
			if before := p.get(i - 1); p.match(i+1, "[") {
				return 0, t.errorf("unknown or misplaced attribute %s", p.get(i+2).text)
			} else if !before.isName() && before.text != ")" && before.text != "]" {
				return 0, t.errorf("a lambda needs Metal 3.2")
			}
		case "threadgroup":
			if !p.get(i+2).isName() || !p.match(i+3, "[") {
				continue
			}
			if !inKernel || depth > 1 {
				return 0, t.errorf("a threadgroup array belongs in the kernel's outermost block")
			}
			if err := p.addArray(i); err != nil {
				return 0, err
			}
		}
	}
	return 0, p.get(open).errorf("this brace is not closed")
}

func (p *program) addArray(i int) error {
	element, name, length := p.get(i+1).text, p.get(i+2), number(p.get(i+4))
	if valueTypes[element].size == 0 || length < 1 || !p.match(i+5, "]", ";") || p.match(i-1, "const") {
		return name.errorf("expected threadgroup TYPE %s[LENGTH]; with no initializer", name.text)
	}
	p.replace(p.get(i), p.get(i+5), fmt.Sprintf("auto& %s = *(threadgroup __array<%s, %d>*)%#x",
		name.text, element, length, address(len(p.buffers)+len(p.arrays))))
	p.arrays = append(p.arrays, array{name.text, length * valueTypes[element].size})
	if total := sharedSize(p.arrays); total > maxShared {
		return name.errorf("%s brings threadgroup memory to %d bytes, and the limit is %d", name.text, total, maxShared)
	}
	return nil
}

// padded is the room that an array takes: Metal hands out threadgroup memory in units of 16 bytes.
func (a array) padded() int { return (a.size + 15) &^ 15 }

func sharedSize(arrays []array) (total int) {
	for _, a := range arrays {
		total += a.padded()
	}
	return total
}
