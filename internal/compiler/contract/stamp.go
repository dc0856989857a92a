// Package contract checks what generated code takes on trust: that it was made from the description at hand, and that a
// call's arguments suit it. The code itself checks nothing.
package contract

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/crown/crown/ir"
)

// semantics is raised whenever an op's meaning changes, since code that was generated before then computes something else.
const semantics = 2

// Stamp adds a description's hash to the hash of a variant's code.
func Stamp(hash string, k *ir.Kernel) string {
	nameless := *k
	nameless.Name = ""
	return fmt.Sprintf("%s/%.8x", hash, sha256.Sum256(fmt.Append(nil, semantics, k.Params, &nameless)))
}

// Foreign reports whether a variant's hash has the stamp of another description than k.
func Foreign(hash string, k *ir.Kernel) bool {
	code, _, stamped := strings.Cut(hash, "/")
	return stamped && hash != Stamp(code, k)
}
