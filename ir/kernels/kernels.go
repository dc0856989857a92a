// Package kernels declares every kernel once. None names a target.
//
// A declaration is a name and a description, which starts with the kernel's sizes and the shapes of its buffers. From
// those follow its typed call in package kernelsgen, the bounds of a call, and the arguments that verify its variants.
// A row's width is given in chunks of [Chunk].
package kernels

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// Chunk is the number of virtual lanes that a row is reduced over, whatever the target's registers hold.
const Chunk = 32

// Kernel is a kernel's declaration. There is one for each name and format, so they compare as pointers.
type Kernel struct {
	Name      string
	Format    string // spells the constants that it is made for, if it has any
	Signature string // names its typed call, which it shares with the kernels that have the same arguments
	Describe  func(*ir.Builder)

	// Its constants are one of these.
	Weights quant.Format
	Joint   []quant.Format
	Codec   Codec
	Heads   Heads
	Stages  []Stage

	element elementwise // if it may be composed
	build   func() (*ir.Kernel, error)
}

// declared has each kernel by its name and format, so that its description is built only once.
var declared sync.Map

func declare(k Kernel) *Kernel {
	k.Signature = cmp.Or(k.Signature, k.Name)
	k.build = sync.OnceValues(func() (*ir.Kernel, error) { return ir.Build(strings.ToLower(k.Name), k.Describe) })
	first, _ := declared.LoadOrStore(k.String(), &k)
	return first.(*Kernel)
}

// String is the name, and after a slash the format if there is one.
func (k *Kernel) String() string { return strings.TrimSuffix(k.Name+"/"+k.Format, "/") }

// IR returns the description as it is built.
func (k *Kernel) IR() (*ir.Kernel, error) { return k.build() }

// AxesAmong returns those of the named axes that the kernel has.
func (k *Kernel) AxesAmong(names ...string) []string {
	built, err := k.IR()
	return slices.DeleteFunc(names, func(name string) bool { return err != nil || !slices.Contains(built.Axes, name) })
}

// plain has the kernels that take no constants, in the order of their declaration.
var plain []*Kernel

// register declares a kernel that takes no constants. An empty signature is its own.
func register(name, signature string, describe func(*ir.Builder)) *Kernel {
	k := declare(Kernel{Name: name, Signature: signature, Describe: describe})
	plain = append(plain, k)
	return k
}

// OnlyCPU reports whether a GPU has another kernel for this one's job.
func (k *Kernel) OnlyCPU() bool { return k == Merge || k == Argmax || k == Convolve || k == Delta }

// OnlyGPU reports whether it is such a kernel of a GPU's.
func (k *Kernel) OnlyGPU() bool {
	return k == MergeBatch || k == Shortlist || k == ConvolveBatch || k.Name == "DeltaBatch"
}

// Plain returns the kernels that take no constants, by name.
func Plain() []*Kernel {
	return slices.SortedFunc(slices.Values(plain), func(a, b *Kernel) int { return cmp.Compare(a.Name, b.Name) })
}

// All returns every kernel, for each codec and each of the weight formats. One shape of heads stands for all.
func All(formats []quant.Format) []*Kernel {
	all := append(slices.Concat(Plain(), Composed()), Read, Sweep, AttendBatch(Heads{Dim: 64, Group: 4, Span: 1}), DeltaBatch(Chunk))
	all = append(all, AttendPrompt(Heads{Dim: 64, Group: 4, Span: 8}))
	for _, c := range Codecs() {
		all = append(all, StoreKeys(c), StoreValues(c))
		for _, values := range Codecs() {
			all = append(all, Attend(c, values))
		}
	}
	for _, f := range formats {
		all = append(all, MatMul(f), Quantize(f), Repack(f), Embed(f), Peak(f, false), Peak(f, true))
		all = append(all, ExpertMatMuls(f)...)
		if f.Float == 0 {
			all = append(all, Unpack(f), MatMulUnpacked(f))
		}
	}
	seen := map[*Kernel]bool{} // formats share their activations' kernels, and their probes
	return slices.DeleteFunc(all, func(k *Kernel) bool {
		repeated := seen[k]
		seen[k] = true
		return repeated
	})
}

// Find returns the kernel of a name and a format among [All], or for any heads, joint formats or stages. It is nil if there is none.
func Find(name, format string, formats []quant.Format) *Kernel {
	all := All(formats)
	if h, ok := ParseHeads(format); ok {
		all = append(all, AttendBatch(h), AttendPrompt(h))
	} else if dim, err := strconv.Atoi(format); err == nil {
		all = append(all, DeltaBatch(dim))
	}
	if joint, ok := ParseJoint(format, formats); ok {
		all = append(all, JointMatMul(joint...))
	}
	if i := slices.IndexFunc(all, func(k *Kernel) bool { return k.Name == name && k.Format == format }); i >= 0 {
		return all[i]
	}
	return ParseFused(name, format, formats)
}

// apart is a number of rows that lie apart by a stride, which it declares as a parameter of that name.
func apart(b *ir.Builder, rows ir.Value, stride string) any { return ir.Strided(rows, b.Size(stride)) }

// roundUp is the least multiple of step that is at least n.
func roundUp(n ir.Value, step int) ir.Value { return n.Add(step - 1).Div(step).Mul(step) }
