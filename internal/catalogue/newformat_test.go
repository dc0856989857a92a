package catalogue_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/ir/quant"
)

func TestAFormatThatIsDataAloneRunsThroughEveryEmitter(t *testing.T) {
	t.Parallel()
	f := irtest.ThreeBit().Format
	entries := slices.DeleteFunc(catalogue.Entries([]quant.Format{f}), func(e catalogue.Entry) bool { return e.Kernel.Weights.Name == "" })
	files, err := catalogue.Package("kernelsgen", entries)
	if err != nil {
		t.Fatal(err)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			k := emulate.Build(t, arch, files)
			for _, isa := range emit.ISAs() {
				if isa.Arch != "" && isa.Arch != arch {
					continue
				}
				t.Run(isa.Name, func(t *testing.T) {
					variants := k.Of(isa.Name)
					if !slices.ContainsFunc(variants, func(v abi.Variant) bool { return v.Kernel == "MatMul" && v.Format == f.Name }) {
						t.Fatal("there is no matmul")
					}
					k.Verify(t, k.Least(t, isa.Name), variants)
				})
			}
		})
	}
}
