package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestChoose(t *testing.T) {
	names := []string{"README.md", "mmproj-F16.gguf", "m-BF16.gguf", "m-long-f16.gguf", "m-Q6_K_L.gguf", "m.long.Q6_K.gguf",
		"m-q8_0.gguf", "m-Q4_K_M.gguf", "Q5_0/m-Q5_0-00001-of-00002.gguf", "../m-Q2_K.gguf"}
	for quant, want := range map[string]string{"": "m-Q4_K_M.gguf", "Q8_0": "m-q8_0.gguf", "F16": "m-long-f16.gguf",
		"q6_k": "m.long.Q6_K.gguf", "m-BF16.gguf": "m-BF16.gguf"} {
		if m, err := choose(names, quant); err != nil || m.files[0] != want {
			t.Errorf("%q: got %v, %v, want %s", quant, m, err, want)
		}
	}
	for want, names := range map[string][]string{"m-q8_0.gguf": names[:7], "m-BF16.gguf": {"imatrix.gguf", "m-BF16.gguf"}} {
		if m, err := choose(names, ""); err != nil || m.files[0] != want {
			t.Errorf("got %v, %v, want %s", m, err, want)
		}
	}
	for quant, want := range map[string]string{"Q5_0": "lacks the shard Q5_0/m-Q5_0-00002-of-00002.gguf", "Q2_K": "no file for Q2_K", "(": "m-BF16.gguf"} {
		_, err := choose(names, quant)
		wantError(t, err, want)
	}
	_, err := choose([]string{"config.json", "pytorch_model.bin"}, "")
	wantError(t, err, "no GGUF file")
}

func TestTokenStaysWithTheHub(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	m.opts.Token = "made-up"
	wantFile(t, m.fetch(t, ""), weights)
	if diff := cmp.Diff([][]string{{"Bearer made-up"}, {""}}, [][]string{slices.Compact(m.hubTokens), m.storeTokens}); diff != "" {
		t.Error(diff)
	}
}

func TestProgressRisesToTheSizeAndEndsOnce(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	var all []Progress
	m.opts.Progress = func(p Progress) { all = append(all, p) }
	wantFile(t, m.fetch(t, ""), weights)
	size := int64(len(weights))
	end := slices.IndexFunc(all, func(p Progress) bool { return p.Ended })
	rising := slices.IsSortedFunc(all, func(a, b Progress) int { return int(a.Bytes - b.Bytes) })
	if end < 1 || end != len(all)-1 || !rising || all[end] != (Progress{File: q4, Bytes: size, Size: size, Ended: true}) {
		t.Errorf("got %+v", all)
	}
}

func TestShardedFolderThenOffline(t *testing.T) {
	want := map[string]string{"config.json": llamaConfig, "tokenizer.json": "[]", "chat_template.jinja": "{{ x }}",
		"generation_config.json": "", "a #1.safetensors": "small", "b.safetensors": weights,
		indexName: `{"weight_map": {"x": "a #1.safetensors", "y": "b.safetensors", "z": "b.safetensors"}}`}
	files := map[string]string{"consolidated.safetensors": weights, "README.md": "no"}
	for name, content := range want {
		files[name] = content
	}
	m := newMock(t, files)
	dir := m.fetch(t, "")
	if entries, _ := os.ReadDir(dir); len(entries) != len(want) {
		t.Errorf("got files %v", entries)
	}
	for name, content := range want {
		wantFile(t, filepath.Join(dir, name), content)
	}
	requests := len(m.hubTokens)
	if again := m.fetch(t, "Q4_0"); again != dir || len(m.hubTokens) != requests {
		t.Errorf("got %s after %d more requests", again, len(m.hubTokens)-requests)
	}
	if err := os.Remove(filepath.Join(dir, "b.safetensors")); err != nil {
		t.Fatal(err)
	}
	m.hub.Close()
	m.fails(t, "local GGUF file")
}

// cutAt serves up to a byte of the file, and breaks the connection there.
func cutAt(end int) func(http.ResponseWriter, *http.Request, string) {
	return func(w http.ResponseWriter, r *http.Request, content string) {
		if r.Header.Get("Range") == "" {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			_, _ = w.Write([]byte(content[:end]))
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func TestResume(t *testing.T) {
	for name, c := range map[string]struct {
		serve  func(http.ResponseWriter, *http.Request, string)
		ranges []string
	}{
		"range obeyed": {serveWhole, []string{"bytes=30000-"}},
		"range ignored": {func(w http.ResponseWriter, _ *http.Request, content string) {
			_, _ = w.Write([]byte(content))
		}, []string{"bytes=30000-"}},
		"range refused": {func(w http.ResponseWriter, r *http.Request, content string) {
			if r.Header.Get("Range") != "" {
				content = "short"
			}
			serveWhole(w, r, content)
		}, []string{"bytes=30000-", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, map[string]string{q4: weights})
			m.setServe(cutAt(30000))
			m.fails(t, "503")
			m.setServe(c.serve)
			wantFile(t, m.fetch(t, ""), weights)
			if diff := cmp.Diff(slices.Concat([]string{""}, slices.Repeat([]string{"bytes=30000-"}, 1+maxRetries), c.ranges), m.ranges); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDamagedDownloadIsNotKept(t *testing.T) {
	for want, content := range map[string]string{"checksum": "x" + weights[1:], "after announcing": weights + "xx"} {
		m := newMock(t, map[string]string{q4: weights})
		m.setServe(func(w http.ResponseWriter, r *http.Request, _ string) { serveWhole(w, r, content) })
		m.fails(t, want)
		m.setServe(serveWhole)
		wantFile(t, m.fetch(t, ""), weights)
	}
}

func TestSilence(t *testing.T) {
	defer func(old time.Duration) { patience = old }(patience)
	patience = 200 * time.Millisecond
	m := newMock(t, map[string]string{q4: weights})
	m.setServe(func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() })
	m.fails(t, "no answer in time")
}

func TestBadAnswers(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{401, "", "set HF_TOKEN"},
		{404, "", "check the name"},
		{200, "<html>", "list of files"},
		{200, `{"sha": "../..", "siblings": [{"rfilename": "m.gguf"}]}`, "list of files"},
	} {
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		}))
		_, err := Fetch(t.Context(), repo, "", Options{Endpoint: hub.URL, Dir: t.TempDir()})
		wantError(t, err, c.want)
		hub.Close()
	}
}

// The lock belongs to an open file, so goroutines contend for it as processes do.
func TestPullsAtOnceDownloadOnce(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			path, err := Fetch(t.Context(), repo, "", m.opts)
			if err != nil {
				t.Error(err)
			}
			wantFile(t, path, weights)
		})
	}
	wg.Wait()
	if len(m.ranges) != 1 {
		t.Errorf("%d downloads, want 1", len(m.ranges))
	}
}

func TestWaitForLockCanBeCancelled(t *testing.T) {
	root := t.TempDir()
	unlock, err := lock(t.Context(), root, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lock(ctx, root, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func ExampleFetch() {
	_, err := Fetch(context.Background(), "no-owner", "Q4_K_M", Options{})
	fmt.Println(err)
	// Output: "no-owner" is not a name on the hub: write owner/repo[@revision][:quant]
}
