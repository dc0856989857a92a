package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestTextInAnotherEncodingIsRefused(t *testing.T) {
	chatty(t)
	refused := func(input, name string, args ...string) {
		t.Helper()
		o := callWith(t.Context(), strings.NewReader(input), args...)
		if wantText(t, o.stderr, name, "save it as UTF-8"); o.status != 1 || o.stdout != "" {
			t.Errorf("%q: got %+v", args, o)
		}
	}
	const windows1252 = "El ni\xf1o"
	for _, text := range []string{windows1252, "E\x00l\x00 \x00n\x00i\x00\xf1\x00o\x00", "\x00h\x00i\x00\n"} {
		path := writeFile(t, text)
		for _, command := range [][]string{{"run", "-n", "1"}, {"embed", "-m", tinyBERT}, {"perplexity"}} {
			refused("", path, append(command, "-f", path)...)
			refused(text, "the input", append(command, "-f", "-")...)
		}
		refused(text, "the input", "run", "-n", "1")
		refused(text, "the input", "run", "-n", "1", "-p", "Summarise:")
		refused(text, "the input", "embed", "-m", tinyBERT)
		refused("", path, "tune", "show", "--tune-file", path)
	}
	for _, flag := range []string{"-p", "-sys", "--stop"} {
		refused("", flag, "run", "-n", "1", flag, windows1252)
	}
	refused("", "-p", "embed", "-m", tinyBERT, "-p", "a", "-p", windows1252)
}

func TestPipedTextJoinsThePrompt(t *testing.T) {
	chatty(t)
	piped := func(input io.Reader, args ...string) string {
		return callWith(t.Context(), input, append([]string{"run", "-n", "16", "--temp", "0"}, args...)...).stdout
	}
	alone, joined := reply(t, "--temp", "0", "-p", "Summarise:"), reply(t, "--temp", "0", "-p", "Summarise:\n\na\nb")
	if alone == joined {
		t.Fatal("the reply does not show whether the text was read")
	}
	const text = "\ufeffa\r\nb\r\n"
	file, err := os.Open(writeFile(t, text))
	must(t, err)
	wantSame(t, "a redirected file", piped(file, "-p", "Summarise:"), joined)
	wantSame(t, "-f -", piped(strings.NewReader(text), "-p", "Summarise:", "-f", "-"), joined)
	wantSame(t, "-f FILE", piped(strings.NewReader("unread"), "-p", "Summarise:", "-f", file.Name()), joined)
	wantSame(t, "-f - alone", piped(strings.NewReader("Summarise:\n"), "-f", "-"), alone)
	must(t, file.Close())
	wantSame(t, "a closed input", piped(file, "-p", "Summarise:"), alone)
}

// answering is a log that writes to a pipe, and ends it, when it is first written to.
type answering struct {
	strings.Builder
	pipe *os.File
}

func (a *answering) Write(p []byte) (int, error) {
	if a.Len() == 0 {
		_, _ = a.pipe.WriteString("late") // whose loss the reply would show
		_ = a.pipe.Close()
	}
	return a.Builder.Write(p)
}

func TestASilentPipeIsWaitedForWithANote(t *testing.T) {
	chatty(t)
	r, w, err := os.Pipe()
	must(t, err)
	var stdout strings.Builder
	log := &answering{pipe: w}
	execute(t.Context(), strings.Fields("crown run -n 16 --temp 0 -p Summarise:"), r, &stdout, log)
	must(t, r.Close())
	wantText(t, log.String(), "waiting for the end of the input", os.DevNull)
	wantSame(t, "the reply", stdout.String(), reply(t, "--temp", "0", "-p", "Summarise:\n\nlate"))
}
