// Gen writes the gallery's package of kernels.
package main

import (
	"github.com/crown/crown/codegen/generate"
	"github.com/crown/crown/examples/gallery"
)

func main() {
	generate.Main("kernels",
		generate.Kernel{Name: "Gemm", Describe: gallery.Gemm},
		generate.Kernel{Name: "Dots", Describe: gallery.Dots},
		generate.Kernel{Name: "L2", Describe: gallery.L2},
		generate.Kernel{Name: "Hamming", Describe: gallery.Hamming},
		generate.Kernel{Name: "Softmax", Describe: gallery.Softmax},
		generate.Kernel{Name: "Blur", Describe: gallery.Blur},
		generate.Kernel{Name: "SpMV", Describe: gallery.SpMV},
		generate.Kernel{Name: "Axpy", Describe: gallery.Axpy},
	)
}
