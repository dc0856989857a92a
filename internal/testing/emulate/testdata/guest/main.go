// Guest carries kernels_gen into an emulator. Its trials come ready made, as the interpreter would crawl there.
//
// With no argument it describes itself in JSON. Given a file of calls, it prints a line for each: what was wrong, if
// anything.
package main

import (
	"encoding/gob"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// call mirrors guestCall in package emulate.
type call struct {
	Name           string
	Code           []byte
	Buffers        []*ir.Buffer
	Params         []uint32
	Before, After  [][]byte
	Guarded, AtEnd bool
}

// enter calls the ABI0 function at code.
func enter(code *byte, args *abi.Args)

func main() {
	if len(os.Args) == 1 {
		describe()
		return
	}
	file, err := os.Open(os.Args[1])
	must(err)
	var calls []call
	must(gob.NewDecoder(file).Decode(&calls))
	for _, c := range calls {
		trial := verify.Trial{Kernel: &ir.Kernel{Buffers: c.Buffers}, Params: c.Params, Before: c.Before, After: c.After, Uncontained: true}
		if c.Guarded {
			err = trial.RunGuarded(c.run, c.AtEnd)
		} else {
			err = trial.Run(c.run)
		}
		if err != nil {
			fmt.Print(err)
		}
		fmt.Println()
	}
}

func describe() {
	type variant struct {
		abi.Variant
		Run, Leaf *struct{} // hide the functions, which JSON refuses
	}
	var variants []variant
	for _, v := range kernelsgen.Variants() {
		variants = append(variants, variant{Variant: v})
	}
	must(json.NewEncoder(os.Stdout).Encode(map[string]any{"Sets": isa.Usable(), "Variants": variants}))
}

// run enters a copy of the code in fresh memory, or else the variant of that name.
func (c call) run(args *abi.Args) {
	if c.Code == nil {
		all := kernelsgen.Variants()
		all[slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == c.Name })].Run(args)
		return
	}
	fresh, err := syscall.Mmap(-1, 0, len(c.Code), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	must(err)
	copy(fresh, c.Code)
	must(syscall.Mprotect(fresh, syscall.PROT_READ|syscall.PROT_EXEC))
	enter(&fresh[0], args)
	must(syscall.Munmap(fresh))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
