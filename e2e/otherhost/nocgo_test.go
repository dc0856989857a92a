//go:build !cgo || !linux

package otherhost

import (
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestDumpedShaders(t *testing.T) { testenv.Missing(t, "cgo on Linux") }
