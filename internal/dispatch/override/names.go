package override

import (
	"slices"
	"strings"
	"sync"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/compiler/emit"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// gpuEntries has every GPU's bases, but for their shapes: between them, these targets have each feature that adds one.
var gpuEntries = sync.OnceValue(func() (all []gpu.Entry) {
	for _, l := range []gpu.Language{gpu.SPIRV, gpu.PTX, gpu.MSL} {
		all = append(all, gpu.Usual(l).Entries()...)
	}
	return all
})

// checkName refuses a file whose stem is no variant in its language.
func checkName(f File) error {
	var names []string
	if f.Language != asm {
		if _, ok := gpu.Named(f.Variant); ok {
			return nil
		}
		for _, e := range gpuEntries() {
			names = append(names, e.Name())
		}
	} else {
		for _, v := range kernelsgen.Variants() {
			if v.ISA != emit.Portable {
				names = append(names, v.Name)
			}
		}
		if slices.Contains(names, f.Variant) {
			return nil
		}
		if e, ok := catalogue.Named(f.Variant); ok && e.ISA.Name != emit.Portable {
			return nil
		}
	}
	if len(names) == 0 {
		return Errorf("%s is named for no variant", f.Path)
	}
	stem := strings.ToLower(f.Variant)
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a, stem) - distance(b, stem) })
	return Errorf("%s is named for no variant; the nearest is %s%s", f.Path, nearest, f.extension())
}

// distance is the fewest bytes to insert, delete or replace to make one string the other.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
