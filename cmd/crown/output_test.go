package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// wantSpared runs a command line whose output is an input.
func wantSpared(t *testing.T, output string, args ...string) {
	t.Helper()
	before := readFile(t, output)
	wantFailure(t, 1, "writing "+output+" would replace the input", args...)
	if readFile(t, output) != before {
		t.Errorf("%q changed %s", args, output)
	}
}

func logitsTo(output string, flags ...string) []string {
	return append([]string{"logits", "--tokens", "1", "-o", output}, flags...)
}

func TestNoOutputReplacesAnInput(t *testing.T) {
	isolate(t)
	tinyHub(t)
	model, downloaded := pulledPath(t, tiny), pulledPath(t, "owner/repo")
	t.Chdir(t.TempDir())
	must(t, os.Link(model, "hard.gguf"))
	must(t, os.Mkdir("edits", 0o777))
	prompt, sidecar, edit := writeFile(t, "hi"), writeFile(t, `{"version": 1}`), filepath.Join("edits", "rmsnorm_avx2.s")
	must(t, os.WriteFile(edit, []byte("RET"), 0o666))

	wantSpared(t, model, logitsTo(model, "-m", model)...)
	wantSpared(t, "hard.gguf", logitsTo("hard.gguf", "-m", model)...)
	if os.Symlink(model, "soft.gguf") == nil { // which needs a privilege on Windows
		wantSpared(t, "soft.gguf", logitsTo("soft.gguf", "-m", model)...)
		wantSpared(t, model, logitsTo(model, "-m", "soft.gguf")...)
	}
	wantSpared(t, downloaded, logitsTo(downloaded, "-m", "owner/repo")...)
	wantSpared(t, sidecar, logitsTo(sidecar, "-m", model, "--tune-file", sidecar)...)
	wantSpared(t, edit, logitsTo(edit, "-m", model, "--override", "edits")...)
	wantSpared(t, model, "tune", "-m", model, "--budget", "1ms", "--tune-file", model)
	wantSpared(t, prompt, "run", "-m", model, "--raw", "-f", prompt, "--tune", "auto", "--tune-file", prompt)
	wantSpared(t, model, "run", "-m", tiny, "-md", model, "--raw", "-p", "a", "--tune", "auto", "--tune-file", model)
	wantSpared(t, model, "perplexity", "-m", tiny, "--against", model, "-f", prompt, "--tune", "auto", "--tune-file", model)
	for range 2 { // an earlier result is no input
		crown(t, logitsTo(filepath.Join("edits", "logits"), "-m", model)...)
	}
}

func TestNoOutputReplacesAShard(t *testing.T) {
	isolate(t)
	dir := t.TempDir()
	llamaProgram(t, "llama-gguf-split", "--split-max-tensors", "12", pulledPath(t, tiny), filepath.Join(dir, "m"))
	second := filepath.Join(dir, "m-00002-of-00002.gguf")
	wantSpared(t, second, logitsTo(second, "-m", strings.Replace(second, "00002-of", "00001-of", 1))...)
}

func TestNoOutputReplacesAFoldersFileOrItsConversion(t *testing.T) {
	source := testenv.Model(t, embedModel)
	isolate(t)
	folder := filepath.Join(t.TempDir(), "model")
	must(t, os.CopyFS(folder, os.DirFS(source)))
	converted := pulledPath(t, folder)
	wantSpared(t, converted, logitsTo(converted, "-m", folder)...)
	wantSpared(t, converted, "quantize", folder+":F16", converted, "Q8_0")
	for _, name := range []string{"model.safetensors", "tokenizer.json", "1_Pooling/config.json"} {
		path := filepath.Join(folder, name)
		wantSpared(t, path, logitsTo(path, "-m", folder)...)
		wantSpared(t, path, "quantize", folder, path, "Q8_0")
	}
}
