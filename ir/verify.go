package ir

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Verify checks that every node is well typed and uses only values that are in scope, and that no loop's extent
// differs between lanes.
func (k *Kernel) Verify() error {
	v := verifier{k, make(map[*Node]bool, k.Nodes), Dependents(k.Body, func(n *Node) bool { return n.Op == OpLane || n.Stride != 0 })}
	err := v.body(k.Body)
	if err == nil {
		err = k.checkFactors()
	}
	if err != nil {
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
	case (n.Op == OpZip || n.Op == OpDot8) && v.kernel.Lanes%quartet != 0:
		return fmt.Errorf("%v among %d lanes", n.Op, v.kernel.Lanes)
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
	case n.OnFragments():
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
	case (n.Op == OpConst || n.Op == OpParam) && n.Type.IsWide():
		return Void, fmt.Errorf("%v has 32 bits: join two for %v", n.Op, n.Type)
	case n.Op == OpConst || n.Op == OpParam:
		return n.Type, nil
	case n.Op == 0 || int(n.Op) >= len(ops) || ops[n.Op].signature == "":
		return Void, fmt.Errorf("%v cannot stand by itself", n.Op)
	case (n.Op.Loads() || n.Op.Stores()) && (n.Buffer == nil || n.Elem == 0 || int(n.Elem) >= len(elems)):
		return Void, fmt.Errorf("%v needs a buffer and an element", n.Op)
	case n.Op.Stores() && (n.Buffer.Access == Input || n.Elem == BF16):
		return Void, fmt.Errorf("cannot store %v to %v %s", n.Elem, n.Buffer.Access, n.Buffer.Name)
	case n.Op.Stores() && n.Elem >= I8A:
		return Void, fmt.Errorf("%v can only be loaded", n.Elem)
	case n.Op == OpPost && (n.Buffer.Access != Scratch || n.Elem != I32):
		return Void, fmt.Errorf("cannot post %v to %v %s, only i32 to scratch", n.Elem, n.Buffer.Access, n.Buffer.Name)
	case n.Op == OpLookup && (n.Table == "" || len(n.Table) > maxEntries):
		return Void, fmt.Errorf("a table has %d entries, want 1 to %d", len(n.Table), maxEntries)
	}
	args, result, _ := strings.Cut(signatureOf(n), ":")
	if len(args) != len(n.Args) {
		return Void, fmt.Errorf("%v takes %d arguments, not %d", n.Op, len(args), len(n.Args))
	}
	types := [128]Type{'e': n.Elem.Type()}
	for i, a := range n.Args {
		if count, ok := a.Const(); ok && i == 1 && (n.Op == OpShl || n.Op == OpShr) {
			if most := n.Args[0].Type.bits() - 1; count < 0 || count > most {
				return Void, fmt.Errorf("%v by %d, want 0 to %d", n.Op, count, most)
			}
			continue
		}
		switch letter := args[i]; {
		case letter == 'e' && types[letter] != a.Type:
			return Void, fmt.Errorf("cannot store %v to %s, whose %v elements take %v", a.Type, n.Buffer.Name, n.Elem, types[letter])
		case types[letter] != Void && types[letter] != a.Type:
			return Void, fmt.Errorf("%v: argument %d is %v, want %v", n.Op, i+1, a.Type, types[letter])
		case types[letter] != Void:
		case slices.Contains(classes[letter], a.Type):
			types[letter] = a.Type
		case a.Type.IsFragment() && len(classes[letter]) > 1 && letter != 'S':
			return Void, fmt.Errorf("%v: argument %d is a fragment", n.Op, i+1)
		default:
			return Void, fmt.Errorf("%v: argument %d is %v, want %s", n.Op, i+1, a.Type, oneOf(classes[letter]))
		}
	}
	switch t := types['t']; {
	case n.Op == OpIfLess && t.IsWide() != types['u'].IsWide():
		return Void, fmt.Errorf("%v compares %v and chooses %v, want one width", n.Op, t, types['u'])
	case n.Op == OpConvert && t == Float && n.Type == Int:
		return Void, errors.New("cannot convert float to int, except by Round")
	case n.Op == OpConvert && !slices.Contains(conversions[t], n.Type):
		return Void, fmt.Errorf("cannot convert %v to %v, only to %s", t, n.Type, oneOf(conversions[t]))
	case n.Op == OpConvert:
		return n.Type, nil
	case n.Op == OpCast:
		return casts[t], nil
	case result == "":
		return Void, nil
	case types[result[0]] == Void:
		return classes[result[0]][0], nil
	}
	return types[result[0]], nil
}

func signatureOf(n *Node) string {
	if len(n.Args) > 0 && slices.Contains(classes['S'], n.Args[0].Type) && elementwise[n.Op] != "" {
		return elementwise[n.Op]
	}
	return ops[n.Op].signature
}

func oneOf(types []Type) string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.String()
	}
	return strings.Join(names, " or ")
}
