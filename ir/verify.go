package ir

import (
	"errors"
	"fmt"
	"strings"
)

// Verify checks that every node is well typed and uses only values that are in scope, and that no loop's extent
// differs between lanes.
func (k *Kernel) Verify() error {
	v := verifier{k, make(map[*Node]bool, k.Nodes), Dependents(k.Body, func(n *Node) bool { return n.Op == OpLane || n.Stride != 0 })}
	if err := v.body(k.Body); err != nil {
		return fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return nil
}

type verifier struct {
	kernel           *Kernel
	visible, varying map[*Node]bool
}

func (v verifier) body(body []*Node) error {
	for _, n := range body {
		if err := v.node(n); err != nil {
			return fmt.Errorf("%v: %w", n, err)
		}
		v.visible[n] = true
	}
	return nil
}

func (v verifier) node(n *Node) error {
	if err := v.inScope(n.Args); err != nil {
		return err
	}
	switch {
	case n.Op == OpLoop:
		return v.loop(n)
	case n.Op == OpParam && (n.Imm < 0 || int(n.Imm) >= len(v.kernel.Params)):
		return errors.New("no such parameter")
	case n.Op == OpShuffle && (n.Imm < 1 || int(n.Imm) >= v.kernel.Lanes):
		return fmt.Errorf("shuffle by %d among %d lanes", n.Imm, v.kernel.Lanes)
	case n.Op == OpShuffle && v.kernel.Subgroup > 0 && int(n.Imm) >= v.kernel.Subgroup:
		return fmt.Errorf("shuffle by %d in subgroups of %d", n.Imm, v.kernel.Subgroup)
	}
	switch t, err := typeOf(n); {
	case err != nil:
		return err
	case t != n.Type:
		return fmt.Errorf("has type %v, want %v", n.Type, t)
	case t.IsFragment() || n.Elem.Type().IsFragment():
		return v.kernel.checkFragment(n)
	}
	return nil
}

func (v verifier) inScope(nodes []*Node) error {
	for _, n := range nodes {
		if !v.visible[n] {
			return fmt.Errorf("%v is not in scope", n)
		}
	}
	return nil
}

func (v verifier) loop(n *Node) error {
	if err := checkLoop(n); err != nil {
		return err
	}
	if v.varying[n.Args[0]] {
		return fmt.Errorf("the extent of axis %s differs between lanes", n.Loop.Axis)
	}
	show := func(visible bool, nodes ...*Node) {
		for _, n := range nodes {
			v.visible[n] = visible
		}
	}
	show(true, n.Loop.Index)
	show(true, n.Loop.Carried...)
	if err := v.body(n.Loop.Body); err != nil {
		return err
	}
	err := v.inScope(n.Loop.Next)
	for _, inner := range n.Loop.Body {
		show(false, inner.Defines()...)
	}
	show(false, n.Defines()...)
	show(true, n.Loop.Results...)
	return err
}

func checkLoop(n *Node) error {
	loop := n.Loop
	extent, constant := n.Args[0].Const()
	switch {
	case constant && extent < 1:
		return fmt.Errorf("axis %s has extent %d", loop.Axis, extent)
	case loop.Kind == Reduce && (!constant || extent&(extent-1) != 0):
		return fmt.Errorf("axis %s: a reduction's extent must be a constant power of two", loop.Axis)
	case loop.Kind == Reduce && loop.Combine != OpAdd && loop.Combine != OpMin && loop.Combine != OpMax:
		return fmt.Errorf("axis %s: cannot reduce with %v", loop.Axis, loop.Combine)
	case loop.Kind != Fold && len(loop.Carried) > 0:
		return fmt.Errorf("axis %s: only a fold carries values", loop.Axis)
	case loop.Kind != Reduce && len(loop.Next) != len(loop.Carried):
		return fmt.Errorf("axis %s carries %d values but its body returns %d", loop.Axis, len(loop.Carried), len(loop.Next))
	}
	for i, c := range loop.Carried {
		if loop.Next[i].Type != c.Type {
			return fmt.Errorf("axis %s: carried value %d starts as %v and becomes %v", loop.Axis, i+1, c.Type, loop.Next[i].Type)
		}
	}
	return nil
}

// typeOf checks n's arguments against its op's signature and returns the type of its result.
func typeOf(n *Node) (Type, error) {
	switch {
	case n.Op == OpConst || n.Op == OpParam:
		return n.Type, nil
	case n.Op == 0 || int(n.Op) >= len(ops) || ops[n.Op].signature == "":
		return Void, fmt.Errorf("%v cannot stand by itself", n.Op)
	case (n.Op.Loads() || n.Op.Stores()) && (n.Buffer == nil || n.Elem == 0 || int(n.Elem) >= len(elems)):
		return Void, fmt.Errorf("%v needs a buffer and an element", n.Op)
	case n.Op.Stores() && (n.Buffer.Access == Input || n.Elem == BF16):
		return Void, fmt.Errorf("cannot store %v to %v %s", n.Elem, n.Buffer.Access, n.Buffer.Name)
	case n.Op == OpLookup && (n.Table == "" || len(n.Table) > maxEntries):
		return Void, fmt.Errorf("a table has %d entries, want 1 to %d", len(n.Table), maxEntries)
	}
	args, result, _ := strings.Cut(ops[n.Op].signature, ":")
	if len(args) != len(n.Args) {
		return Void, fmt.Errorf("%v takes %d arguments, not %d", n.Op, len(args), len(n.Args))
	}
	types := [128]Type{'i': Int, 'f': Float, 'e': n.Elem.Type(), 'A': FragmentA, 'B': FragmentB, 'C': FragmentC}
	for i, a := range n.Args {
		want := &types[args[i]]
		if *want == Void && a.Type.IsFragment() {
			return Void, fmt.Errorf("%v: argument %d is a fragment", n.Op, i+1)
		}
		if *want == Void {
			*want = a.Type
		}
		if a.Type != *want || a.Type == Void {
			return Void, fmt.Errorf("%v: argument %d is %v, want %v", n.Op, i+1, a.Type, *want)
		}
	}
	if n.Op == OpShl || n.Op == OpShr {
		if c, ok := n.Args[1].Const(); ok && (c < 0 || c > 31) {
			return Void, fmt.Errorf("%v by %d, want 0 to 31", n.Op, c)
		}
	}
	if result == "" {
		return Void, nil
	}
	types['!'] = Int + Float - types['t']
	return types[result[0]], nil
}
