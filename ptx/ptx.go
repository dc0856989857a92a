// Package ptx writes a GPU's lane program as PTX for sm_75 and up. It knows only the IR's small ops.
//
// The entry has the kernel's name, and a lane is a thread of its block. Its parameters are the addresses of the caller's
// buffers, each a whole number of 32-bit words at a multiple of 16, and then the kernel's own. [ir.Kernel.Workgroups]
// gives the size of a launch. Register %v12 holds the value that the IR prints as v12.
package ptx

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

const warp = 32

// Emit returns the text of a program from codegen.LowerGPU. Its target is sm_75, or sm_80 if its matrices are
// deeper than 16×8×8. A driver compiles either for any later GPU.
func Emit(k *ir.Kernel) ([]byte, error) {
	grid, err := k.Grid()
	if err := cmp.Or(err, access.Check(k)); err != nil {
		return nil, err
	}
	e := &emitter{
		kernel: k, grid: grid, words: access.InputWords(k), values: make([][]string, k.Nodes), counts: map[string]int{},
		bytes: k.MultipliesBytes(), sm80: k.Matrix.K > turing.K, lanePlaces: map[string]string{},
		pointers: map[pointerKey]string{}, reads: map[access.Read][]string{}, starts: map[*ir.Buffer]string{},
	}
	switch {
	case k.Subgroup != 0 && k.Subgroup != warp:
		err = fmt.Errorf("it counts on subgroups of %d, and a warp has %d", k.Subgroup, warp)
	case k.Matrix != ir.Shape{} && !slices.Contains(e.shapes(), k.Matrix):
		err = fmt.Errorf("it counts on matrices of %v, and for its factors mma has %v", k.Matrix, e.shapes())
	default:
		if e.sm80 {
			e.copies = findCopies(k)
		}
		e.inHead(e.prologue)
		err = e.body(k.Body)
	}
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return e.module(), nil
}

// An emitter keeps floats and integers alike in untyped registers, so a cast is free. Every loop runs at least once,
// so whatever it has computed is still there for all that follows.
type emitter struct {
	kernel *ir.Kernel
	grid   []*ir.Node
	words  access.Words
	copies copies
	bytes  bool // the factors of its matrices are bytes
	sm80   bool

	head, code bytes.Buffer // the head runs once, before all else

	values     [][]string     // each node's operand, or a fragment's registers
	counts     map[string]int // of each kind of register
	starts     map[*ir.Buffer]string
	lanePlaces map[string]string // see [emitter.lanePlace]
	pointers   map[pointerKey]string
	reads      map[access.Read][]string
}

// The kinds of register.
const (
	value     = "%v"
	temporary = "%t"
	halfWord  = "%h"
	pointer   = "%a"
	predicate = "%p"
)

// lane is the first temporary.
const lane = temporary + "0"

func (e *emitter) fresh(kind string) string {
	e.counts[kind]++
	return fmt.Sprint(kind, e.counts[kind]-1)
}

func (e *emitter) freshWords(n int) (registers []string) {
	for range n {
		registers = append(registers, e.fresh(temporary))
	}
	return registers
}

func (e *emitter) do(instruction string, operands ...string) {
	fmt.Fprintf(&e.code, "\t%s;\n", strings.TrimSpace(instruction+" "+strings.Join(operands, ", ")))
}

// inHead puts the instructions that emit makes at the end of the head.
func (e *emitter) inHead(emit func()) {
	e.head, e.code = e.code, e.head
	emit()
	e.head, e.code = e.code, e.head
}

// compute emits an instruction whose result goes to a new register of the given kind.
func (e *emitter) compute(kind, instruction string, operands ...string) string {
	result := e.fresh(kind)
	e.do(instruction, append([]string{result}, operands...)...)
	return result
}

func own(n *ir.Node) string { return value + strconv.Itoa(n.ID) }

// define emits the instruction that gives a node its value.
func (e *emitter) define(n *ir.Node, instruction string, operands ...string) {
	e.do(instruction, append([]string{own(n)}, operands...)...)
	e.bind(n, own(n))
}

func (e *emitter) bind(n *ir.Node, operands ...string) { e.values[n.ID] = operands }

// operand may be a constant.
func (e *emitter) operand(n *ir.Node) string { return e.values[n.ID][0] }

// register is operand for an instruction that takes no constant.
func (e *emitter) register(n *ir.Node) string {
	if n.Op == ir.OpConst {
		return e.compute(temporary, "mov.b32", e.operand(n))
	}
	return e.operand(n)
}

func vector(registers []string) string { return "{" + strings.Join(registers, ", ") + "}" }

func (e *emitter) prologue() {
	e.compute(temporary, "mov.u32", "%tid.x")
	for _, buf := range e.kernel.Buffers {
		if buf.Access == ir.Scratch {
			e.starts[buf] = e.compute(temporary, "mov.u32", "scratch_"+buf.Name)
		} else {
			e.starts[buf] = e.compute(pointer, "cvta.to.global.u64", e.compute(pointer, "ld.param.u64", "[buffer_"+buf.Name+"]"))
		}
	}
}

var paramTypes = map[ir.Type]string{ir.Int: ".u32", ir.Float: ".f32"}

func (e *emitter) module() []byte {
	k, version, target := e.kernel, "6.5", "sm_75"
	if e.sm80 {
		version, target = "7.0", "sm_80"
	}
	var params, shared []string
	for _, buf := range k.Buffers {
		if buf.Access == ir.Scratch {
			shared = append(shared, fmt.Sprintf("\t.shared .align %d .b8 scratch_%s[%d];\n", access.Widest, buf.Name, buf.Size))
		} else {
			params = append(params, "\t.param .u64 buffer_"+buf.Name)
		}
	}
	for _, p := range k.Params {
		params = append(params, fmt.Sprintf("\t.param %s param_%s", paramTypes[p.Type], p.Name))
	}
	// Without .minnctapersm, the assembler spills registers to fit one more block on a multiprocessor.
	text := fmt.Appendf(nil, ".version %s\n.target %s\n.address_size 64\n\n.visible .entry %s(\n%s\n)\n.reqntid %d, 1, 1\n.minnctapersm 1\n{\n",
		version, target, k.Name, strings.Join(params, ",\n"), k.Lanes)
	e.counts[value] = k.Nodes
	for _, kind := range [][2]string{{value, ".b32"}, {temporary, ".b32"}, {halfWord, ".b16"}, {pointer, ".b64"}, {predicate, ".pred"}} {
		if n := e.counts[kind[0]]; n > 0 {
			text = fmt.Appendf(text, "\t.reg %s %s<%d>;\n", kind[1], kind[0], n)
		}
	}
	return slices.Concat(text, []byte(strings.Join(shared, "")+"\n"), e.head.Bytes(), e.code.Bytes(), []byte("\tret;\n}\n"))
}
