package runtime_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func TestSameLogitsOnEmulatedCPUs(t *testing.T) {
	crown := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		crown[arch] = emulate.Program(t, arch, "./cmd/crown")
	}
	type machine struct {
		arch string
		cpu  emulate.CPU
	}
	machines := []machine{{"amd64", "Nehalem"}, {"arm64", "cortex-a72"}, {"arm64", "max"}}
	models, tokens := [][2]string{{"llama", "Q4_K_M"}, {"gpt2", "Q8_0"}, others[0]}, 5
	if testenv.Full() {
		machines, tokens = append(machines, machine{"amd64", "Haswell"}, machine{"arm64", "neoverse-n1"}), kernels.Page+3
		for i, name := range mix.Names() {
			models = append(models, [2]string{[]string{"qwen3", "qwen2", "gpt2", "llama"}[i%4], name})
		}
		models = append(models, others[1:5]...)
	}
	for _, model := range models {
		t.Run(model[0]+"/"+model[1], func(t *testing.T) {
			shape, dir := synth.Tiny(model[0]), t.TempDir()
			path := filepath.Join(dir, "model.gguf")
			if err := atomicfile.Write(path, func(w io.Writer) error { return synth.Write(w, shape, model[1], 1) }); err != nil {
				t.Fatal(err)
			}
			var ids []string
			for i := range tokens {
				ids = append(ids, fmt.Sprint((1+97*i)%shape.Vocab))
			}
			logits := func(m machine) []byte {
				t.Setenv("CROWN_HOME", t.TempDir()) // so that each CPU repacks the weights for itself
				return emulate.Output(t, m.arch, m.cpu, crown[m.arch],
					"logits", "-m", path, "--device", "cpu", "--tune", "off", "--tokens", strings.Join(ids, ","), "-o", "-")
			}
			want, values := logits(machine{"amd64", emulate.Host}), make([]float32, tokens*shape.Vocab)
			if n, _ := binary.Decode(want, binary.LittleEndian, values); n != len(want) || !(slices.Min(values) < slices.Max(values)) {
				t.Fatalf("the host's %d bytes are not %d logits that vary", len(want), len(values))
			}
			for _, m := range machines {
				if !bytes.Equal(logits(m), want) {
					t.Errorf("the logits on %s differ from the host's", m.cpu)
				}
			}
		})
	}

	t.Run("SMMLA", func(t *testing.T) {
		t.Setenv("CROWN_HOME", t.TempDir())
		call := []string{"logits", "-m", "random:tiny-llama:Q4_K_M", "--device", "cpu", "--tune", "off", "--tokens", strings.Repeat("1,20,300,", 6) + "7", "-o", "-"}
		pins := "MatMul/Q4_K/many=matmul_q4_k_i8mm_16x8,MatMul/Q6_K/many=matmulunpacked_q6_k_i8mm_16x6"
		want := emulate.Output(t, "amd64", emulate.Host, crown["amd64"], call...)
		got := emulate.Output(t, "arm64", "max", crown["arm64"], append(call, "--pin", pins)...)
		if len(want) == 0 || !bytes.Equal(got, want) {
			t.Errorf("the logits differ from the host's %d bytes", len(want))
		}
	})
}
