package hub

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestChooseAmongShardsFoldersAndAccessories(t *testing.T) {
	const (
		bf16    = "BF16/Big-9B-BF16-00001-of-00002.gguf BF16/Big-9B-BF16-00002-of-00002.gguf"
		dynamic = "UD-Q4_K_XL/Big-9B-UD-Q4_K_XL-00001-of-00002.gguf UD-Q4_K_XL/Big-9B-UD-Q4_K_XL-00002-of-00002.gguf"
		iq4     = "IQ4_XS/Big-9B-IQ4_XS-00001-of-00002.gguf IQ4_XS/Big-9B-IQ4_XS-00002-of-00002.gguf"
		q6      = "Q6_K/model-00001-of-00002.gguf Q6_K/model-00002-of-00002.gguf"
	)
	names := strings.Fields(strings.Join([]string{bf16, dynamic, iq4, q6,
		"Big-9B-UD-IQ4_XS.gguf Big-9B-UD-Q4_K_M.gguf Big-9B-Q8_0.gguf Big-9B-MTP-Q5_K_M.gguf Big-9B-MXFP4_MOE.gguf Q8_0/x.gguf",
		"mmproj-BF16.gguf mmproj-F16.gguf Big.mmproj-Q8_0.gguf mtp-Big-Q8_0.gguf MTP/Big-Q8_0.gguf imatrix_unsloth.gguf config.json",
	}, " "))
	for quant, want := range map[string]string{
		"": "Big-9B-UD-Q4_K_M.gguf", "q8_0": "Big-9B-Q8_0.gguf", "Q5_K_M": "Big-9B-MTP-Q5_K_M.gguf", "mxfp4_moe": "Big-9B-MXFP4_MOE.gguf",
		"UD-Q4_K_XL": dynamic, "q4_k_xl": dynamic, "IQ4_XS": iq4, "UD-IQ4_XS": "Big-9B-UD-IQ4_XS.gguf", "Q6_K": q6,
		"bf16": bf16, Unquantized: bf16, "Q6_K/model-00002-of-00002.gguf": q6,
	} {
		if m, err := choose(names, quant); err != nil || strings.Join(m.files, " ") != want {
			t.Errorf("%q: got %v, %v, want %s", quant, m.files, err, want)
		}
	}
	_, err := choose(names, "F16")
	wantError(t, err, "no file for F16")
	for _, unwanted := range []string{"00002-of", "mmproj", "imatrix", "mtp-"} {
		if strings.Contains(err.Error(), unwanted) {
			t.Errorf("%s is offered: %v", unwanted, err)
		}
	}
	if m, err := choose(strings.Fields(q6+" imatrix_unsloth.gguf"), ""); err != nil || len(m.files) != 2 {
		t.Errorf("the only model is %v, %v", m, err)
	}
	_, err = choose(strings.Fields(q6)[1:], "")
	wantError(t, err, "lacks the shard Q6_K/model-00001-of-00002.gguf")
}

func TestEveryShardIsFetchedAndNothingElse(t *testing.T) {
	const first, second = "Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf"
	m := newMock(t, map[string]string{first: "header", second: weights, "mmproj-Q4_K_M.gguf": weights, "m-Q8_0.gguf": weights})
	path := m.fetch(t, "q4_k_m")
	beside := filepath.Join(filepath.Dir(path), filepath.Base(second))
	wantFile(t, path, "header")
	wantFile(t, beside, weights)
	requests := len(m.hubTokens)
	if again := m.fetch(t, "Q4_K_M"); again != path || len(m.hubTokens) != requests || len(m.ranges) != 1 {
		t.Errorf("got %s after %d more requests, and %d large downloads in all", again, len(m.hubTokens)-requests, len(m.ranges))
	}
	if err := os.Remove(beside); err != nil {
		t.Fatal(err)
	}
	m.fetch(t, "Q4_K_M")
	wantFile(t, beside, weights)
}

func TestBERTGetsItsFloats(t *testing.T) {
	m := newMock(t, map[string]string{q4: "small", "m-Q8_0.gguf": "medium", "m-f32.gguf": "largest", "m-f16.gguf": "large"})
	m.arch = "bert"
	wantFile(t, m.fetch(t, "Q4_K_M"), "small")
	wantFile(t, m.fetch(t, ""), "large")
	m.hub.Close()
	wantFile(t, m.fetch(t, ""), "large")

	for want, l := range map[string]listing{
		q4:            {[]string{q4, "m-f16.gguf"}, "llama"},
		"m-Q8_0.gguf": {[]string{q4, "m-Q8_0.gguf"}, "bert"},
		"only.gguf":   {[]string{"only.gguf"}, "bert"},
	} {
		if got, err := l.choose(""); err != nil || got.files[0] != want {
			t.Errorf("%v: got %v, %v, want %s", l, got, err, want)
		}
	}
}
