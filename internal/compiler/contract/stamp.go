// Package contract checks what generated code takes on trust: that it was made from the description at hand, and that a
// call's arguments suit it. The variants themselves check nothing.
package contract

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/ir"
)

// semantics is raised whenever an op's meaning changes, or what a variant asks of its caller, since code that was generated
// before then does something else.
const semantics = 3

// Stamp adds a description's hash to the hash of a variant's code.
func Stamp(hash string, k *ir.Kernel) string { return hash + "/" + stamp(k) }

func stamp(k *ir.Kernel) string {
	nameless := *k
	nameless.Name = ""
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, semantics, k.Params, &nameless)))
}

// Signature is what package launch knows of a description.
func Signature(k *ir.Kernel) launch.Signature {
	s := launch.Signature{Name: k.Name, Stamp: stamp(k), Buffers: len(k.Arguments())}
	for _, p := range k.Params {
		s.Params = append(s.Params, p.Name)
	}
	return s
}

// Foreign reports whether a variant's hash has the stamp of another description than k.
func Foreign(hash string, k *ir.Kernel) bool {
	code, _, stamped := strings.Cut(hash, "/")
	return stamped && hash != Stamp(code, k)
}
