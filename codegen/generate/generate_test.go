package generate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

type axes = map[string]codegen.Split

// sums adds up each column, with a schedule for each of the tiles.
func sums(name string, tiles ...int) Kernel {
	return Kernel{name, func(b *ir.Builder) {
		x, out, rows, columns := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("rows"), b.Size("columns")
		b.For("column", columns, func(c ir.Value) {
			out.Set(c, b.Accumulate("row", rows, b.Float(0), func(r, sum ir.Value) ir.Value {
				return sum.Add(x.At(r.Mul(columns).Add(c)))
			}))
		})
	}, func(lanes int) (all []codegen.Schedule) {
		for _, tile := range tiles {
			all = append(all, codegen.Schedule{Axes: axes{"column": {Tile: tile, Lanes: lanes}}})
		}
		return all
	}}
}

func under(k Kernel, schedules ...axes) Kernel {
	k.Schedules = func(int) (all []codegen.Schedule) {
		for _, a := range schedules {
			all = append(all, codegen.Schedule{Axes: a})
		}
		return all
	}
	return k
}

// byteDots multiplies each row's four bytes by one vector's.
var byteDots = Kernel{"Dots", func(b *ir.Builder) {
	w, x, out := b.Input("w").Array(ir.U8), b.Input("x").Array(ir.I8), b.Output("out").Array(ir.I32)
	b.For("row", b.Size("rows"), func(row ir.Value) {
		out.Set(row, b.Sum("i", 4, func(i ir.Value) ir.Value { return w.At(row.Mul(4).Add(i)).And(15).Mul(x.At(i)) }))
	})
}, func(lanes int) []codegen.Schedule { return []codegen.Schedule{{Axes: axes{"row": {Lanes: lanes}}}} }}

// awkward has what is legal in a description and not in Go's source: axes named like registers, axes whose names and
// loop numbers run together, and constants that Go's compiler would fold by its own rules.
var awkward = under(Kernel{Name: "Awkward", Describe: func(b *ir.Builder) {
	masks, out, n := b.Output("masks").Array(ir.I32), b.Output("out").Array(ir.F32), b.Size("n")
	for _, axis := range []string{"i1", "K", "R", "X", "a", "b", "c", "d", "e", "f", "i"} {
		b.For(axis, n, func(i ir.Value) { masks.Set(i, masks.At(i).Add(1)) })
	}
	out.Set(b.Int(0), b.Float(1).Div(0))
	out.Set(b.Int(1), b.Float(1e30).Mul(1e30))
	masks.Set(b.Int(0), b.Int(-1).Shr(n))
}}, nil)

func write(t *testing.T, dir string, kernels ...Kernel) (notes, files []string) {
	t.Helper()
	notes, err := Package(dir, "p", kernels...)
	if err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	return notes, files
}

func TestThePackageCompilesOutsideTheModule(t *testing.T) {
	dir := t.TempDir()
	notes, files := write(t, dir, sums("Sums", 1, 2, 2), byteDots, awkward)
	if len(notes) > 0 {
		t.Errorf("notes: %q", notes)
	}
	for name, want := range map[string]bool{
		"dots_avxvnni_amd64.s": true, "dots_avx512vnni_amd64.s": true, "dots_sdot_arm64.s": true,
		"sums_avx2_amd64.s": true, "sums_avxvnni_amd64.s": false, "sums_sdot_arm64.s": false,
	} {
		if slices.Contains(files, name) != want {
			t.Errorf("%s: want %v, among %v", name, want, files)
		}
	}
	for name, text := range map[string]string{
		"go.mod": "module example.com/p\ngo 1.26.0\n", "go.work": fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", testenv.Root()),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, arch := range []string{"amd64", "arm64"} {
		build := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "build", ".")
		build.Dir = dir
		build.Env = append(build.Environ(), "GOARCH="+arch, "CGO_ENABLED=0", "GOWORK="+filepath.Join(dir, "go.work"))
		if out, err := build.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", arch, err, out)
		}
	}
}

func TestSchedulesThatDoNotSuitATargetAreNoted(t *testing.T) {
	for _, c := range []struct {
		kernel          Kernel
		variant, reason string
		kept            bool
	}{
		{sums("K", 1, 20), "k_avx2_column_tile20_lanes8", "overflows the registers", true},
		{sums("K", 1, 200), "k_avx512_column_tile200_lanes16", "too many to spill", false},
		{under(sums("K"), nil, axes{"column": {Lanes: 8}}), "k_neon_column_lanes8", "takes 8 lanes, but the target has 4", false},
	} {
		dir := t.TempDir()
		notes, _ := write(t, dir, c.kernel)
		if !slices.ContainsFunc(notes, func(n string) bool { return strings.Contains(n, c.variant) && strings.Contains(n, c.reason) }) {
			t.Errorf("got %q, want %s to have %q", notes, c.variant, c.reason)
		}
		amd64, _ := os.ReadFile(filepath.Join(dir, "registry_amd64.go"))
		arm64, _ := os.ReadFile(filepath.Join(dir, "registry_arm64.go"))
		if kept := strings.Contains(string(amd64)+string(arm64), c.variant); kept != c.kept {
			t.Errorf("%s is kept: %v", c.variant, kept)
		}
	}
}

func TestAKernelThatIsGoneLosesItsFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "old_mine.go"), []byte("package p\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	write(t, dir, sums("Old", 1))
	_, files := write(t, dir, sums("New", 1))
	if old := slices.DeleteFunc(files, func(name string) bool { return !strings.HasPrefix(name, "old") }); fmt.Sprint(old) != "[old_mine.go]" {
		t.Errorf("%v are left", old)
	}
}

func TestAFaultyKernelWritesNothing(t *testing.T) {
	good := sums("Good", 1)
	described := func(describe func(*ir.Builder)) Kernel { return under(Kernel{Name: "K", Describe: describe}, nil) }
	threeAxes := func(b *ir.Builder) {
		out := b.Output("out").Array(ir.I32)
		for _, axis := range []string{"i", "j", "i_tile2_j"} {
			b.For(axis, 4, func(i ir.Value) { out.Set(i, i) })
		}
	}
	clash := under(described(threeAxes), axes{"i": {Tile: 2}, "j": {Tile: 2}}, axes{"i_tile2_j": {Tile: 2}})
	for want, kernels := range map[string][]Kernel{
		"no kernels":                   nil,
		`kernel "../k": a name is`:     {good, sums("../k", 1)},
		"two kernels are named GOOD":   {good, sums("GOOD", 1)},
		"has no Describe":              {good, {Name: "K"}},
		"no schedule for 1 lane":       {good, sums("K")},
		"axis row runs in order":       {good, under(sums("K"), axes{"row": {Tile: 2}})},
		`axis "colum", but those that`: {good, under(sums("K"), axes{"colum": {Tile: 2}})},
		"axis column by a negative":    {good, sums("K", -2)},
		"that nothing bounds":          {good, described(func(b *ir.Builder) { out := b.Output("out").Array(ir.I32); out.Set(out.At(b.Int(0)), b.Int(1)) })},
		"stores nothing":               {good, described(func(*ir.Builder) {})},
		"generate_test.go:":            {good, described(func(b *ir.Builder) { b.Int(1).Add(0.5) })},
		"would both be named":          {clash},
	} {
		dir := filepath.Join(t.TempDir(), "p")
		if _, err := Package(dir, "p", kernels...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s: the folder was made", want)
		}
	}
	if _, err := Package(t.TempDir(), "my-kernels", good); err == nil {
		t.Error("a package's name has a hyphen")
	}
}
