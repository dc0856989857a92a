// Gen writes the package kernels.
package main

import (
	"github.com/crown/crown/codegen/generate"

	"example.com/nearest/describe"
)

func main() {
	generate.Main("kernels", generate.Kernel{Name: "Distances", Describe: describe.Distances})
}
