package ir

import "fmt"

// maxEntries is the size of the table that one byte shuffle holds, on every CPU.
const maxEntries = 16

// Lookup is table[v], for a table of at most 16 entries. An index beyond either end takes the entry at that end.
func (v Value) Lookup(table []byte) Value {
	if v.Node == nil {
		fail("%v: argument 1 is not a value of this kernel", OpLookup)
	}
	return v.b.Emit(Node{Op: OpLookup, Table: string(table)}, v)
}

// TableWords returns a lookup's table, filled up with zeros, as four little-endian words.
func (n *Node) TableWords() (words [4]uint32) {
	for i := range len(n.Table) {
		words[i/4] |= uint32(n.Table[i]) << (i % 4 * 8)
	}
	return words
}

func lookup(n *Node, a uint32) (result uint32, _ error) {
	if n.Imm == 0 {
		return uint32(n.Table[min(max(int(int32(a)), 0), len(n.Table)-1)]), nil
	}
	for i, index := range []uint32{a & 0xff, a >> 8 & 0xff, a >> 16 & 0xff, a >> 24} {
		if index >= uint32(len(n.Table)) {
			return 0, fmt.Errorf("a table of %d has no entry %d", len(n.Table), int32(index))
		}
		result |= uint32(n.Table[index]) << (8 * i)
	}
	return result, nil
}

// intoTable does to a table's entries what would be done alike to the four bytes that were looked up in it: flipping
// bits, or taking a field.
func (b *Builder) intoTable(op Op, x *Node, c int) (Value, bool) {
	shift, mask := 0, byte(c)
	if op == OpAnd && x.Op == OpShr && x.Args[1].Op == OpConst {
		x, shift = x.Args[0], int(x.Args[1].Imm)
	}
	staysInItsByte := uint32(c) == uint32(mask)*0x01010101 && int(mask) <= 0xff>>shift
	if op != OpAnd && op != OpXor || x.Op != OpLookup || x.Imm != 1 || !staysInItsByte {
		return Value{}, false
	}
	table := []byte(x.Table)
	for i, entry := range table {
		table[i] = byte(choose(op == OpAnd, uint32(entry>>shift&mask), uint32(entry^mask)))
	}
	return b.Emit(Node{Op: OpLookup, Imm: 1, Table: string(table)}, Value{b, x.Args[0]}), true
}
