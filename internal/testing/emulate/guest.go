package emulate

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

// description is what testdata/guest says of itself.
type description struct {
	Sets     []string
	Variants []abi.Variant
}

func (k *Kernels) describe(t testing.TB, cpu CPU) (d description) {
	t.Helper()
	if err := json.Unmarshal(Output(t, k.arch, cpu, k.guest), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// Sets returns the instruction sets that package isa finds on the host or on one of QEMU's CPUs.
func (k *Kernels) Sets(t testing.TB, cpu CPU) []string {
	t.Helper()
	return k.describe(t, cpu).Sets
}

// guestCall is a [Call] without the kernel's body.
type guestCall struct {
	Name           string
	Code           []byte
	Buffers        []*ir.Buffer
	Params         []uint32
	Before, After  [][]byte
	Guarded, AtEnd bool
}

// runGuest starts the guest again after a call that kills it.
func (k *Kernels) runGuest(t testing.TB, cpu CPU, calls []Call) (errs []error) {
	t.Helper()
	var all []guestCall
	for _, c := range calls {
		all = append(all, guestCall{
			c.Name, c.Code, c.Trial.Kernel.Buffers, c.Trial.Params, c.Trial.Before, c.Trial.After, c.Guard != Poison, c.Guard == PageAfter,
		})
	}
	for dir := t.TempDir(); len(errs) < len(calls); {
		var file bytes.Buffer
		if err := gob.NewEncoder(&file).Encode(all[len(errs):]); err != nil {
			t.Fatal(err)
		}
		line := commandLine(k.arch, cpu, k.guest, testenv.Write(t, dir, "calls", file.Bytes()))
		verdicts, death := testenv.Command{Dir: dir}.Try(t, line[0], line[1:]...)
		for verdict := range strings.Lines(string(verdicts)) {
			var err error
			if verdict != "\n" {
				err = errors.New(strings.TrimSpace(verdict))
			}
			errs = append(errs, err)
		}
		switch unfinished := len(errs) < len(calls); {
		case unfinished != (death != nil):
			t.Fatalf("the guest judged %d of %d calls, and ended with: %v", len(errs), len(calls), death)
		case unfinished:
			errs = append(errs, death)
		}
	}
	return errs
}
