package generate_test

import (
	"fmt"
	"log"
	"os"

	"github.com/crown/crown/codegen/generate"
	"github.com/crown/crown/ir"
)

func ExamplePackage() {
	dir, err := os.MkdirTemp("", "kernels")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	notes, err := generate.Package(dir, "kernels", generate.Kernel{
		Name: "Scale",
		Describe: func(b *ir.Builder) {
			x, n, factor := b.Output("x").Array(ir.F32), b.Size("n"), b.Scalar("factor")
			b.For("i", n, func(i ir.Value) { x.Set(i, x.At(i).Mul(factor)) })
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, note := range notes {
		fmt.Println(note)
	}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		fmt.Println(file.Name())
	}
	// Output:
	// functions.go
	// registry.go
	// registry_amd64.go
	// registry_arm64.go
	// registry_other.go
	// scale_avx2_amd64.s
	// scale_avx512_amd64.s
	// scale_neon_arm64.s
	// scale_portable.go
}
