package cpu

import (
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// A feed quantizes a projection's input. The phase that computes the input may do that, block by block.
type feed struct {
	operands []*operand
	bank     int // of their panels
	block    int // the most columns that one of them quantizes together
	blocks   stripes
}

// An operand is a projection's input in the form that one weight format multiplies. Each tile of tokens has a panel
// of its own, which its kernel reads straight through.
type operand struct {
	x        tensor
	format   string
	family   *family
	quantize *dispatch.Tunable
	blocks   int
	record   int // bytes
	panels   []byte

	tokens int
	cover  cover
}

// banks is memory for a projection's first operand, its second and so on. All projections share it. One that feeds another
// is still reading its own panels then, so the other's are in the other bank.
type banks [2][][]byte

func (d *cpu) allocatePanels() (panels banks) {
	sizes := [2]map[int]int{{}, {}}
	need := func(bank int, op graph.Op) {
		for i, panel := range op.Panels {
			rows := d.capacity(d.Shapes[op.In[0]])
			if op.Kind == graph.ProjectExperts {
				rows = rows*d.Experts.Used + d.Experts.Count*maxTile
			}
			sizes[bank][i] = max(sizes[bank][i], rows*panel.RowBytes())
		}
	}
	for _, op := range d.Ops {
		need(0, op)
		if op.Kind == graph.Project && op.Feeds != nil {
			need(1, *op.Feeds)
		}
	}
	for bank, sizes := range sizes {
		for i := range len(sizes) {
			panels[bank] = append(panels[bank], allocate[byte](d, mmap.Alloc, sizes[i]))
		}
	}
	return panels
}

func (d *cpu) newFeed(op graph.Op, panels banks, bank int) *feed {
	in := &feed{bank: bank}
	for i, panel := range op.Panels {
		f := panel.Format
		in.block, in.operands = max(in.block, f.Weights), append(in.operands, &operand{
			x: d.tensors[op.In[0]], format: f.Name, family: d.family("token", kernels.MatMul(f), kernels.MatMulUnpacked(f)),
			quantize: d.variants.tunable(panel.Quantize), blocks: panel.Blocks, record: f.Activation().Bytes(), panels: panels[bank][i],
		})
	}
	return in
}

// plan is for tokens that come in so many parts.
func (f *feed) plan(tokens, parts int) {
	if f == nil {
		return
	}
	for _, o := range f.operands {
		o.plan(tokens)
	}
	f.blocks.plan(parts, f.operands[0].x.Width, f.block)
}

// done notes that a part's tokens have the columns [from, to), and quantizes the blocks that this completes.
func (f *feed) done(w *worker, p part, from, to int) {
	if f == nil {
		return
	}
	from, to = f.blocks.done(p.index, from, to)
	if from >= to {
		return
	}
	for _, o := range f.operands {
		size := o.x.Width / o.blocks
		for token := p.from; token < p.to; {
			token += o.fillFrom(w, token, p.to, at(o.x.data, token*o.x.stride+from), from/size, (to-from)/size)
		}
	}
}

func (f *feed) uses(t *dispatch.Tunable) bool {
	return f != nil && slices.ContainsFunc(f.operands, func(o *operand) bool { return o.quantize == t })
}

// fill quantizes the whole input on one worker.
func (f *feed) fill(w *worker, tokens int) {
	f.plan(tokens, 1)
	f.done(w, part{to: tokens}, 0, f.operands[0].x.Width)
}

func (o *operand) plan(tokens int) { o.tokens, o.cover = tokens, o.family.cover(tokens) }

func (o *operand) fill(w *worker, token int) {
	o.fillFrom(w, token, token+1, o.x.row(token), 0, o.blocks)
}

// fillFrom quantizes some blocks of as many of the tokens [from, to) as one call can take, and returns how many. The batch's last
// token also fills the padding, where stale bytes could read as slow subnormals.
func (o *operand) fillFrom(w *worker, from, to int, values unsafe.Pointer, block, blocks int) int {
	t, first := o.cover.tileOf(from)
	args := kernelsgen.Quantize[ptr]{
		X: values, Panel: at(o.panels, (first*o.blocks+block*t.size+from-first)*o.record), Blocks: blocks, PanelTokens: t.size,
	}
	if from == o.tokens-1 {
		args.Tokens = o.cover.padded - from
		w.call(o.quantize.Selected, args.Call())
		return 1
	}
	args.Tokens, args.Stride = min(to, first+t.size, o.tokens-1)-from, o.x.stride
	w.call(o.quantize.Selected, args.Call())
	return args.Tokens
}
