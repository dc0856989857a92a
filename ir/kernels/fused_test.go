package kernels_test

import (
	"bytes"
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// Each case gives the sizes that the separate calls would have for 2 tokens. One token has a NaN.
func TestAFusedKernelWritesWhatItsCallsWould(t *testing.T) {
	type sizes = irtest.Args
	for _, c := range []struct {
		name   string
		pieces int
		calls  []sizes
	}{
		{"AddLayerNormAddQuantizeQuantize/512ab_512x512bcr_dr_re_b256g32z0s_rf_b256g16z32", 1, []sizes{
			{"rows": 2, "chunks": 16, "x_stride": 512, "y_stride": 512},
			{"rows": 2, "chunks": 16, "x_stride": 512, "out_stride": 512},
			{"rows": 2, "chunks": 16, "x_stride": 0, "y_stride": 512},
			{"blocks": 2, "stride": 512},
			{"blocks": 2, "stride": 512},
		}},
		{"CopySiLUMulQuantize/1536ar_r_br_1536x512rc_b32g32z8", 6, []sizes{ // for three experts
			{"rows": 2, "chunks": 48},
			{"rows": 2, "chunks": 48, "y_stride": 1536},
			{"rows": 2, "chunks": 48, "x_stride": 1536, "y_stride": 1536},
			{"tokens": 6, "blocks": 16, "stride": 512},
		}},
		{"CopyRopeAdjacentRopeAdjacentStoreKeysStoreValues/512ar_512x64x64rba_128x64x64cbs_128x64sdef_fdg", 2, []sizes{
			{"rows": 2, "chunks": 16},
			{"heads": 8, "chunks": 2},
			{"heads": 2, "chunks": 2},
			{"heads": 2, "chunks": 2, "first_head": 0, "stride": 128},
			{"heads": 2, "chunks": 2, "first_head": 0, "stride": 128},
		}},
		{"RMSNormRopeHalvesRotateStoreKeys/1024x128abr_1024x128x64cr_1024rds_1024x128sefg_q8_0", 4, []sizes{
			{"rows": 16, "chunks": 4, "x_stride": 128, "out_stride": 128},
			{"heads": 8, "chunks": 2, "pitch": 128},
			{"rows": 2, "chunks": 32},
			{"heads": 8, "chunks": 4, "first_head": 0, "stride": 1024},
		}},
		{"MergeBatchGateRows/512x64abc_512dc", 2, []sizes{
			{"heads": 8, "chunks": 2},
			{"rows": 2, "chunks": 16, "x_stride": 32, "y_stride": 512},
		}},
		{"MergeBatchQuantize/768x96abr_768x768rc_b32g32z8", 2, []sizes{{"heads": 8, "chunks": 3}, {"blocks": 24, "stride": 768}}},
	} {
		name, format, _ := strings.Cut(c.name, "/")
		k := irtest.Find(name, format)
		if k == nil {
			t.Fatalf("there is no %s", c.name)
		}
		if got := kernels.Pieces(k.Stages); got != c.pieces {
			t.Errorf("%v has %d pieces, want %d", k, got, c.pieces)
		}
		source := irtest.NewSource(0)
		source.Largest = true
		fused, args := irtest.IR(t, k), irtest.Draw(t, k, source)
		copy(args.Bytes(fused.Arguments()[0].Name), irtest.Floats(math.NaN()))
		got, want := irtest.Run(t, fused, args), separately(t, k, args, c.calls)
		for _, buf := range fused.Arguments() {
			if !bytes.Equal(got.Bytes(buf.Name), want[kernels.Var(buf.Slot)]) {
				t.Errorf("%v leaves other bytes in %s", k, buf.Name)
			}
		}
	}
}

// separately makes each stage's call over whole buffers, and returns those.
func separately(t *testing.T, k *kernels.Kernel, args irtest.Args, calls []irtest.Args) map[kernels.Var][]byte {
	t.Helper()
	memory := map[kernels.Var][]byte{}
	for _, buf := range irtest.IR(t, k).Arguments() {
		memory[kernels.Var(buf.Slot)] = args.Bytes(buf.Name)
	}
	for i, s := range k.Stages {
		body, call := irtest.IR(t, s.Kernel), maps.Clone(args)
		maps.Copy(call, calls[i])
		for _, p := range body.Params {
			if p.Type == ir.Float {
				call[p.Name] = args[kernels.StagePrefix(i)+p.Name]
			}
		}
		for _, buf := range body.Arguments() {
			if v := s.Vars[buf.Slot]; memory[v] == nil {
				memory[v] = irtest.Poison(4 * args.Int("tokens") * s.Width)
			}
			call[buf.Name] = memory[s.Vars[buf.Slot]]
		}
		after := irtest.Run(t, body, call)
		for _, buf := range body.Arguments() {
			memory[s.Vars[buf.Slot]] = after.Bytes(buf.Name)
		}
	}
	return memory
}

func TestNamesOfNoFusedKernel(t *testing.T) {
	for why, name := range map[string]string{
		"one stage":            "Add/256ab",
		"a buffer too few":     "AddSiLU/256a_a",
		"one buffer for two":   "AddSiLU/256aa_a",
		"a gain in scratch":    "RMSNormSiLU/256x256arb_b",
		"no whole chunks":      "AddSiLU/100ab_b",
		"no whole heads":       "RMSNormSiLU/256x96abc_256c",
		"sizes spelled twice":  "AddSiLU/256ab_256b",
		"a name that goes on":  "AddSiLUMul/256ab_b",
		"a matmul":             "AddMatMul/256ab_bcd_Q4_K",
		"a merge that is late": "SiLUMergeBatch/256a_256x64bcd",
		"too few pieces":       "SiLUSiLU/32a_8192b",
	} {
		if name, format, _ := strings.Cut(name, "/"); irtest.Find(name, format) != nil {
			t.Errorf("a kernel has %s", why)
		}
	}
}

func FuzzParseFused(f *testing.F) {
	f.Add("mergebatchquantize", "256x64abr_256x256rc_b32g32z8")
	f.Add("addrmsnormstorekeys", "64ab_64x32bcr_rdef_q4_0")
	f.Fuzz(func(t *testing.T, name, format string) {
		k := irtest.Find(name, format)
		if k == nil || k.Stages == nil {
			return
		}
		if !strings.EqualFold(k.Name, name) || k.Format != format {
			t.Errorf("%s/%s gives %v", name, format, k)
		}
		_ = irtest.Try(func(t irtest.T) { irtest.Draw(t, k, irtest.NewSource(0)) }) // which may refuse it, but not panic
	})
}
