package openai_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/server/servertest"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first leaves encoding/json's pool of buffers
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A weigher is a client that keeps nothing of a reply, and notes the most memory that was live while it was being written.
type weigher struct {
	httptest.ResponseRecorder
	bytes, choices, weighed, peak int
}

func (w *weigher) Write(data []byte) (int, error) {
	w.bytes += len(data)
	w.choices += bytes.Count(data, []byte(`"finish_reason":"`))
	if w.bytes > w.weighed+1<<20 {
		w.weighed, w.peak = w.bytes, max(w.peak, liveHeap())
	}
	runtime.KeepAlive(data)
	return len(data), nil
}

func TestLogprobsTakeBoundedMemory(t *testing.T) {
	const choices, tokens = 68, 200
	prompt := "[" + strings.Repeat("300, ", tokens-1) + "300]"
	prompts := "[" + strings.Repeat(prompt+", ", choices-1) + prompt + "]"
	const echo = `"echo": true, "logprobs": 20, "max_tokens": 1`
	for _, c := range []struct {
		name, path, fields string
		most               int // live bytes for each token of each choice
	}{
		{"choices of an echo", textPath, fmt.Sprintf(`"prompt": %s, "n": %d, %s`, prompt, choices, echo), 100},
		{"prompts", textPath, `"prompt": ` + prompts + ", " + echo, 450},
		{"streamed prompts", textPath, `"stream": true, "prompt": ` + prompts + ", " + echo, 450},
		{"chat", chatPath, fmt.Sprintf(`%s, "n": %d, "max_tokens": %d, "logprobs": true, "top_logprobs": 20`, hello, choices, tokens), 450},
	} {
		s := servertest.Start(t, servertest.Config{})
		s.Say(strings.Repeat("A", 2*tokens))
		w, idle := &weigher{}, liveHeap()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+c.path, strings.NewReader("{"+c.fields+"}")))
		if each := (w.peak - idle) / (choices * tokens); w.choices != choices || w.peak == 0 || each > c.most {
			t.Errorf("%s: %d choices kept %d bytes live for each token, want %d with at most %d", c.name, w.choices, each, choices, c.most)
		}
	}
}
