//go:build !amd64 && !arm64

package native

import "github.com/crown/crown/codegen/abi"

// jump is never reached here, where no variant is assembly.
func jump(*abi.Args, *byte) { panic("native: this architecture has no assembly kernels") }
