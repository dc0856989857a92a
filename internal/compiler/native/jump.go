//go:build amd64 || arm64

package native

import "github.com/crown/crown/codegen/abi"

//go:noescape
func jump(args *abi.Args, code *byte)
