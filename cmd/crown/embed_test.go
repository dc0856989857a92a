package main

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
)

const tinyBERT = "random:tiny-bert"

func TestEmbedPrintsTheModelsVectorsWhereverTheTextsComeFrom(t *testing.T) {
	isolate(t)
	m, err := runtime.Open(t.Context(), tinyBERT, runtime.Options{})
	must(t, err)
	want, err := m.Embed(t.Context(), []string{"a, b", "", "c"})
	must(t, err)
	must(t, m.Close())
	for _, c := range []struct {
		stdin string
		flags []string
	}{
		{"unread", []string{"-p", "a, b", "-p", "", "-p", "c"}},
		{"unread", []string{"-f", writeFile(t, "\xff\xfea\x00,\x00 \x00b\x00\r\x00\n\x00\n\x00c\x00\n\x00")}},
		{"\ufeffa, b\r\n\nc", []string{"--tune", "auto"}},
	} {
		o := callWith(t.Context(), strings.NewReader(c.stdin), append([]string{"embed", "-m", tinyBERT}, c.flags...)...)
		var got [][]float32
		if err := json.Unmarshal([]byte(o.stdout), &got); err != nil || o.status != 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %d vectors, %v, status %d and %s", c.flags, len(got), err, o.status, o.stderr)
		}
	}
	if o := crown(t, "embed", "-m", tinyBERT); o.stdout != "[]\n" {
		t.Errorf("no input gave %q", o.stdout)
	}
}

func TestEmbedRefusesWhatItCannotDo(t *testing.T) {
	isolate(t)
	wantFailure(t, 2, "not both", "embed", "-p", "a", "-f", "b")
	wantFailure(t, 1, "absent.txt", "embed", "-f", "absent.txt")
	wantFailure(t, 1, embedModel, "embed", "-p", "a") // the hub does not answer
	wantFailure(t, 1, "makes text, not embeddings", "embed", "-m", tiny, "-p", "a")
	wantFailure(t, 1, "text 2 has 22 tokens, and the model takes 1 to 16", "embed", "-m", tinyBERT, "-c", "16", "-p", "a", "-p", strings.Repeat("a ", 20))
	wantText(t, callWith(t.Context(), strings.NewReader("\xff\xfea"), "embed").stderr, "the input: line 1 has a damaged character")
	wide := callWith(t.Context(), strings.NewReader(asNotepad("a\nb\n")), "embed", "-m", tinyBERT).stdout
	wantSame(t, "UTF-16 input", wide, crown(t, "embed", "-m", tinyBERT, "-p", "a", "-p", "b").stdout)
	wantText(t, interruptedAtInput(t, "embed").stderr, "crown: interrupted")
}

func TestCommandsForTextRefuseAModelThatEmbeds(t *testing.T) {
	isolate(t)
	wantFailure(t, 1, "the model ", "run", "-m", tinyBERT, "-p", "a")
	for _, args := range [][]string{
		{"run", "--raw", "-p", "a"}, {"bench"}, {"tune"}, {"logits", "--tokens", "1", "-o", "-"},
		{"perplexity", "-c", "16", "-f", writeFile(t, strings.Repeat("a ", 64))},
	} {
		wantFailure(t, 1, "makes embeddings, not text", append(args, "-m", tinyBERT)...)
	}
}
