package ptx

import (
	"fmt"
	"slices"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// An asyncCopy is a cp.async, which takes aligned words of an input to scratch without passing through registers.
type asyncCopy struct{ to, from access.Read }

// copies says which of a kernel's posts become such copies.
type copies struct {
	at      map[*ir.Node]*asyncCopy // by the last of its posts
	omitted map[*ir.Node]bool       // its other posts, and the loads that nothing else needs
}

func findCopies(k *ir.Kernel) copies {
	c := copies{map[*ir.Node]*asyncCopy{}, map[*ir.Node]bool{}}
	c.search(k.Body)
	needed := map[*ir.Node]bool{}
	for _, n := range slices.Backward(slices.Collect(ir.Walk(k.Body))) {
		if inputWord(n) != nil && !needed[n] {
			c.omitted[n] = true
		}
		uses := n.Args
		switch {
		case n.Op == ir.OpLoop:
			uses = slices.Concat(uses, n.Loop.Next)
		case n.Op == ir.OpPost && (c.omitted[n] || c.at[n] != nil):
			uses = []*ir.Node{n.Args[0], inputWord(n.Args[1]).Args[0]}
		case c.omitted[n]:
			uses = nil
		}
		for _, used := range uses {
			needed[used] = true
		}
	}
	return c
}

// inputWord returns the load whose bits n has, if that is a plain one of a word of an input.
func inputWord(n *ir.Node) *ir.Node {
	if n.Op == ir.OpCast {
		n = n.Args[0]
	}
	if n.Op == ir.OpLoad && n.Buffer.Access == ir.Input && (n.Elem == ir.I32 || n.Elem == ir.F32) {
		return n
	}
	return nil
}

// search goes through a body's stretches without a barrier or a loop. Within one, a post may wait for the others of its copy.
func (c copies) search(body []*ir.Node) {
	var posts []*ir.Node
	for _, n := range body {
		switch {
		case n.Op == ir.OpPost && inputWord(n.Args[1]) != nil:
			posts = append(posts, n)
		case n.Op == ir.OpLoop:
			c.search(n.Loop.Body)
			fallthrough
		case n.Op == ir.OpBarrier:
			c.merge(posts)
			posts = nil
		}
	}
	c.merge(posts)
}

// merge makes the widest copies that the posts fill.
func (c copies) merge(posts []*ir.Node) {
	for _, size := range []int{16, 8} {
		parts := map[asyncCopy][]*ir.Node{}
		for _, post := range posts {
			whole, ok := copyAround(post, size)
			if !ok || c.omitted[post] || c.at[post] != nil {
				continue
			}
			if len(parts[whole]) == size/4-1 {
				c.at[post] = &whole
				for _, earlier := range parts[whole] {
					c.omitted[earlier] = true
				}
			}
			parts[whole] = append(parts[whole], post) // No two write one word, as they would race.
		}
	}
}

// copyAround returns the aligned copy of so many bytes that would do the post's work, if there is one.
func copyAround(post *ir.Node, size int) (_ asyncCopy, ok bool) {
	load := inputWord(post.Args[1])
	around := func(n *ir.Node) access.Read {
		return access.Read{Base: access.BaseOf(n), Offset: int(n.Imm) & -size, Size: size}
	}
	to, from := around(post), around(load)
	return asyncCopy{to, from}, min(to.Align(), from.Align()) >= size && int(post.Imm-load.Imm)%size == 0
}

// copyAsync goes past the L1 cache where it can, which is for 16 bytes only: scratch is the copy that will be read.
func (e *emitter) copyAsync(c *asyncCopy) {
	instruction := map[int]string{8: "cp.async.ca.shared.global", 16: "cp.async.cg.shared.global"}[c.to.Size]
	e.do(instruction, e.address(c.to.Base, c.to.Offset), e.address(c.from.Base, c.from.Offset), fmt.Sprint(c.to.Size))
}
