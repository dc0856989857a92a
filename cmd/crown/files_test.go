package main

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
)

func TestPullPrintsThePath(t *testing.T) {
	home := isolate(t)
	path := crown(t, "pull", tiny).stdout
	wantText(t, path, home)
	for _, args := range [][]string{{"pull", "-m", tiny}, {"pull", "-hf", tiny}, {"pull", strings.TrimSpace(path)}} {
		wantSame(t, args[1], crown(t, args...).stdout, path)
	}
}

func TestInspect(t *testing.T) {
	isolate(t)
	shown := crown(t, "inspect", rewrite(t, func(f *gguf.File) {
		f.Meta["odd\x1b[2J\""], f.Meta["long"], f.Meta["heads"] = "\x1b[2J", strings.Repeat("é", 500), []int32{4, 2}
	})).stdout
	wantText(t, strings.Join(strings.Fields(shown), " "), `general.architecture "llama"`, "[301 × string]", "heads [4 2]", `odd\x1b[2J\" "`,
		"(1000 bytes)", "blk.1.ffn_up.weight Q4_0 [256 512]", "22 tensors, 1.3 million weights")
	if strings.Contains(shown, "\x1b") {
		t.Error("a file's escape sequence reached the terminal")
	}
}

func TestTokenize(t *testing.T) {
	isolate(t)
	t.Setenv("CROWN_MODEL", rewrite(t, func(f *gguf.File) { f.Tensors = nil }))
	for want, args := range map[string][]string{
		"[1,287]":                 {"-p", "a"},
		"[287]":                   {"-p", "a", "--no-bos"},
		"[]":                      {"-p", "", "--no-bos"},
		"[1,2]":                   {"-p", "</s>", "--special"},
		"[1,259,63,50,278,65]":    {"-p", "</s>"},
		"[1,287,16,13,258]":       {"-f", writeFile(t, "a\r\n\xff")},
		"[1,259,242,190,194,260]": {"-f", writeFile(t, "\ufeffa")},
	} {
		wantSame(t, args[1], crown(t, append([]string{"tokenize"}, args...)...).stdout, want+"\n")
	}
	wantSame(t, "the input", callWith(t.Context(), strings.NewReader("a"), "tokenize", "-f", "-").stdout, "[1,287]\n")
	wantText(t, interruptedAtInput(t, "tokenize", "-f", "-").stderr, "crown: interrupted")
}

func TestLogitsAreTheLibrarysUnderAnyFlags(t *testing.T) {
	isolate(t)
	m, err := runtime.Open(t.Context(), tiny, runtime.Options{})
	must(t, err)
	s, err := m.NewSequence()
	must(t, err)
	var want []byte
	must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: []int32{1, 300, 7}, AllLogits: true}}, func(_, _ int, row []float32) {
		want, _ = binary.Append(want, binary.LittleEndian, row)
	}))
	must(t, m.Close())
	if got := crown(t, "logits", "-m", tiny, "--tokens", "[1, 300, 7]\n", "-o", "-").stdout; got != string(want) || len(got) != 3*301*4 {
		t.Errorf("the output's %d bytes differ", len(got))
	}
	for i, set := range isa.Usable() {
		path := filepath.Join(t.TempDir(), "logits")
		o := crown(t, "logits", "-m", tiny, "--tokens", "1,300,7", "-o", path, "--isa", set, "-t", "153"[i%3:][:1], "-ub", "213"[i%3:][:1])
		if wantText(t, o.stderr, " on "+set+","); readFile(t, path) != string(want) || o.stdout != "" {
			t.Errorf("%s: the file differs, or there is output: %q", set, o.stdout)
		}
	}
}
