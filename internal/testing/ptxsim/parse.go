package ptxsim

import (
	"slices"
	"strconv"
	"strings"
)

const (
	maxThreads = 1024
	maxShared  = 48 << 10 // more must be asked for at launch
	maxParams  = 64       // so that a set of them is a word

	// Shared variables lie this far apart, so that an index that leaves one lands in no other.
	variableSpacing = 1 << 24
)

// targets gives each target's number and the first version of PTX to have it.
var targets = map[string]struct{ number, version int }{"sm_75": {75, 63}, "sm_80": {80, 70}}

// kinds gives each register type its letter in a signature.
var kinds = map[string]byte{
	".pred": 'p', ".b16": 'h', ".u16": 'h', ".s16": 'h', ".b32": 'b', ".u32": 'i', ".s32": 'i', ".f32": 'f',
	".b64": 'w', ".u64": 'w', ".s64": 'w',
}

var paramSizes = map[string]int{".u64": 8, ".u32": 4, ".s32": 4, ".f32": 4}

type parser struct {
	lexer
	*Kernel

	params    []string
	families  map[string]family // the declarations like %r<9>, by prefix
	registers map[string]int32  // indexes in values
	constants map[uint32]int32  // likewise
	labels    map[string]int
	jumps     []jump
}

type family struct {
	kind  byte
	count int
}

// A value is a register or a constant. A 64-bit one is two values, the low half first.
type value struct {
	name     string
	kind     byte
	constant bool
	bits     uint32
}

type jump struct {
	at    int
	label string
}

// Parse reads a module. Whatever it does not know is an error that names the line.
func Parse(text string) (_ *Kernel, err error) {
	defer catch(&err)
	p := parser{
		Kernel:   &Kernel{budget: 1 << 26},
		families: map[string]family{}, registers: map[string]int32{}, constants: map[uint32]int32{}, labels: map[string]int{},
	}
	p.start(text)
	p.header()
	p.signature()
	p.body()
	if p.token != "" {
		p.fail("%q follows the kernel", p.next())
	}
	p.tracePointers()
	return p.Kernel, nil
}

func (p *parser) header() {
	p.expect(".version")
	v := p.next()
	if len(v) != 3 || !isDigit(v[0]) || v[1] != '.' || !isDigit(v[2]) {
		p.fail("unknown version %q", v)
	}
	p.Version = int(v[0]-'0')*10 + int(v[2]-'0')
	p.expect(".target")
	name := p.next()
	target, ok := targets[name]
	if !ok {
		p.fail("unknown target %q", name)
	}
	p.Target = target.number
	if p.Version < target.version {
		p.fail("%s needs .version %d.%d", name, target.version/10, target.version%10)
	}
	p.expect(".address_size")
	p.expect("64")
}

// signature reads an entry up to its opening brace.
func (p *parser) signature() {
	p.expect(".visible")
	p.expect(".entry")
	p.Name = p.name()
	for p.expect("("); !p.accept(")"); {
		if len(p.params) > 0 {
			p.expect(",")
		}
		p.expect(".param")
		kind := p.next()
		if paramSizes[kind] == 0 {
			p.fail("unknown parameter type %q", kind)
		}
		p.params, p.ParamSizes = append(p.params, p.fresh()), append(p.ParamSizes, paramSizes[kind])
		if len(p.params) > maxParams {
			p.fail("more than %d parameters", maxParams)
		}
	}
	if p.accept(".reqntid") {
		p.required = p.count(".reqntid", maxThreads)
		for i := 0; i < 2 && p.accept(","); i++ {
			p.count("a block's size along y or z", 1)
		}
	}
	if p.accept(".minnctapersm") { // advice to the register allocator
		p.count(".minnctapersm", maxThreads)
	}
	p.expect("{")
}

func (p *parser) body() {
	for _, name := range specials {
		p.declare(name, 'i')
	}
	for !p.accept("}") {
		switch word := p.next(); {
		case word == ".reg":
			p.registerList()
		case word == ".shared":
			p.sharedVariable()
		case word == ".pragma": // a hint to the assembler
			for _, token := range []string{`"`, "nounroll", `"`, ";"} {
				p.expect(token)
			}
		case word[0] == '.':
			p.fail("unknown directive %q", word)
		case p.accept(":"):
			if _, ok := p.labels[word]; ok {
				p.fail("label %s is defined twice", word)
			}
			p.labels[word] = len(p.code)
		default:
			p.code = append(p.code, p.instruction(word))
		}
	}
	p.code = append(p.code, instruction{form: forms["ret"][0], line: int32(p.line), guard: unguarded})
	for _, j := range p.jumps {
		target, ok := p.labels[j.label]
		if !ok {
			p.line = int(p.code[j.at].line)
			p.fail("unknown label %s", j.label)
		}
		p.code[j.at].offset = int32(target)
	}
}

func (p *parser) registerList() {
	kind := p.next()
	if kinds[kind] == 0 {
		p.fail("unknown register type %q", kind)
	}
	for more := true; more; more = p.accept(",") {
		if name := p.fresh(); p.accept("<") {
			p.families[name] = family{kinds[kind], int(p.integer(p.word()))}
			p.expect(">")
		} else {
			p.declare(name, kinds[kind])
		}
	}
	p.expect(";")
}

func (p *parser) sharedVariable() {
	align := 1
	if p.accept(".align") {
		if align = p.count("the alignment", maxShared); align&(align-1) != 0 {
			p.fail("the alignment %d is no power of two", align)
		}
	}
	p.expect(".b8")
	// The address is aligned as promised and no better.
	v := variable{name: p.fresh(), address: uint32(len(p.variables)+1)*variableSpacing + uint32(align)}
	p.expect("[")
	v.size = p.count("the size of "+v.name, maxShared)
	p.expect("]")
	p.expect(";")
	p.variables, p.Shared = append(p.variables, v), (p.Shared+align-1)/align*align+v.size
	if p.Shared > maxShared {
		p.fail("%d bytes of shared memory are more than %d", p.Shared, maxShared)
	}
	if len(p.variables) == 1<<32/variableSpacing {
		p.fail("too many shared variables")
	}
}

// fresh takes a name that means nothing yet.
func (p *parser) fresh() string {
	name := p.name()
	_, isRegister := p.register(name)
	_, isFamily := p.families[name]
	_, isVariable := p.variable(name)
	if isRegister || isFamily || isVariable || slices.Contains(p.params, name) {
		p.fail("%s is declared twice", name)
	}
	return name
}

func (p *parser) declare(name string, kind byte) int32 {
	id := int32(len(p.values))
	p.registers[name], p.values = id, append(p.values, value{name: name, kind: kind})
	if kind == 'w' {
		p.values = append(p.values, p.values[id])
	}
	return id
}

func (p *parser) register(name string) (int32, bool) {
	if id, ok := p.registers[name]; ok {
		return id, true
	}
	prefix := strings.TrimRight(name, "0123456789")
	n, err := strconv.Atoi(name[len(prefix):])
	if f := p.families[prefix]; err == nil && n < f.count && strconv.Itoa(n) == name[len(prefix):] {
		return p.declare(name, f.kind), true
	}
	return 0, false
}

func (p *parser) variable(name string) (address uint32, ok bool) {
	for _, v := range p.variables {
		if v.name == name {
			return v.address, true
		}
	}
	return 0, false
}
