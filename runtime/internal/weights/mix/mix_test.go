package mix

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

// Package synth compares whole models with llama-quantize's.
func TestAssign(t *testing.T) {
	for _, c := range []struct {
		mix, tensor string
		columns     int
		tied        bool
		want        gguf.Type
	}{
		{"f16", "output.weight", 256, false, gguf.F16},
		{"Q8_0", "output.weight", 256, false, gguf.Q8_0},
		{"Q4_0", "output.weight", 256, false, gguf.Q6_K},
		{"Q4_0", "token_embd.weight", 256, false, gguf.Q4_0},
		{"Q4_0", "token_embd.weight", 576, true, gguf.Q8_0},
		{"Q4_0", "position_embd.weight", 256, true, gguf.F32},
		{"Q4_0", "blk.0.ffn_up.weight", 48, true, gguf.F16},
		{"q4_k", "blk.0.attn_q.weight", 576, true, gguf.Q5_0},
		{"q4_k_m", "blk.0.attn_v.weight", 256, true, gguf.Q6_K},
		{"q4_k_m", "blk.3.ffn_down.weight", 256, true, gguf.Q4_K},
		{"q4_k_m", "blk.4.ffn_down.weight", 256, true, gguf.Q6_K},
	} {
		m, err := Parse(c.mix)
		if err != nil {
			t.Fatal(err)
		}
		s := sketch{"", "llama", 16, 2, 0, c.columns, "token_embd position_embd", each(attention + dense)}
		if !c.tied {
			s.top += " output"
		}
		meta, tensors := s.build()
		m.Assign(meta, tensors)
		if got := tensors[slices.IndexFunc(tensors, func(t gguf.Tensor) bool { return t.Name == c.tensor })].Type; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	if _, err := Parse("Q9"); err == nil || !strings.Contains(err.Error(), strings.Join(AllNames(), ", ")) {
		t.Errorf("an unknown mix gave %v", err)
	}
	if _, err := ParseEncodable("Q3_K_M"); err == nil || !strings.HasSuffix(err.Error(), strings.Join(Names(), ", ")) {
		t.Errorf("a mix with no encoder gave %v", err)
	}
}

func ExampleParse() {
	m, _ := Parse("q4_k_m")
	fmt.Println(m, m.FileType())
	// Output: Q4_K_M 15
}
