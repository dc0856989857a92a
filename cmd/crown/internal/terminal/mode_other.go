//go:build !linux && !darwin

package terminal

import (
	"errors"
	"os"
)

// stopEditing leaves a Windows console its own editor.
func stopEditing(*os.File) (typed []byte, restore func(), _ error) {
	return nil, nil, errors.ErrUnsupported
}
