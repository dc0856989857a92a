package codegen

import "github.com/crown/crown/ir"

// lookup writes each [ir.OpLookup] as choices among constants, for a device that has no byte shuffle.
func lookup(*ir.Kernel, Schedule, Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLookup {
			return false
		}
		if index := r.Image(n.Args[0]); n.Imm == 1 {
			r.Bind(n, chooseBytes(r, n.Table, index, 3))
		} else {
			words := n.TableWords()
			r.Bind(n, chooseWord(r, words[:(len(n.Table)+3)/4], index).Shr(index.And(3).Shl(3)).And(0xff))
		}
		return true
	}
}

// chooseWord is words[index/4].
func chooseWord(r *ir.Rewriter, words []uint32, index ir.Value) ir.Value {
	word := r.Int(int(words[0]))
	for i := 1; i < len(words); i++ {
		word = index.IfLess(4*i, word, r.Int(int(words[i])))
	}
	return word
}

// chooseBytes looks up four bytes at once. The given bit of each picks a half of the table, and the lower bits pick
// within that.
func chooseBytes(r *ir.Rewriter, table string, indexes ir.Value, bit int) ir.Value {
	if len(table) == 1 {
		return r.Int(everyByte(int(table[0])))
	}
	half, upper := min(1<<bit, len(table)), indexes.Shr(bit).And(everyByte(1))
	low := chooseBytes(r, table[:half], indexes, bit-1)
	switch {
	case half == len(table):
		return low
	case bit == 0: // each byte's sum is an entry, so nothing carries
		return upper.Mul(int(table[1]) - int(table[0])).Add(low)
	}
	return low.Xor(chooseBytes(r, table[half:], indexes, bit-1)).And(upper.Mul(0xff)).Xor(low)
}
