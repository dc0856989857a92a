package ir

import "slices"

// prune drops the nodes that no statement needs, and numbers the rest in program order.
func (k *Kernel) prune() {
	live := make([]bool, k.Nodes)
	k.Body = sweep(k.Body, live)
	k.Nodes = 0
	for n := range Walk(k.Body) {
		for _, d := range n.Defines() {
			d.ID = k.Nodes
			k.Nodes++
		}
	}
}

// sweep goes backwards, so each node's users have been seen before it.
func sweep(body []*Node, live []bool) []*Node {
	mark := func(nodes []*Node) {
		for _, n := range nodes {
			live[n.ID] = true
		}
	}
	for _, n := range slices.Backward(body) {
		if n.Op == OpLoop {
			used := slices.ContainsFunc(n.Loop.Results, func(r *Node) bool { return live[r.ID] })
			if live[n.ID] = used || hasStatement(n.Loop.Body); live[n.ID] {
				mark(n.Loop.Next)
				n.Loop.Body = sweep(n.Loop.Body, live)
			}
		} else if n.Type == Void {
			live[n.ID] = true
		}
		if live[n.ID] {
			mark(n.Args)
		}
	}
	return slices.DeleteFunc(body, func(n *Node) bool { return !live[n.ID] })
}

func hasStatement(body []*Node) bool {
	for n := range Walk(body) {
		if n.Type == Void && n.Op != OpLoop {
			return true
		}
	}
	return false
}
