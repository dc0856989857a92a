package ir

import "slices"

// collides reports whether an iteration of a loop looks likely to read bytes of an output that another writes. It knows
// a total, a histogram and a scan. It trusts that rows which are picked by loaded indexes differ.
func collides(loop *Loop) bool {
	var loads, stores []*Node
	for n := range Walk(loop.Body) {
		switch {
		case n.Buffer == nil || n.Buffer.Access != Output:
		case n.Op.Loads():
			loads = append(loads, n)
		case n.Op.Stores():
			stores = append(stores, n)
		}
	}
	if len(loads) == 0 {
		return false
	}
	isIndex := func(n *Node) bool { return n == loop.Index }
	moves := Dependents(loop.Body, isIndex)
	counted := map[*Node]bool{loop.Index: true} // what follows from this index or an inner one by arithmetic alone
	for n := range Walk(loop.Body) {
		if n.Op == OpLoop {
			counted[n.Loop.Index] = true
		}
		counted[n] = !n.Op.Loads() && slices.ContainsFunc(n.Args, func(a *Node) bool { return counted[a] })
	}
	for _, store := range stores {
		to := store.Args[0]
		shared := !counted[to] || !moves[to] && !isIndex(to)
		for _, load := range loads {
			if load.Buffer == store.Buffer && (shared || neighbours(loop.Index, load.Args[0], to)) {
				return true
			}
		}
	}
	return false
}

// neighbours reports whether one address is what the other is a few iterations on. Those further apart are taken for planes of
// one buffer, which the caller's sizes keep apart.
func neighbours(index, a, b *Node) bool {
	const nearest = 16
	x, y := a.Affine(), b.Affine()
	at := slices.IndexFunc(x.Terms, func(t Term) bool { return t.Node == index })
	if at < 0 || !slices.Equal(x.Terms, y.Terms) {
		return false
	}
	gap, step := int64(x.Const)-int64(y.Const), int64(x.Terms[at].Factor)
	return gap != 0 && gap%step == 0 && max(gap/step, -gap/step) <= min(index.Range.Max, nearest)
}
