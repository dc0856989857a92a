//go:build linux && !nogpu

package cutest

import "github.com/ebitengine/purego"

// callback returns [serve] as a C function.
var callback = func() uintptr { return purego.NewCallback(serve) }
