//go:build unix

package llamacpp_test

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server/servertest"
)

// startReference runs llama-server on a socket file, as it cannot tell which free port it took.
func startReference(t *testing.T, model string) (call func(method, path, body string) string) {
	socket := filepath.Join(t.TempDir(), "s.sock")
	process := exec.CommandContext(t.Context(), testenv.Tool(t, "llama-server"),
		"-m", model, "--host", socket, "-c", "512", "-np", "4", "--kv-unified", "-t", "1", "--jinja", "--no-warmup")
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Wait() }) // the context has killed it
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	try := func(method, path, body string) (string, error) {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://localhost"+path, strings.NewReader(body))
		if err != nil {
			return "", err
		}
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		return string(text), err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		health, err := try(http.MethodGet, "/health", "")
		if strings.Contains(health, `"ok"`) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("llama-server has not started: %s %v", health, err)
		}
	}
	return func(method, path, body string) string {
		text, err := try(method, path, body)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
}

func TestLlamaServer(t *testing.T) {
	model := servertest.Tiny(t, template)
	reference := startReference(t, model)
	for _, c := range answers {
		if diff := cmp.Diff(parse[any](t, c.want), parse[any](t, reference(http.MethodPost, c.path, c.body))); diff != "" {
			t.Errorf("%s %s:\n%s", c.path, c.body, diff)
		}
	}
	s := servertest.Start(t, servertest.Config{Model: model, Runtime: runtime.Options{Context: 512}})
	ours := parse[map[string]any](t, s.Do(t, http.MethodGet, "/props", "").Body)
	delete(ours, "crown")
	among(t, "props", ours, parse[any](t, reference(http.MethodGet, "/props", "")))
}

// among checks that each of our fields is one of theirs, with the same value.
func among(t *testing.T, name string, ours, theirs any) {
	number, isNumber := ours.(float64)
	fields, isObject := ours.(map[string]any)
	switch {
	case name == "video" && theirs == nil: // older builds lack it
	case theirs == nil:
		t.Errorf("llama-server has no %s", name)
	case name == "model_alias" || name == "model_path" || name == "build_info" || name == "seed":
	case isObject:
		for field, value := range fields {
			among(t, field, value, theirs.(map[string]any)[field])
		}
	case isNumber && math.Abs(number-theirs.(float64)) < 1e-7: // theirs are float32
	case ours != theirs:
		t.Errorf("%s is %v, and %v in llama-server", name, ours, theirs)
	}
}
