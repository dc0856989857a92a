//go:build !linux

package child

import "os/exec"

// bindToParent does nothing here. A child still leaves when its input ends.
func bindToParent(*exec.Cmd) (release func()) { return func() {} }
