package vktest

import (
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
)

func TestValidateCanFail(t *testing.T) {
	if Validate(t, irtest.Ints(0x07230203, 0x010300, 0, 1, 0)) == nil {
		t.Error("a module with no instructions is valid")
	}
}
