package device_test

import (
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.OnCPU(m) }
