//go:build amd64 || arm64

package jump

import "github.com/crown/crown/codegen/abi"

// To runs the code. It never grows the stack.
//
//go:noescape
func To(args *abi.Args, code *byte)
