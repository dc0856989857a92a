package codegen

import (
	"fmt"
	"slices"

	"github.com/crown/crown/ir"
)

// A dotChain is a sum of [ir.OpDot4]s whose second factors are consecutive words of an input, the same in all lanes.
type dotChain struct {
	start, end *ir.Node
	words      []*ir.Node // the first factors
	from       *ir.Node   // the load of the first second factor
}

// A byteProduct is the chains that share their first factors, one for each copy of a tile. It is a matrix product: the
// lanes are its rows, and the chains its columns.
type byteProduct []dotChain

// A run is a stretch of a body whose nodes may change places, since they have no effect and read only inputs.
type run struct {
	nodes    []*ir.Node
	products []byteProduct
}

// matrixUnit gives a CPU's matrix unit the products that dot and tile have left as dot instructions. Integer sums are
// exact in any order, so the bits stay the same.
func matrixUnit(k *ir.Kernel, l lowering) (*ir.Kernel, error) {
	var unit multiplier = laneUnit{}
	tiles, runs := &tileUnit{limit: l.target.Matrix}, map[*ir.Node]run{}
	if l.target.Tiles {
		unit = tiles
	}
	for _, nodes := range runsOf(k.Body) {
		products := slices.DeleteFunc(productsOf(nodes), func(p byteProduct) bool { return !unit.takes(p) })
		if len(products) > 0 {
			runs[nodes[0]] = run{nodes, products}
		}
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("no sum of bytes suits the matrix unit of %v: it needs one accumulator, lanes on one factor's axis, and a tile on the other's", l.target.Matrix)
	}
	shaped, done := *k, map[*ir.Node]bool{}
	if l.target.Tiles {
		shaped.Subgroup, shaped.Matrix = k.Lanes, tiles.shape
	}
	return ir.Rewrite(&shaped, k.Lanes, func(r *ir.Rewriter, n *ir.Node) bool {
		if run, starts := runs[n]; starts {
			run.rewrite(r, done, unit)
		}
		return done[n]
	})
}

func runsOf(body []*ir.Node) (all [][]*ir.Node) {
	var open []*ir.Node
	for _, n := range body {
		if n.Type != ir.Void && (!n.Op.Loads() || n.Buffer.Access == ir.Input) {
			open = append(open, n)
			continue
		}
		all, open = append(all, open), nil
		if n.Op == ir.OpLoop {
			all = append(all, runsOf(n.Loop.Body)...)
		}
	}
	return append(all, open)
}

// productsOf lists the products in the order in which their first chains end.
func productsOf(nodes []*ir.Node) (all []byteProduct) {
	var chains []dotChain
	for _, n := range nodes {
		if n.Op != ir.OpDot4 || !isInputWord(n.Args[1], 0) {
			continue
		}
		i := slices.IndexFunc(chains, func(c dotChain) bool { return c.end == n.Args[2] && lies(n.Args[1], 4*len(c.words), c.from) })
		if i < 0 {
			i, chains = len(chains), append(chains, dotChain{start: n.Args[2], from: n.Args[1]})
		}
		chains[i].end, chains[i].words = n, append(chains[i].words, n.Args[0])
	}
	slices.SortFunc(chains, func(a, b dotChain) int { return a.end.ID - b.end.ID })
	for _, c := range chains {
		i := slices.IndexFunc(all, func(p byteProduct) bool { return slices.Equal(p[0].words, c.words) })
		if i < 0 {
			i, all = len(all), append(all, nil)
		}
		all[i] = append(all[i], c)
	}
	return all
}

// isInputWord reports whether n loads words that are so many bytes apart from lane to lane.
func isInputWord(n *ir.Node, stride int) bool {
	return n.Op == ir.OpLoad && n.Elem == ir.I32 && n.Buffer.Access == ir.Input && int(n.Stride) == stride && isUniform(n.Args[0])
}

// isUniform reports whether n is sure to be the same in all lanes.
func isUniform(n *ir.Node) bool {
	if n.Op == ir.OpLane || n.Op == ir.OpCarried || n.Op == ir.OpResult || n.Stride != 0 {
		return false
	}
	return !slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return !isUniform(a) })
}

// lies reports whether one load is so many bytes after another.
func lies(n *ir.Node, bytes int, after *ir.Node) bool {
	return n.Buffer == after.Buffer && n.Args[0] == after.Args[0] && int(n.Imm-after.Imm) == bytes
}

// A multiplier is a kind of matrix unit.
type multiplier interface {
	takes(byteProduct) bool
	// multiply emits a product, and hands over each chain's sum. It asks image for the old nodes that it needs.
	multiply(r *ir.Rewriter, p byteProduct, image func(*ir.Node) ir.Value, yield func(dotChain, ir.Value))
}

// rewrite emits the products one after another. An operand is computed when it is first needed and a sum is used up at
// once, so that the registers hold the values of only one product.
func (u run) rewrite(r *ir.Rewriter, done map[*ir.Node]bool, unit multiplier) {
	waiting, ends, users := map[*ir.Node]bool{}, map[*ir.Node]bool{}, map[*ir.Node][]*ir.Node{}
	for _, n := range u.nodes {
		waiting[n] = true
		for _, a := range n.Args {
			users[a] = append(users[a], n)
		}
	}
	for _, c := range slices.Concat(u.products...) {
		ends[c.end] = true
	}
	var (
		image   func(*ir.Node) ir.Value
		blocked func(*ir.Node) bool
		spend   func(*ir.Node)
	)
	image = func(n *ir.Node) ir.Value {
		if waiting[n] {
			for _, a := range n.Args {
				image(a)
			}
			r.Copy(n)
			waiting[n], done[n] = false, true
		}
		return r.Image(n)
	}
	blocked = func(n *ir.Node) bool { return waiting[n] && (ends[n] || slices.ContainsFunc(n.Args, blocked)) }
	spend = func(n *ir.Node) {
		for _, user := range users[n] {
			if waiting[user] && !blocked(user) {
				image(user)
				spend(user)
			}
		}
	}
	for _, p := range u.products {
		unit.multiply(r, p, image, func(c dotChain, sum ir.Value) {
			r.Bind(c.end, sum)
			waiting[c.end], done[c.end] = false, true
			spend(c.end)
		})
	}
}

// laneUnit multiplies with [ir.OpDot8], two chains at a time.
type laneUnit struct{}

const wordsInRegister = 4

func (laneUnit) takes(p byteProduct) bool {
	return len(p)%2 == 0 && len(p[0].words)%wordsInRegister == 0
}

// multiply keeps two registers for each pair of chains: one for their sums in lanes 0 and 1, and one for those in 2 and 3.
func (laneUnit) multiply(r *ir.Rewriter, p byteProduct, image func(*ir.Node) ir.Value, yield func(dotChain, ir.Value)) {
	zip := func(by int32, a, b ir.Value) [2]ir.Value {
		return [2]ir.Value{r.Emit(ir.Node{Op: ir.OpZip, Imm: by}, a, b), r.Emit(ir.Node{Op: ir.OpZip, Imm: by | ir.ZipUpper}, a, b)}
	}
	load := func(c dotChain, word int) ir.Value {
		return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: c.from.Buffer, Elem: ir.I32, Imm: c.from.Imm + int32(4*word), Stride: 4}, image(c.from.Args[0]))
	}
	pairs, words := slices.Collect(slices.Chunk(p, 2)), p[0].words
	sums, columns := make([][2]ir.Value, len(pairs)), make([][2]ir.Value, len(pairs))
	for i, pair := range pairs {
		a, b := image(pair[0].start), image(pair[1].start)
		sums[i] = zip(ir.ZipPairs, a, b)
		if isUniform(pair[0].start) && isUniform(pair[1].start) {
			sums[i][1] = sums[i][0]
			if a == b {
				sums[i] = [2]ir.Value{a, a}
			}
		}
	}
	for word := 0; word < len(words); word += 2 {
		rows := zip(0, image(words[word]), image(words[word+1]))
		for i, pair := range pairs {
			if word%wordsInRegister == 0 {
				columns[i] = zip(ir.ZipPairs, load(pair[0], word), load(pair[1], word))
			}
			for half, sum := range sums[i] {
				sums[i][half] = r.Emit(ir.Node{Op: ir.OpDot8}, columns[i][word/2%2], rows[half], sum)
			}
		}
	}
	for i, pair := range pairs {
		for j, sum := range zip(ir.ZipPairs, sums[i][0], sums[i][1]) {
			yield(pair[j], sum)
		}
	}
}
