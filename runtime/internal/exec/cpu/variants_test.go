package cpu

import (
	"runtime"
	"slices"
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

// No variant runs here, so any amd64 host can stand in for either vendor's.
func TestOnlyAMDDecodesWithoutPrefetching(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the variants are amd64's")
	}
	defer func(own cpuid.Vendor) { cpuid.CPU.VendorID = own }(cpuid.CPU.VendorID)
	isas := []string{"portable", "avx2", "avx512", "avx512vnni"}
	for _, format := range quant.All() {
		defaults := func(vendor cpuid.Vendor) (names []string) {
			cpuid.CPU.VendorID = vendor
			for _, class := range []abi.Classes{abi.One, abi.Few, abi.Many} {
				names = append(names, matMuls(isas, format).selected(class).Name)
			}
			return names
		}
		want := defaults(cpuid.Intel)
		if !strings.HasSuffix(want[0], "_32x1p2") {
			t.Errorf("Intel decodes with %s", want[0])
		}
		if format.Float == 0 {
			want[0] = strings.Replace(want[0], "32x1p2", "16x1", 1)
		}
		if got := defaults(cpuid.AMD); !slices.Equal(got, want) {
			t.Errorf("AMD's defaults are %v, want %v", got, want)
		}
	}
}

func matMuls(isas []string, f quant.Format) *family {
	table := dispatch.ForCPU(isas, 1)
	d := &cpu{table: table, variants: &library{all: table.Runnable()}, families: map[familyKey]*family{}}
	return d.family("token", kernels.MatMul(f), kernels.MatMulUnpacked(f))
}
