package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestPullTakesAnAddress(t *testing.T) {
	isolate(t)
	tinyHub(t)
	want := pulledPath(t, "owner/repo")
	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, name := range []string{
		"hf.co/owner/repo", "hf.co/owner/repo:Q4_0", "https://huggingface.co/owner/repo", "hf://owner/repo@main", "owner/repo@main:q4_0",
		"https://huggingface.co/owner/repo/blob/main/" + filepath.Base(want), os.Getenv("HF_ENDPOINT") + "/owner/repo",
	} {
		if got := pulledPath(t, name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	wantFailure(t, 1, "HF_HUB_OFFLINE", "pull", "owner/repo@v2")
}

func TestAnyLoadRemovesWhatAKilledConversionLeft(t *testing.T) {
	dir, name := isolate(t), "converted/.tmp-"+strings.Repeat("A", 26)
	plant(t, dir, name)
	plant(t, dir, name+".lock")
	must(t, os.Chtimes(plant(t, dir, "images/.tmp-"+strings.Repeat("B", 26)), time.Time{}, time.Now().AddDate(0, 0, -1)))
	pulledPath(t, tiny)
	wantCached(t, "random/tiny-llama-Q4_0.gguf")
}
