package override

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/ir/quant"
)

func addShader(t *testing.T) []byte {
	e, _ := gpu.Named("add_gpu")
	shader, err := e.Emit(gpu.Baseline(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return shader.Code
}

func TestDamagedSPIRVIsRefusedWithoutTools(t *testing.T) {
	t.Setenv("PATH", "")
	code := addShader(t)
	replace := func(from, to string) []byte { return bytes.Replace(code, []byte(from), []byte(to), 1) }
	for _, c := range []struct {
		extension, reason string
		data              []byte
	}{
		{".spv", "does not start as", nil},
		{".spv", "does not start as", []byte("; SPIR-V\n; Version: 1.3\n")},
		{".spv", "whole number of words", append(slices.Clone(code), '\n')},
		{".spv", "header is damaged", replace("\x00\x03\x01\x00", "\x00\x03\x02\x00")},
		{".spv", "is SPIR-V 1.6", replace("\x00\x03\x01\x00", "\x00\x06\x01\x00")},
		{".spv", "does not end", code[:len(code)-4]},
		{".spv", "damaged or cut short", append(slices.Clone(code), 0, 0, 0, 0)},
		{".spv", `entry point called "main"`, replace("main", "mane")},
		{".spv", "uses binding 9", replace("\x21\x00\x00\x00\x01\x00\x00\x00", "\x21\x00\x00\x00\x09\x00\x00\x00")},
		{".spvasm", "needs spirv-as", []byte("OpNop")},
	} {
		path := filepath.Join(t.TempDir(), "add_gpu"+c.extension)
		if err := os.WriteFile(path, c.data, 0o666); err != nil {
			t.Fatal(err)
		}
		s, err := Read(filepath.Dir(path), nil)
		if err == nil {
			_, _, err = s.GPU(t.Context(), spirv, "add_gpu", code)
		}
		if !errors.As(err, new(Error)) || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("got %v, want %q", err, c.reason)
		}
	}
}

func TestEveryCutOfAModuleIsRefused(t *testing.T) {
	code, random := addShader(t), rand.New(rand.NewPCG(1, 2))
	for n := range code {
		cut := slices.Clone(code[:n])
		if _, err := inspect(cut); err == nil {
			t.Errorf("the first %d of %d bytes passed", n, len(code))
		}
		if n > 0 { // nor may other damage panic
			cut[random.IntN(n)] = byte(random.Uint32())
			_, _ = inspect(cut)
		}
	}
}

func TestEveryArchitecturesVariantsAreKnown(t *testing.T) {
	for _, e := range catalogue.Entries(quant.All()) {
		if err := checkName(File{e.Name(), e.Name() + ".s", asm}); (err == nil) != (e.ISA.Arch != "") {
			t.Errorf("%s: %v", e.Name(), err)
		}
	}
}
