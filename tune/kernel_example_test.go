package tune_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/examples/gallery/kernels"
	"github.com/crown/crown/tune"
)

func ExampleKernel() {
	dir, err := os.MkdirTemp("", "tune")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	const m, n, k = 30, 40, 50
	a, b, c := slices.Repeat([]float32{1}, m*k), slices.Repeat([]float32{2}, k*n), make([]float32, m*n)

	// The first run searches, and later ones load the winner from the sidecar.
	o := tune.Options{Budget: time.Second, Sidecar: filepath.Join(dir, "app.tune.json")}
	if _, err := tune.Kernel(context.Background(), kernels.GemmKernel, gallery.Gemm, o, a, b, c, m, n, k); err != nil {
		fmt.Println(err)
	}
	err = kernels.Gemm(a, b, c, m, n, k)
	fmt.Println(c[0], err)
	// Output: 100 <nil>
}
