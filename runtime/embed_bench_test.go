package runtime_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
)

var python = flag.String("python", "", "a Python with onnxruntime, tokenizers and huggingface_hub, for BenchmarkMiniLM")

// BenchmarkMiniLM alternates Crown and ONNX Runtime from texts to vectors, each on GOMAXPROCS threads. It reports each
// side's median time for a call, and how many times as fast Crown is, by the median of the turns.
func BenchmarkMiniLM(b *testing.B) {
	if *python == "" {
		b.Skip("it needs -python")
	}
	folder := testenv.Model(b, miniLM)
	b.Setenv("CROWN_HOME", b.TempDir())
	for _, weights := range []struct {
		quant, onnx string
		cosine      float64
	}{
		{quant: "F32", onnx: "onnx/model.onnx", cosine: 0.9999},
		{quant: "F16", onnx: "onnx/model.onnx", cosine: 0.9999},
		{quant: "Q8_0", onnx: "onnx/model_quantized.onnx", cosine: 0.97}, // The two sides round differently.
	} {
		for _, size := range []struct{ texts, words int }{{1, 12}, {1, 150}, {32, 12}} {
			b.Run(fmt.Sprintf("%s/%dx%dwords", weights.quant, size.texts, size.words), func(b *testing.B) {
				texts, threads := excerpts(size.texts, size.words), goruntime.GOMAXPROCS(0)
				m := openModel(b, folder+":"+weights.quant, runtime.Options{Device: "cpu", Threads: threads, BatchThreads: threads})
				want, peerTurn := startONNX(b, weights.onnx, threads, texts)
				cosine := leastCosine(b, embed(b, m, texts...), want)
				if !(cosine >= weights.cosine && cosine < 1.0001) {
					b.Fatalf("the least cosine with ONNX Runtime's vectors is %.6f, want %v to 1", cosine, weights.cosine)
				}
				turns := [2]func() time.Duration{peerTurn, func() time.Duration { return embedTurn(b, m, texts) }}
				var times [2][]time.Duration
				gain, err := race.AB(b.Context(), 21, 21, 0, func(side int) (time.Duration, error) {
					took := turns[side]()
					times[side] = append(times[side], took)
					return took, nil
				})
				must(b, err)
				b.Logf("%v, on %d threads", gain, threads)
				b.ReportMetric(float64(race.Median(times[1])), "ns/op")
				b.ReportMetric(float64(race.Median(times[0])), "onnx-ns/op")
				b.ReportMetric(gain.Ratio, "×onnx")
				b.ReportMetric(cosine, "cosine")
			})
		}
	}
}

// excerpts cuts n texts of so many words from the passage, each starting two words after the last.
func excerpts(n, words int) []string {
	all := slices.Repeat(strings.Fields(passage), 2)
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strings.Join(all[2*i:][:words], " ")
	}
	return texts
}

// embedTurn returns the time of one call, taken as the peer's script takes its own.
func embedTurn(b *testing.B, m *runtime.Model, texts []string) time.Duration {
	embed(b, m, texts...) // It wakes the threads and fills the caches.
	calls, start := 0, time.Now()
	for time.Since(start) < 50*time.Millisecond {
		_, err := m.Embed(b.Context(), texts)
		if err != nil {
			b.Fatal(err)
		}
		calls++
	}
	took := time.Since(start)
	time.Sleep(20 * time.Millisecond) // The workers park before the peer's turn.
	return took / time.Duration(calls)
}

// startONNX starts the peer, and returns its vectors and a function that has it take a turn.
func startONNX(b *testing.B, file string, threads int, texts []string) (vectors [][]float32, turn func() time.Duration) {
	cmd := exec.CommandContext(b.Context(), *python, append([]string{"testdata/onnx_peer.py", file, fmt.Sprint(threads)}, texts...)...)
	cmd.Env = append(cmd.Environ(), "OPENBLAS_NUM_THREADS=1", fmt.Sprint("RAYON_NUM_THREADS=", threads))
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	answers := json.NewDecoder(out)
	read := func(answer any) {
		if err := answers.Decode(answer); err != nil {
			b.Fatalf("testdata/onnx_peer.py gave no answer: %v", err)
		}
	}
	read(&vectors)
	return vectors, func() (took time.Duration) {
		fmt.Fprintln(in)
		read(&took)
		return took
	}
}
