package cpu

import (
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func TestAWrongTileNoLongerFillsIn(t *testing.T) {
	format, _ := quant.Lookup("Q4_0")
	f := matMuls([]string{"portable"}, format)
	tokens := f.selected(abi.Few).size + 1
	narrow := f.cover(tokens).rest.Variant
	if err := f.table.Check(narrow); err != nil || f.cover(tokens).padded != tokens {
		t.Fatalf("a sound tile: %v, and %+v", err, f.cover(tokens))
	}
	narrow.Run = func(*abi.Args) {}
	if err := f.table.Check(narrow); err == nil || f.cover(tokens).rest.Name == narrow.Name {
		t.Errorf("a tile that does nothing: %v, and %+v", err, f.cover(tokens))
	}
}

// No variant runs here, so any amd64 host can stand in for either maker's.
func TestAShippedDefaultHoldsOnlyForItsMaker(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the variants are amd64's")
	}
	defer func(own string) { cpuid.CPU.BrandName = own }(cpuid.CPU.BrandName)
	for _, format := range quant.All() {
		for brand, want := range map[string]bool{"Intel(R) Xeon(R) Platinum 8481C": format.Name != "Q8_0", "AMD EPYC 9654": format.Float != 0} {
			cpuid.CPU.BrandName = brand
			v := matMuls([]string{"portable", "avx2", "avx512", "avx512vnni"}, format).selected(abi.One)
			if strings.Contains(v.Schedule, "prefetch") != want {
				t.Errorf("%s decodes with %s", brand, v.Name)
			}
		}
	}
}

func matMuls(isas []string, f quant.Format) *family {
	table := dispatch.ForCPU(isas, 1)
	d := &cpu{table: table, variants: &library{table: table, all: table.Runnable()}, families: map[familyKey]*family{}}
	return d.family("token", kernels.MatMul(f), kernels.MatMulUnpacked(f))
}
