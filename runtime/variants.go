package runtime

import (
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/exec/gpu"
)

// GPUVariants returns the variants that a model may run on a GPU, for `crown kernels dump`.
func GPUVariants(t catalogue.Target, file *gguf.File) ([]catalogue.Entry, error) {
	return gpu.Variants(t, file)
}
