//go:build !amd64 && !arm64

package override

import "github.com/crown/crown/codegen/abi"

// jump is never reached here, where no variant is assembly.
func jump(*abi.Args, *byte) { panic("override: this architecture has no assembly kernels") }
