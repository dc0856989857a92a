package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/server/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

// These benchmarks give the two last tables of docs/limits.md, in their order and their units.

// measure runs a job that prepare returns. Only the job counts.
func measure(b *testing.B, name string, prepare func(*testing.B) func()) {
	b.Run(name, func(b *testing.B) {
		job := prepare(b)
		var before, after goruntime.MemStats
		goruntime.GC()
		goruntime.ReadMemStats(&before)
		for b.Loop() {
			job()
		}
		goruntime.ReadMemStats(&after)
		b.ReportMetric(b.Elapsed().Seconds()*1e3/float64(b.N), "ms")
		b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/(1<<20)/float64(b.N), "MiB")
	})
}

// call returns the job of one request, with no socket in the way.
func call(b *testing.B, s *servertest.Server, path, body string, status int, parts ...string) func() {
	return func() {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
		want(b, servertest.Response{Status: w.Code, Body: w.Body.String()}, status, parts...)
	}
}

func prose(b *testing.B, size int) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "LICENSE"))
	must(b, err)
	return strings.Repeat(string(text), size/len(text)+1)[:size]
}

func trained(b *testing.B, repo string, context int) *servertest.Server {
	return servertest.Start(b, servertest.Config{Model: testenv.Model(b, repo), Runtime: runtime.Options{Context: context}})
}

// counting returns the job of counting a request's tokens under a published template, which has been compiled.
func counting(b *testing.B, template string, body object) func() {
	source, err := os.ReadFile(testenv.SharedData(b, "templates", template+".jinja"))
	must(b, err)
	s := servertest.Start(b, servertest.Config{Template: string(source)})
	call(b, s, "/v1/messages/count_tokens", hello, http.StatusOK)()
	return call(b, s, "/v1/messages/count_tokens", encode(body), http.StatusOK)
}

// loading returns the job of opening a model that is as narrow as can be, and perhaps of having it answer.
func loading(b *testing.B, layers, vocabulary int, answers bool) func() {
	shape := synth.Tiny("llama")
	shape.Layers, shape.Vocab, shape.Width, shape.FFN, shape.Heads, shape.KVHeads, shape.HeadDim = layers, vocabulary, 32, 32, 1, 1, 32
	shape.Tied = true
	f, err := synth.Build(shape, "Q4_0", 1)
	must(b, err)
	f.Meta["tokenizer.chat_template"] = servertest.Template
	path := filepath.Join(b.TempDir(), "model.gguf")
	must(b, atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(w, f.Meta, f.Tensors, nil) }))
	return func() {
		m, err := runtime.Open(b.Context(), path, runtime.Options{Device: "cpu", Tune: "off", Threads: 1})
		must(b, err)
		if answers {
			for _, err := range m.Chat(b.Context(), []runtime.Message{{Role: "user", Content: "a"}}, runtime.Params{MaxTokens: 1}) {
				must(b, err)
			}
		}
		must(b, m.Close())
	}
}

// BenchmarkGrowth runs each job at a usual size, and at ten times that.
func BenchmarkGrowth(b *testing.B) {
	b.Setenv("CROWN_HOME", b.TempDir())
	const qwen, gemma = "Qwen-Qwen3-0.6B", "google-gemma-4-31B-it"
	tok := trained(b, runtime.DefaultModel, 64).Model.Tokenizer()
	tokenizing := func(text string) func() { return func() { tok.Encode(text, tokenizer.Options{}) } }
	conversation := func(n int) object {
		text := prose(b, 200)
		return object{"messages": slices.Repeat([]object{{"role": "assistant", "content": text}, {"role": "user", "content": text}}, n/2)}
	}
	for _, job := range []struct {
		name    string
		usual   int
		prepare func(b *testing.B, n int) func()
	}{
		{"prose", 100_000, func(b *testing.B, n int) func() { return tokenizing(prose(b, n)) }},
		{"letter", 100_000, func(_ *testing.B, n int) func() { return tokenizing(strings.Repeat("a", n)) }},
		{"qwen-messages", 100, func(b *testing.B, n int) func() { return counting(b, qwen, conversation(n)) }},
		{"gemma-messages", 100, func(b *testing.B, n int) func() { return counting(b, gemma, conversation(n)) }},
		{"qwen-tools", 20, func(b *testing.B, n int) func() {
			var tools []object
			for i := range n {
				schema := object{"type": "object", "properties": object{"city": object{"type": "string"}}, "required": []string{"city"}}
				tools = append(tools, object{"name": fmt.Sprint("tool", i), "description": prose(b, 100), "input_schema": schema})
			}
			return counting(b, qwen, object{"messages": user("a"), "tools": tools})
		}},
		{"vocabulary", 100_000, func(b *testing.B, n int) func() { return loading(b, 1, n, true) }},
		{"layers", 32, func(b *testing.B, n int) func() { return loading(b, n, 301, false) }},
		{"embeddings", 200, func(b *testing.B, n int) func() {
			s := servertest.Start(b, servertest.Config{Model: "random:tiny-bert", Runtime: runtime.Options{Context: 64}})
			return call(b, s, embeddings, encode(object{"input": slices.Repeat([]string{"a cat"}, n)}), http.StatusOK)
		}},
	} {
		for _, n := range []int{job.usual, 10 * job.usual} {
			measure(b, fmt.Sprint(job.name, "/", n), func(b *testing.B) func() { return job.prepare(b, n) })
		}
	}
}

// BenchmarkRefusal has trained vocabularies, since what a text's bytes say of its tokens depends on those.
func BenchmarkRefusal(b *testing.B) {
	b.Setenv("CROWN_HOME", b.TempDir())
	writer, reader := trained(b, runtime.DefaultModel, 8192), trained(b, "sentence-transformers/all-MiniLM-L6-v2", 256)
	text := prose(b, 7_500_000)
	measure(b, "body", func(b *testing.B) func() {
		return call(b, writer, chat, strings.Repeat(" ", 80<<20), http.StatusRequestEntityTooLarge)
	})
	tooLong := func(name string, s *servertest.Server, path string, body object) {
		measure(b, name, func(b *testing.B) func() { return call(b, s, path, encode(body), http.StatusBadRequest, "at least") })
	}
	tooLong("message", writer, chat, object{"messages": user(text)})
	tooLong("prompt", writer, "/v1/completions", object{"prompt": text})
	tooLong("embedding", reader, embeddings, object{"input": text})

	// The first request has the template probed, so each of these runs away many times.
	runaway := func(name, template, reason string) {
		measure(b, name, func(b *testing.B) func() {
			return call(b, servertest.Start(b, servertest.Config{Template: template}), chat, hello, http.StatusBadRequest, reason)
		})
	}
	runaway("doubling", "{% set ns = namespace(s='a') %}{% for i in range(99) %}{% set ns.s = ns.s + ns.s %}{% endfor %}", "too much")
	runaway("looping", "{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}", "too many steps")
}
