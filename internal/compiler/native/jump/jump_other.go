//go:build !amd64 && !arm64

package jump

import "github.com/crown/crown/codegen/abi"

// To is never reached here, where no variant is assembly.
func To(*abi.Args, *byte) { panic("jump: this architecture has no assembly kernels") }
