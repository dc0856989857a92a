package server_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/server/servertest"
)

// spoiledModel writes a model in which one scale of token 0's embedding is a NaN.
func spoiledModel(t *testing.T) string {
	shape := synth.Tiny("llama")
	shape.Tied = false
	f, err := synth.Build(shape, "Q8_0", 1)
	must(t, err)
	table, _ := f.Tensor("token_embd.weight")
	binary.LittleEndian.PutUint16(table.Data, 0x7e00)
	path := filepath.Join(t.TempDir(), "spoiled.gguf")
	must(t, atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(w, f.Meta, f.Tensors, nil) }))
	return path
}

func TestANaNFailsOnlyTheRequestsThatItTouches(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Model: spoiledModel(t)})
	ask := func(first int, more string) func() servertest.Response {
		body := fmt.Sprintf(`{"prompt": [%d%s], "max_tokens": 6, "logit_bias": {"0": -100}, "seed": 1%s}`, first, strings.Repeat(", 300", 40), more)
		return inBackground(t.Context(), s.URL+"/v1/completions", body)
	}
	choices := func(r servertest.Response) string {
		var reply struct{ Choices json.RawMessage }
		want(t, r, http.StatusOK, "logprobs")
		must(t, json.Unmarshal([]byte(r.Body), &reply))
		return string(reply.Choices)
	}
	alone := choices(ask(299, `, "logprobs": 1, "cache_salt": "alone"`)())

	release := hold(t, s)
	sound := ask(299, `, "logprobs": 1`)
	spoiled := []func() servertest.Response{ask(0, ""), ask(0, `, "temperature": 0`), ask(0, `, "echo": true, "logprobs": 1`)}
	await(func() bool { return s.Metric(t, "replies_running")+s.Metric(t, "replies_waiting") == 4 })
	release()
	for _, reply := range spoiled {
		want(t, reply(), http.StatusUnprocessableEntity, "NaN or an infinity", "not_finite")
	}
	for _, got := range []string{choices(sound()), choices(ask(299, `, "logprobs": 1, "cache_salt": "later"`)())} {
		if got != alone {
			t.Errorf("a sound request gets %s, and alone %s", got, alone)
		}
	}
	idle(t, s)
}
