package mix

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
)

// A sketch has the names and row lengths of a model, and hardly any rows: llama-quantize checks no shapes.
type sketch struct {
	name, arch               string
	layers, kvHeads, experts int
	columns                  int
	top                      string
	layer                    func(i int) string
}

func each(names string) func(int) string { return func(int) string { return names } }

const (
	attention = "attn_q attn_k attn_v attn_output attn_norm "
	dense     = "ffn_up ffn_gate ffn_down "
	routed    = "ffn_gate_inp ffn_up_exps ffn_gate_exps ffn_down_exps "
)

var sketches = []sketch{
	{"hybrid", "qwen35moe", 20, 2, 4, 256, "token_embd output", func(i int) string {
		const ffn = routed + "ffn_gate_inp_shexp ffn_up_shexp ffn_gate_shexp ffn_down_shexp"
		if i%4 == 3 {
			return attention + ffn
		}
		return "attn_qkv attn_gate ssm_out ssm_alpha ssm_beta ssm_conv1d ssm_norm " + ffn
	}},
	{"eight experts", "llama", 9, 2, 8, 256, "token_embd output", each(attention + routed)},
	{"layers without values", "gemma4", 18, 4, 0, 256, "token_embd per_layer_token_embd per_layer_model_proj", func(i int) string {
		if i%3 == 2 {
			return "attn_q attn_k attn_output inp_gate proj " + dense
		}
		return attention + "inp_gate proj " + dense
	}},
	{"narrow", "llama", 17, 2, 0, 96, "token_embd", each(attention + dense)},
	{"wide", "llama", 16, 2, 0, 256, "token_embd", each(attention + dense)},
	{"70B", "llama", 80, 1, 0, 256, "token_embd output", each("attn_v ffn_down")},
	{"tables", "bert", 3, 8, 0, 256, "token_embd position_embd token_types", each("attn_qkv attn_output ffn_up ffn_down")},
}

func (s sketch) build() (gguf.Metadata, []gguf.Tensor) {
	meta := gguf.Metadata{"general.architecture": s.arch}
	for key, v := range map[string]any{
		"attention.layer_norm_rms_epsilon": float32(1e-5), "attention.layer_norm_epsilon": float32(1e-5),
		"rope.dimension_sections": []int32{4, 4, 8, 0}, "attention.sliding_window_pattern": make([]bool, s.layers),
	} {
		meta[s.arch+"."+key] = v
	}
	for key, n := range map[string]int{
		"block_count": s.layers, "context_length": 8, "embedding_length": s.columns, "feed_forward_length": 256, "vocab_size": 8,
		"attention.head_count": 8, "attention.head_count_kv": s.kvHeads, "expert_count": s.experts, "expert_used_count": s.experts / 2,
		"ssm.conv_kernel": 4, "ssm.inner_size": 256, "ssm.state_size": 32, "ssm.time_step_rank": 8, "ssm.group_count": 4,
		"attention.sliding_window": 4, "embedding_length_per_layer_input": 32, "attention.key_length_swa": s.columns / 8,
		"attention.value_length_swa": s.columns / 8,
	} {
		meta[s.arch+"."+key] = uint32(n)
	}
	var tensors []gguf.Tensor
	add := func(prefix, names string) {
		for name := range strings.FieldsSeq(names) {
			rows := []int{2}
			if strings.HasSuffix(name, "_exps") {
				rows = []int{2, s.experts}
			} else if name == "ffn_gate_inp_shexp" {
				rows = []int{1}
			}
			data := make([]byte, 4*s.columns*rows[0]*max(1, (len(rows)-1)*s.experts))
			tensors = append(tensors, gguf.Tensor{Name: prefix + name + ".weight", Dims: append([]int{s.columns}, rows...), Data: data})
		}
	}
	add("", s.top)
	for i := s.layers - 1; i >= 0; i-- { // a file's order must not matter
		add(fmt.Sprintf("blk.%d.", i), s.layer(i))
	}
	return meta, tensors
}

func TestAssignAsLlamaQuantizeDoes(t *testing.T) {
	tool := testenv.Tool(t, "llama-quantize")
	for _, s := range sketches {
		meta, tensors := s.build()
		source := filepath.Join(t.TempDir(), "source.gguf")
		if err := atomicfile.Write(source, func(w io.Writer) error { return gguf.Write(w, meta, tensors, nil) }); err != nil {
			t.Fatal(err)
		}
		for _, m := range mixes {
			if !testenv.Full() && m.base != gguf.Q4_K && m.base != gguf.Q3_K && m.base != gguf.IQ4_XS {
				continue
			}
			t.Run(s.name+"/"+m.name, func(t *testing.T) {
				if log, err := exec.Command(tool, source, source+m.name, m.name, "1").CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, log[max(0, len(log)-500):])
				}
				theirs, err := gguf.Open(source + m.name)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = theirs.Close() }()
				ours := slices.Clone(tensors)
				m.Assign(meta, ours)
				for _, got := range ours {
					if want, ok := theirs.Tensor(got.Name); !ok || got.Type != want.Type {
						t.Errorf("%s is %v, want %v", got.Name, got.Type, want.Type)
					}
				}
				if want := theirs.Meta["general.file_type"]; m.FileType() != want {
					t.Errorf("the file type is %d, want %v", m.FileType(), want)
				}
			})
		}
	}
}
