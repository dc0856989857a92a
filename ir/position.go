package ir

import (
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
)

// A stack is the program counters of some calls, the innermost first. Finding their lines is slow, and is left until
// there is an error.
type stack []uintptr

// These are how many calls to record. The first is enough for any path from a description to [Builder.place].
const (
	shallow = 16
	deepest = 64
)

func callers(depth int) stack {
	pcs := make([]uintptr, depth)
	return pcs[:runtime.Callers(3, pcs)]
}

// String is the position of the innermost call from outside this package, or "".
func (s stack) String() string {
	inside := reflect.TypeFor[Node]().PkgPath() + "."
	for frames, more := runtime.CallersFrames(s), len(s) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.HasPrefix(f.Function, inside) {
			return fmt.Sprintf("%s:%d", filepath.Base(f.File), f.Line)
		}
	}
	return ""
}

// Position is the description's file and line that first made the node, such as "gemm.go:12". It is "" unless some target
// may lack the node: an access to memory, a 64-bit value, a population count or an integer division, or what a pass made of one.
func (n *Node) Position() string { return n.origin.String() }

// locate gives a new node its position.
func (b *Builder) locate(n *Node) {
	divides := n.Type == Int && (n.Op == OpDiv || n.Op == OpRem)
	switch {
	case n.origin != nil:
	case b.lowering:
		n.origin = b.origin
	case n.Type.IsWide() || n.Op == OpConvert || n.Op == OpPopCount || divides || n.Op.Loads() || n.Op.Stores():
		n.origin = callers(shallow)
	}
}
