package catalogue

import "testing"

func FuzzNamed(f *testing.F) {
	for _, seed := range []string{
		"matmul_q4_0_avx2_32x1p1", "matmulunpacked_q4_k_sdot_16x4_group2_block64", "matmul_q4_0_avx2_0x0_rowstreams0", "attend_q8_0_neon_999x99p9",
		"silu_avx512_columntile2", "matmul_f16_portable_1x4p2", "repack_q4_0_portable",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if e, ok := Named(name); ok && e.Name() != name {
			t.Errorf("%q gives %s", name, e.Name())
		}
	})
}
