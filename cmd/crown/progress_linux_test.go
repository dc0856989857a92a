package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

// progressOf downloads the tiny model with w as stderr, and returns what r reads.
func progressOf(t *testing.T, r, w *os.File) string {
	isolate(t)
	tinyHub(t)
	status := make(chan int, 1)
	go func() {
		status <- execute(t.Context(), []string{"crown", "pull", "owner/repo"}, nil, io.Discard, w)
		_ = w.Close()
	}()
	text, _ := io.ReadAll(r) // a terminal ends in an error
	if must(t, r.Close()); <-status != 0 {
		t.Fatalf("the download failed: %s", text)
	}
	return string(text)
}

func TestAPipeGetsLinesAndNoBar(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	if text := progressOf(t, r, w); !strings.Contains(text, "100% of") || strings.ContainsAny(text, "\r\x1b█") {
		t.Errorf("got %q", text)
	}
}

func TestATerminalGetsABarAndNoColour(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	screen, terminal := newTerminal(t)
	if text := progressOf(t, screen, terminal); !strings.Contains(text, "█") || strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}
