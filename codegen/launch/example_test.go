package launch_test

import (
	"fmt"
	"log"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
)

// A generated package exports such a kernel for each of its functions.
func ExampleKernel_Install() {
	nothing := func(*abi.Args) {}
	kernel := launch.New(launch.Signature{Name: "Idle"}, []abi.Variant{
		{Name: "first", Kernel: "Idle", ISA: "portable", Run: nothing},
		{Name: "second", Kernel: "Idle", ISA: "portable", Run: nothing},
	})
	before, _ := kernel.Serving()
	if err := kernel.Install(kernel.Variants()[1]); err != nil {
		log.Fatal(err)
	}
	after, _ := kernel.Serving()
	fmt.Println(before.Name, after.Name)
	// Output: first second
}
