package gpu_test

import (
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
)

func FuzzNamed(f *testing.F) {
	f.Add("matmul_q4_k_gpu_matrix64_16x8x16_rowtile2")
	f.Add("attendbatch_3x4x64_kq8_0_vf16_gpu_keylanes8")
	f.Fuzz(func(t *testing.T, name string) {
		if e, ok := gpu.Named(name); ok && e.Name() != name {
			t.Errorf("%q gives %s", name, e.Name())
		}
	})
}
