// Package dispatch decides which variant of a kernel serves, and is what the tuner and the benchmarks see of a model.
package dispatch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/tune/sidecar"
)

// Key is a place that one variant holds.
type Key struct {
	Device         string // as its box names it
	Kernel, Format string
	Class          abi.Classes // just one
}

// ClassOf is the class of a call with n tokens or queries.
func ClassOf(n int) abi.Classes {
	switch {
	case n == 1:
		return abi.One
	case n <= abi.MaxFew:
		return abi.Few
	}
	return abi.Many
}

var classNames = map[abi.Classes]string{abi.One: "one", abi.Few: "few", abi.Many: "many"}

// String is the slot's key in a sidecar, such as "MatMul/Q4_0/one".
func (s Key) String() string {
	return strings.ReplaceAll(s.Kernel+"/"+s.Format+"/"+classNames[s.Class], "//", "/")
}

// Tunable is a slot and the variants that may hold it.
type Tunable struct {
	Key
	Default    abi.Variant
	Selected   abi.Variant
	Candidates []abi.Variant
	Box        sidecar.Box                       // that a crown would hold for
	Check      func(candidate abi.Variant) error // against the interpreter
}

// Knob is one of the runtime's numbers that changes only its speed.
type Knob struct {
	Name    string      // its key in a sidecar, such as "threads/one"
	Class   abi.Classes // of the passes that it bears on
	Values  []int       // that are worth a race
	Default int
	Value   *int // may be changed between passes
	Box     sidecar.Box
}

// Cost is what a kind of dispatch has taken and done.
type Cost struct {
	Name        string
	Calls       int
	Time        time.Duration
	Bytes, MACs int64 // of weights or cache read, and multiply-adds
}

// Costs has one entry for each kind of dispatch.
type Costs []Cost

// Add adds to the entry of the same name.
func (all *Costs) Add(c Cost) {
	if i := slices.IndexFunc(*all, func(other Cost) bool { return other.Name == c.Name }); i >= 0 {
		(*all)[i] = (*all)[i].Plus(c)
	} else {
		*all = append(*all, c)
	}
}

// Total adds up all entries.
func (all Costs) Total() (total Cost) {
	for _, c := range all {
		total = total.Plus(c)
	}
	return total
}

// Plus adds d to c.
func (c Cost) Plus(d Cost) Cost {
	return Cost{c.Name, c.Calls + d.Calls, c.Time + d.Time, c.Bytes + d.Bytes, c.MACs + d.MACs}
}

// Executor is a device with a model on it. No pass may run while a method does.
type Executor interface {
	// Tunables lists the slots that the model can use.
	Tunables() []Tunable
	// Select gives a slot to one of its candidates.
	Select(s Key, variant string) error
	// Knobs lists the numbers that are left to the tuner.
	Knobs() []Knob
	// Shorten lets later passes stop after so many layers, which leaves their results undefined. 0 ends that.
	Shorten(layers int)
	// Dispatches counts the dispatches of the last pass that used the slot.
	Dispatches(s Key) int
	// Repeat runs the first n of those again with the slot's present holder, and returns their cost.
	Repeat(s Key, n int) (Cost, error)
	// Weights returns the weights if they are all in the host's memory, and otherwise nil.
	Weights() []byte
	// Profile returns the costs since the last call, and says whether to count from now on.
	Profile(on bool) Costs
}

// Tuning is a loaded model's track and settings.
type Tuning struct {
	Executor // nil if the model is closed
	Box      sidecar.Box
	Crowned  *[]Key   // those that a race has decided
	Pinned   []Key    // those that --pin has
	Edited   bool     // some kernels are overridden
	Embeds   bool     // the model makes no text, which a race needs
	Traffic  *Traffic // if its experts are streamed

	Where                                    string // the device and its share, in words
	Name, TuneFile                           string
	Threads, BatchThreads, MicroBatch, Vocab int
}

// Tokens returns n token ids that stand for a prompt where only time matters.
func (p Tuning) Tokens(n int) []int32 {
	random, ids := rand.New(rand.NewPCG(uint64(n), 0)), make([]int32, n)
	for i := range ids {
		ids[i] = random.Int32N(int32(p.Vocab))
	}
	return ids
}
