package spirv_test

import (
	"go/types"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/spirv"
)

func TestNumbersAreTheHeaders(t *testing.T) {
	headers := vktest.ReadHeaders(t, "spirv/unified1/spirv.h", "spirv/unified1/GLSL.std.450.h")
	for _, object := range vktest.Declarations(t, "spec.go") {
		if c, ok := object.(*types.Const); ok {
			headers.Claim(headers.Name("Spv", c.Name()), c.Val())
		}
	}
	if err := headers.Check(); err != nil {
		t.Error(err)
	}
}

func TestAProgramForAnotherDeviceIsRefused(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) { b.Output("out").Store(ir.I32, b.Int(0), b.Int(1)) })
	k.Subgroup, k.Matrix = 32, ir.Shape{M: 16, N: 8, K: 16}
	for want, features := range map[string]spirv.Features{
		"subgroups of 32":     {Subgroup: 64, Matrix: k.Matrix},
		"matrices of 16x8x16": {Subgroup: 32},
	} {
		if _, err := spirv.Emit(k, features); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
