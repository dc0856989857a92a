package verify

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

func runnable() []abi.Variant {
	return slices.DeleteFunc(kernelsgen.Variants(), func(v abi.Variant) bool { return !slices.Contains(isa.Usable(), v.ISA) })
}

func TestVariantsEqualTheInterpreter(t *testing.T) {
	for _, v := range runnable() {
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			if err := Variant(v, max(irtest.Trials(v.Format, testenv.Full(), 2, 12), 1)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestPlantedFaultsAreFound(t *testing.T) {
	all := runnable()
	good := all[slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == "matmul_q4_0_portable_1x1" })]
	for want, fault := range map[string]func(*abi.Args){
		"of out is 0xff": func(a *abi.Args) { a.Params[0] = (a.Params[0] + 1) / 2; good.Run(a) },
		"outside out":    func(a *abi.Args) { good.Run(a); *(*byte)(unsafe.Add(a.Buffers[2], -1)) = 0 },
		"of w is":        func(a *abi.Args) { good.Run(a); *(*byte)(a.Buffers[0]) ^= 1 },
	} {
		bad := good
		bad.Run = fault
		if err := Variant(bad, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
