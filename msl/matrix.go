package msl

import (
	"errors"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// matrix is the one shape that simdgroups multiply.
var matrix = ir.Shape{M: 8, N: 8, K: 8}

// A thread holds two neighbouring elements of one row. Metal's specification does not say which, so these are the row and
// the first column that Apple's MLX relies on.
const (
	ownRow    = "member / 16u * 4u + member / 2u % 4u"
	ownColumn = "member / 8u % 2u * 4u + member % 2u * 2u"
)

func (e *emitter) fragment(n *ir.Node) error {
	switch {
	case n.Type == ir.FragmentI || n.Elem.Scalar().Type() == ir.Int:
		return errors.New("simdgroup matrices hold no integers: lower the kernel for a GPU without them")
	case n.Op == ir.OpConst:
		element := map[bool]string{false: "half", true: "float"}[n.Type == ir.FragmentC]
		e.define(n, "make_filled_simdgroup_matrix<%s, 8, 8>(0.0f)", element)
	case n.Op == ir.OpMMA:
		e.line("%s %s;", types[n.Type], e.own(n))
		e.line("simdgroup_multiply_accumulate(%s, %s);", e.own(n), strings.Join(e.valuesOf(n.Args), ", "))
	case n.Buffer == nil:
		e.setElements(n, e.elementwise(n, 0), e.elementwise(n, 1))
	case n.Elem == ir.F32M:
		v := e.temporary("float", fmt.Sprintf("(%s)[%s]", e.firstLine(n), ownRow))
		e.setElements(n, v, v)
	case n.Elem == ir.F32N:
		v := e.temporary("float2", fmt.Sprintf("*(threadgroup float2*)(%s + %s)", e.firstLine(n), ownColumn))
		e.setElements(n, v+".x", v+".y")
	default:
		e.moveFragment(n)
	}
	return nil
}

// setElements defines a fragment by this thread's elements.
func (e *emitter) setElements(n *ir.Node, values ...string) {
	e.line("%s %s;", types[n.Type], e.own(n))
	for i, v := range values {
		e.line("%s.thread_elements()[%d] = %s;", e.own(n), i, v)
	}
}

// elementwise is the expression for this thread's element i of n.
func (e *emitter) elementwise(n *ir.Node, i int) string {
	var args []any
	for _, a := range n.Args {
		if a.Op == ir.OpConst { // whose variable is const, and so need not have thread_elements
			args = append(args, "0.0f")
		} else {
			args = append(args, fmt.Sprintf("%s.thread_elements()[%d]", e.values[a.ID], i))
		}
	}
	return fmt.Sprintf(expressions[ir.Float][n.Op], args...)
}

func (e *emitter) firstLine(n *ir.Node) string {
	return e.pointer(elements[n.Elem.Scalar()], access.Base{Buffer: n.Buffer, Node: n.Args[0]}, int(n.Imm))
}

// moveFragment transposes all but F16A, whose lines in memory are its rows.
func (e *emitter) moveFragment(n *ir.Node) {
	place := fmt.Sprintf("%s, %d", e.firstLine(n), int(n.Stride)/n.Elem.Size())
	if n.Elem != ir.F16A {
		place += ", ulong2(0, 0), true"
	}
	if n.Op == ir.OpStore {
		e.line("simdgroup_store(%s, %s);", e.values[n.Args[1].ID], place)
		return
	}
	e.line("%s %s;", types[n.Type], e.own(n))
	e.line("simdgroup_load(%s, %s);", e.own(n), place)
}
