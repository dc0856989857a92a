package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
)

func llamaProgram(t *testing.T, name string, args ...string) string {
	t.Helper()
	log, err := exec.CommandContext(t.Context(), testenv.Tool(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, log)
	}
	return string(log)
}

func pulledPath(t *testing.T, name string) string {
	return strings.TrimSpace(crown(t, "pull", name).stdout)
}

func quantizedPath(t *testing.T, in, quant string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out.gguf")
	o := crown(t, append([]string{"quantize", in, out, quant}, flags...)...)
	if wantText(t, o.stderr, "wrote "+out); o.stdout != "" {
		t.Errorf("the output has %q", o.stdout)
	}
	return out
}

// compareTensors wants llama-quantize's types, and its bytes where the format leaves an encoder no choice.
// It reports whether all the bytes are the same.
func compareTensors(t *testing.T, ourPath, theirPath string) (same bool) {
	t.Helper()
	ours, err := gguf.Open(ourPath)
	must(t, err)
	theirs, err := gguf.Open(theirPath)
	must(t, err)
	if len(ours.Tensors) != len(theirs.Tensors) || ours.Meta["general.file_type"] != theirs.Meta["general.file_type"] {
		t.Errorf("there are %d tensors and the file type is %v", len(ours.Tensors), ours.Meta["general.file_type"])
	}
	same = true
	for _, got := range ours.Tensors {
		want, _ := theirs.Tensor(got.Name)
		equal := bytes.Equal(got.Data, want.Data)
		if same = same && equal; got.Type != want.Type || !equal && !strings.HasSuffix(got.Type.String(), "_K") {
			t.Errorf("%s is %v and llama-quantize's is %v; equal bytes: %v", got.Name, got.Type, want.Type, equal)
		}
	}
	must(t, ours.Close())
	must(t, theirs.Close())
	return same
}

func TestQuantizeAsLlamaQuantizeDoes(t *testing.T) {
	isolate(t)
	cases := [][2]string{{"BF16", "q4_0"}, {"F16", "Q5_k_m"}, {"Q4_K_M", "Q8_0"}}
	if testenv.Full() {
		cases = append(cases, [2]string{"F32", "f16"}, [2]string{"F16", "Q4_K"}, [2]string{"Q8_0", "Q6_K"})
	}
	for _, c := range cases {
		source, theirs := pulledPath(t, "random:tiny-gpt2:"+c[0]), filepath.Join(t.TempDir(), "theirs.gguf")
		ours := quantizedPath(t, source, c[1], "--allow-requantize")
		llamaProgram(t, "llama-quantize", "--allow-requantize", source, theirs, c[1], "1")
		compareTensors(t, ours, theirs)
		llamaProgram(t, "llama-debug", "-m", ours, "-t", "1", "-p", "a", "--save-logits", "--logits-output-dir", t.TempDir())
		crown(t, "logits", "-m", ours, "--tokens", "1", "-o", "-")
	}
}

func TestASplitModelIsInspectedAndQuantizedWhole(t *testing.T) {
	isolate(t)
	whole, dir := pulledPath(t, "random:tiny-llama:F16"), t.TempDir()
	llamaProgram(t, "llama-gguf-split", "--split-max-tensors", "12", whole, filepath.Join(dir, "m"))
	first, second := filepath.Join(dir, "m-00001-of-00002.gguf"), filepath.Join(dir, "m-00002-of-00002.gguf")
	wantSame(t, "inspect", crown(t, "inspect", second).stdout,
		crown(t, "inspect", whole).stdout+"shard 1 of 2: m-00001-of-00002.gguf\nshard 2 of 2: m-00002-of-00002.gguf\n")
	wantSame(t, "pull", pulledPath(t, second), first)
	if readFile(t, quantizedPath(t, second, "Q8_0")) != readFile(t, quantizedPath(t, "random:tiny-llama", "Q8_0")) {
		t.Error("the shards give another file than the whole")
	}
	wantFailure(t, 1, "would replace the input "+second, "quantize", first, second, "Q8_0")
	must(t, os.Remove(first))
	wantFailure(t, 1, first+" is missing", "inspect", second)
}

func TestQuantizeTakesAHubRepositorysFloats(t *testing.T) {
	isolate(t)
	source := pulledPath(t, "random:tiny-llama:BF16")
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/m-BF16.gguf") {
			http.ServeFile(w, r, source)
			return
		}
		_, _ = w.Write([]byte(`{"sha": "` + strings.Repeat("a", 40) + `", "siblings": [{"rfilename": "m-Q4_K_M.gguf"}, {"rfilename": "m-BF16.gguf"}]}`))
	}))
	defer hub.Close()
	t.Setenv("HF_ENDPOINT", hub.URL)
	if readFile(t, quantizedPath(t, "owner/repo", "Q4_0")) != readFile(t, quantizedPath(t, source, "Q4_0")) {
		t.Error("the files differ")
	}
}

func TestQuantizeRefuses(t *testing.T) {
	isolate(t)
	source := pulledPath(t, "random:tiny-llama:F16")
	before := readFile(t, source)
	t.Chdir(t.TempDir())
	must(t, os.Link(source, "link.gguf"))
	must(t, os.Mkdir("folder", 0o777))
	must(t, os.WriteFile("folder/model.safetensors", nil, 0o666))
	const six = "F16, Q8_0, Q4_0, Q4_K_M, Q5_K_M, Q6_K"
	for _, c := range []struct {
		status int
		reason string
		args   []string
	}{
		{2, "give the model", []string{source, "out"}},
		{2, `"4"`, []string{source, "out", "Q8_0", "4"}},
		{2, six, []string{source, "out", "Q3_K_M"}},
		{2, six, []string{source, "out", "iq4_xs"}},
		{2, six, []string{source, "Q8_0", "out"}},
		{1, "absent.gguf", []string{"absent.gguf", "out", "Q8_0"}},
		{1, "loses quality", []string{tiny, "out", "Q8_0"}},
		{1, "would replace the input", []string{source, source, "Q8_0"}},
		{1, "would replace the input", []string{source, "link.gguf", "Q8_0"}},
		{1, "would replace the input", []string{"folder", "folder/model.safetensors", "Q8_0"}},
		{1, `cannot convert weights to "IQ4_XS"`, []string{"folder:IQ4_XS", "out", "Q8_0"}},
		{1, "config.json", []string{"folder", "out", "Q8_0"}},
		{1, "cannot write folder", []string{source, "folder", "Q8_0"}},
	} {
		wantFailure(t, c.status, c.reason, append([]string{"quantize"}, c.args...)...)
	}
	if left, _ := os.ReadDir("."); len(left) != 2 || readFile(t, source) != before {
		t.Errorf("the input changed, or the failures left %v", left)
	}
	wantText(t, crown(t, "quantize", "--allow-requantize", tiny, "out", "Q8_0").stderr, "less quality", `"blk.1.ffn_up.weight" Q4_0 to Q8_0`)
}

// The text is the start of Newton's Opticks, which comes with Go.
func TestQuantizedPerplexityIsWithinOnePercentOfLlamaQuantizes(t *testing.T) {
	if !testenv.Full() {
		t.Skip("only in a full run")
	}
	folder := testenv.Model(t, runtime.DefaultModel)
	root, err := exec.Command(testenv.Tool(t, "go"), "env", "GOROOT").Output()
	must(t, err)
	text := filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	isolate(t)
	t.Setenv("CROWN_IMAGE_CACHE", "0")
	source := pulledPath(t, folder+":BF16") // as it was published
	for _, quant := range quantizeTypes {
		t.Run(quant, func(t *testing.T) {
			ourFile, theirFile := quantizedPath(t, source, quant), filepath.Join(t.TempDir(), "theirs.gguf")
			llamaProgram(t, "llama-quantize", source, theirFile, quant, "1")
			if compareTensors(t, ourFile, theirFile) {
				t.Log("every tensor has llama-quantize's bytes")
				return
			}
			measure := func(path string) float64 {
				return figure(t, crown(t, "perplexity", "-m", path, "-f", text, "-c", "128", "--chunks", "16", "-t", "1").stdout, "perplexity")
			}
			ours, theirs := measure(ourFile), measure(theirFile)
			if t.Logf("%.4f against %.4f: %+.2f%%", ours, theirs, 100*(ours/theirs-1)); !(ours <= 1.01*theirs) {
				t.Error("want at most 1% more")
			}
		})
	}
}
