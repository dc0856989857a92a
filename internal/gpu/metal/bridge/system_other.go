//go:build !darwin || nogpu

package bridge

import (
	"errors"
	"runtime"
)

func system() (Runtime, error) {
	if runtime.GOOS == "darwin" {
		return nil, errors.New("this build of Crown has no GPU support")
	}
	return nil, errors.New("only macOS has Metal")
}
