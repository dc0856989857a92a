//go:build unix

package verify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ragged is [Draw] without the interpreter, which is most of its cost.
func ragged(t *testing.T, v abi.Variant, n int) Trial {
	source := irtest.NewSource(n)
	source.Steps = v.Steps
	trial, err := bind(v, func(t irtest.T, k *kernels.Kernel) irtest.Args { return irtest.Draw(t, k, source) })
	must(t, err)
	return trial
}

func TestVariantsStayBetweenGuardPages(t *testing.T) {
	trials := 1
	if testenv.Full() {
		trials = 12
	}
	for _, v := range runnable() {
		t.Run(v.Name, func(t *testing.T) {
			for n := range trials {
				trial := ragged(t, v, n)
				must(t, trial.Guarded(v.Run, false))
				must(t, trial.Guarded(v.Run, true))
			}
		})
	}
}

// adders returns each instruction set's variant of one kernel.
func adders(t *testing.T) []abi.Variant {
	all := slices.DeleteFunc(runnable(), func(v abi.Variant) bool { return v.Kernel != "Add" })
	if len(all) == 0 {
		t.Fatal("there is no variant of Add")
	}
	return all
}

func TestGuardPagesFindAStrayByte(t *testing.T) {
	for _, v := range adders(t) {
		for shift, atEnd := range map[int]bool{-1: false, 1: true} {
			stray := func(a *abi.Args) { a.Buffers[0] = unsafe.Add(a.Buffers[0], shift); v.Run(a) }
			if ragged(t, v, 0).Guarded(stray, atEnd) == nil {
				t.Errorf("%s was not stopped with a buffer moved by %d", v.Name, shift)
			}
		}
	}
}

func TestAFileThatShrinksUnderAKernelIsNamed(t *testing.T) {
	for _, v := range adders(t) {
		trial, path := ragged(t, v, 0), filepath.Join(t.TempDir(), "weights")
		must(t, os.WriteFile(path, trial.Before[0], 0o666))
		f, err := mmap.Open(path)
		must(t, err)
		must(t, os.Truncate(path, 0))
		_, _ = trial.Result(func(a *abi.Args) {
			a.Buffers[0] = unsafe.Pointer(&f.Data[0])
			err = mmap.Guard(func() error { v.Run(a); return nil })
		})
		if must(t, f.Close()); err == nil || !strings.Contains(err.Error(), path+" shrank") {
			t.Errorf("%s: got %v", v.Name, err)
		}
	}
}
