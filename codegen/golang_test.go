package codegen_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func TestGoRefusesWhatItCannotPrint(t *testing.T) {
	declare := func(n int, one func(b *ir.Builder, name string)) *ir.Kernel {
		return irtest.Build(t, func(b *ir.Builder) {
			for i := range n {
				one(b, fmt.Sprint("x", i))
			}
		})
	}
	for want, k := range map[string]*ir.Kernel{
		"more than 8 buffers": declare(abi.MaxBuffers+1, func(b *ir.Builder, name string) { b.Input(name) }),
		"has 17 parameters":   declare(abi.MaxParams+1, func(b *ir.Builder, name string) { b.Size(name) }),
		"bytes of scratch":    declare(1, func(b *ir.Builder, name string) { b.Scratch(name, abi.ScratchBytes+1) }),
		"has 4 lanes":         mustLower(t, declare(0, nil), codegen.Schedule{}, codegen.Target{Lanes: 4}),
		"portable Go has no dot4": irtest.Build(t, func(b *ir.Builder) {
			n := b.Size("n")
			b.Output("out").Store(ir.I32, n, b.Emit(ir.Node{Op: ir.OpDot4}, n, n, n))
		}),
	} {
		if _, err := codegen.Go("f", k); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
