package server_test

import (
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestRestoredTokensCountAsCachedAndDamageIsLogged(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	var log lockedBuffer
	config := servertest.Config{Runtime: runtime.Options{CacheDir: t.TempDir()}, Server: server.Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	body := encode(object{"prompt": rand.New(rand.NewPCG(1, 1)).Perm(100), "max_tokens": 4, "seed": 1, "logprobs": 1, "ignore_eos": true})
	first := servertest.Start(t, config)
	cold := choicesOf(t, first.Post(t, "/v1/completions", body))
	await(func() bool { return first.Metric(t, "disk_bytes") > 3*32<<10 }) // with no shutdown

	next := servertest.Start(t, config) // whose model is a copy, at another path
	got := next.Post(t, "/v1/completions", body)
	want(t, got, http.StatusOK, `"cached_tokens":96`, `"cache_n":96`, `"prompt_n":4,`)
	if !reflect.DeepEqual(choicesOf(t, got), cold) || next.Metric(t, "disk_hits_total") != 1 || next.Metric(t, "disk_tokens_restored_total") != 96 ||
		next.Metric(t, "disk_read_bytes_total") != first.Metric(t, "disk_written_bytes_total") {
		t.Errorf("got %s, with the metrics %s", got.Body, next.Metrics())
	}

	next.Close()
	paths, _ := filepath.Glob(filepath.Join(config.Runtime.CacheDir, "*", "*"))
	for _, path := range paths {
		must(t, os.Truncate(path, 500))
	}
	last := servertest.Start(t, config)
	got = last.Post(t, "/v1/completions", body)
	want(t, got, http.StatusOK, `"cached_tokens":0`)
	if !reflect.DeepEqual(choicesOf(t, got), cold) || last.Metric(t, "disk_failures_total") != 1 || strings.Count(log.String(), "is damaged") != 1 {
		t.Errorf("got %s, with the log %s", got.Body, log.String())
	}
}
