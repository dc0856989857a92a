package verify

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func loaded(t *testing.T, k *kernels.Kernel, steps map[string]int, code []byte) abi.Variant {
	t.Helper()
	run, err := native.Load(code)
	if err != nil {
		t.Fatal(err)
	}
	return abi.Variant{Name: "loaded", Kernel: k.Name, Format: k.Format, Steps: steps, Run: run}
}

func q4K() *kernels.Kernel {
	f, _ := quant.Lookup("Q4_K")
	return kernels.MatMul(f)
}

func TestLoadedCodeEqualsTheInterpreter(t *testing.T) {
	for _, set := range emit.ISAs() {
		if set.Arch == "" || !slices.Contains(isa.Usable(), set.Name) {
			continue
		}
		for _, tokens := range []int{1, 9} { // The wider tile spills.
			s := codegen.Schedule{Axes: map[string]codegen.Split{"row": {Tile: 2, Lanes: set.Target.Lanes}, "token": {Tile: tokens}}}
			source, err := emit.Recipe{Name: "loaded", Description: "matmul", Describe: q4K().Describe, Schedule: s, ISA: set}.Emit(nil)
			if err == nil {
				err = Variant(loaded(t, q4K(), emit.Steps(s), source.Bytes), 2)
			}
			if err != nil {
				t.Errorf("%s, %d tokens: %v", set.Name, tokens, err)
			}
		}
	}
}

func TestLoadedCodeThatGoesWrongIsAnError(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the planted code is for linux/amd64")
	}
	const loadOut = "\x48\x8b\x7c\x24\x08" + "\x48\x8b\x47\x10"
	for name, c := range map[string]struct{ code, want string }{
		"idle":              {"\xc3", "of out is 0xff"},
		"illegal":           {"\x0f\x0b", "crashes"},
		"endless":           {"\xeb\xfe", "does not return"},
		"writing forwards":  {loadOut + "\x48\x89\x00" + "\x48\x83\xc0\x40" + "\xeb\xf7", "crashes"},
		"writing backwards": {loadOut + "\x48\x89\x00" + "\x48\x83\xe8\x40" + "\xeb\xf7", "crashes"},
	} {
		if err := Variant(loaded(t, q4K(), nil, []byte(c.code)), 1); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
