package server_test

import (
	"os"
	"testing"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestAFailedReadOfAnExpertFailsOneRequest(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	path, err := runtime.Pull(t.Context(), "random:tiny-qwen3moe:Q8_0", nil)
	must(t, err)
	data, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	s := servertest.Start(t, servertest.Config{Model: path, Runtime: runtime.Options{MoEStreamCache: 1}})
	const route, request = "/v1/completions", `{"prompt": "one two three", "max_tokens": 3, "ignore_eos": true}`

	must(t, os.Truncate(path, 0))
	want(t, s.Post(t, route, request), 500, "cannot read an expert")
	want(t, s.Do(t, "GET", "/health", ""), 200)
	must(t, os.WriteFile(path, data, 0o666))
	must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	want(t, s.Post(t, route, request), 200)
	idle(t, s)

	demands, hits := s.Metric(t, "experts_demanded_total"), s.Metric(t, "experts_hit_total")
	if bytes := s.Metric(t, "experts_read_bytes_total"); demands <= hits+s.Metric(t, "experts_read_ahead_total") || bytes < 1<<20 {
		t.Errorf("%d demands, with %d hits, have read %d bytes", demands, hits, bytes)
	}
}
