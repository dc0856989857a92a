// Package msl writes a GPU's lane program in the Metal Shading Language, version 2.3 and later. It knows only the IR's
// small ops.
//
// The function has the kernel's name, and a lane is a thread of its threadgroup. The caller's buffers are bound in the
// order of their declaration, each a whole number of 32-bit words at a multiple of 16, and the parameters follow as one
// struct. [ir.Kernel.Workgroups] gives the size of a dispatch. Compile it with fast math off. Variable v12 holds the
// value that the IR prints as v12.
package msl

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// Emit returns the source of a program from codegen.LowerGPU.
func Emit(k *ir.Kernel) ([]byte, error) {
	grid, err := k.Grid()
	if err := cmp.Or(err, access.Check(k)); err != nil {
		return nil, err
	}
	if k.Matrix != (ir.Shape{}) && k.Matrix != matrix {
		return nil, fmt.Errorf("kernel %s: it counts on matrices of %v, and Metal has %v", k.Name, k.Matrix, matrix)
	}
	e := &emitter{kernel: k, grid: grid, words: access.InputWords(k), values: make([]string, k.Nodes), reads: map[access.Read]string{}}
	e.signature()
	if err := e.body(k.Body); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	e.close()
	return e.text.Bytes(), nil
}

type emitter struct {
	kernel *ir.Kernel
	grid   []*ir.Node
	words  access.Words
	text   bytes.Buffer
	depth  int

	values      []string               // each node's variable or literal
	reads       map[access.Read]string // the variables that are in scope
	temporaries int
}

// An integer is unsigned, since the IR's wrap and C++'s signed ones may not.
var types = map[ir.Type]string{
	ir.Int: "uint", ir.Float: "float",
	ir.FragmentA: "simdgroup_half8x8", ir.FragmentB: "simdgroup_half8x8", ir.FragmentC: "simdgroup_float8x8",
}

// named keeps a description's names apart from Metal's keywords and functions, and from our own.
func named(name string) string { return name + "_" }

func (e *emitter) line(format string, args ...any) {
	fmt.Fprintf(&e.text, "%s%s\n", strings.Repeat("    ", e.depth), fmt.Sprintf(format, args...))
}

func (e *emitter) open(format string, args ...any) {
	e.line(format, args...)
	e.depth++
}

func (e *emitter) close() {
	e.depth--
	e.line("}")
}

// own gives a node its variable.
func (e *emitter) own(n *ir.Node) string {
	e.values[n.ID] = fmt.Sprint("v", n.ID)
	return e.values[n.ID]
}

func (e *emitter) define(n *ir.Node, format string, args ...any) {
	e.line("const %s %s = %s;", types[n.Type], e.own(n), fmt.Sprintf(format, args...))
}

func (e *emitter) temporary(typ, expression string) string {
	e.temporaries++
	e.line("const %s t%d = %s;", typ, e.temporaries, expression)
	return fmt.Sprint("t", e.temporaries)
}

func (e *emitter) signature() {
	k := e.kernel
	e.line("#include <metal_stdlib>\nusing namespace metal;\n")
	e.line("// Only fma fuses. With fast math, adding and subtracting a constant would no longer round.")
	e.line("#pragma STDC FP_CONTRACT OFF\n#pragma clang fp contract(off)\n") // the specification's, and one that older compilers know
	var args []string
	for _, buf := range k.Arguments() {
		args = append(args, fmt.Sprintf("%s uchar* %s [[buffer(%d)]]", spaces[buf.Access], named(buf.Name), buf.Slot))
	}
	if len(k.Params) > 0 {
		e.open("struct Params {")
		for _, p := range k.Params {
			e.line("%s %s;", types[p.Type], named(p.Name))
		}
		e.depth--
		e.line("};\n")
		args = append(args, fmt.Sprintf("constant Params& params [[buffer(%d)]]", len(args)))
	}
	args = append(args, "uint3 workgroup [[threadgroup_position_in_grid]]")
	if k.Subgroup == 0 {
		args = append(args, "uint lane [[thread_index_in_threadgroup]]")
	} else { // Metal does not say which threads make up each
		args = append(args, "uint simdgroup [[simdgroup_index_in_threadgroup]]", "uint member [[thread_index_in_simdgroup]]")
	}
	e.line("[[max_total_threads_per_threadgroup(%d)]]", k.Lanes)
	e.open("kernel void %s(\n    %s)\n{", k.Name, strings.Join(args, ",\n    "))
	for _, buf := range k.Buffers {
		if buf.Access == ir.Scratch { // whole vectors, for their alignment
			e.line("threadgroup uint4 %s_memory[%d];", buf.Name, (buf.Size+access.Widest-1)/access.Widest)
			e.line("threadgroup uchar* %s = (threadgroup uchar*)%s_memory;", named(buf.Name), buf.Name)
		}
	}
	if k.Subgroup > 0 {
		e.line("const uint lane = simdgroup * %du + member;", k.Subgroup)
	}
}
