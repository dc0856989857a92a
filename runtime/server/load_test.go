package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

type object = map[string]any

func encode(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func user(text string) []object { return []object{{"role": "user", "content": text}} }

func words(random *rand.Rand, n int) string {
	var text strings.Builder
	for range n {
		text.WriteString([]string{" the", " sky", " is", " blue", " and", " why", " sea", " not"}[random.IntN(8)])
	}
	return text.String()
}

// mixed returns request i's path and body. They share prefixes, and ask for log-probabilities.
func mixed(i, most int) (string, object) {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	text := words(rand.New(rand.NewPCG(uint64(i%3), 1)), most*(i%3)/2) + words(random, 1+random.IntN(10))
	body := object{"seed": i, "temperature": float64(i%3) / 2, "max_tokens": 1 + random.IntN(most), "ignore_eos": i%4 != 1, "n": 1 + i%7/6}
	if i%4 == 0 {
		body["prompt"], body["logprobs"], body["echo"] = text, 2, i%8 == 0
		return "/v1/completions", body
	}
	if body["messages"], body["logprobs"], body["top_logprobs"] = user(text), true, 3; i%4 == 1 {
		body["response_format"] = object{"type": "json_object"}
	}
	return chat, body
}

func choicesOf(t *testing.T, r servertest.Response) any {
	var reply struct{ Choices []object }
	if err := json.Unmarshal([]byte(r.Body), &reply); err != nil || len(reply.Choices) == 0 || reply.Choices[0]["logprobs"] == nil {
		t.Errorf("%v: %.300s", err, r.Body)
	}
	return reply.Choices
}

func TestLoadChangesNoAnswer(t *testing.T) {
	models := []string{""}
	if testenv.Full() {
		t.Setenv("CROWN_HOME", t.TempDir())
		models = append(models, testenv.Model(t, runtime.DefaultModel))
	}
	for _, model := range models {
		config := servertest.Config{Model: model, Runtime: runtime.Options{Context: 384}, Server: server.Options{Parallel: 16}}
		lone, busy := servertest.Start(t, config), servertest.Start(t, config)
		var group sync.WaitGroup
		got, release := make([]servertest.Response, 32), hold(t, busy)
		for i := range got {
			path, body := mixed(i, 64)
			group.Go(func() { got[i], _ = post(t.Context(), busy.URL+path, encode(body)) })
			if i%4 == 0 {
				group.Go(func() { abandon(t, busy.URL+chat, endless, true) })
			}
		}
		await(func() bool { return busy.Metric(t, "replies_running")+busy.Metric(t, "replies_waiting") >= 40 })
		release()
		group.Wait()
		for i := range got {
			path, body := mixed(i, 64)
			body["cache_salt"] = fmt.Sprint(i)
			if alone := lone.Post(t, path, encode(body)); !reflect.DeepEqual(choicesOf(t, got[i]), choicesOf(t, alone)) {
				t.Errorf("request %d got\n%.600s\nand alone\n%.600s", i, got[i].Body, alone.Body)
			}
		}
		idle(t, busy)
		cached, preemptions := busy.Metric(t, "prompt_tokens_cached_total"), busy.Metric(t, "preemptions_total")
		if t.Logf("%d tokens were cached, with %d preemptions", cached, preemptions); cached == 0 || preemptions == 0 {
			t.Error("so the mix was too easy")
		}
	}
}

// abandon leaves once a reply has begun, or else after a moment.
func abandon(t *testing.T, url, body string, waits bool) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if !waits {
		defer time.AfterFunc(time.Millisecond, cancel).Stop()
	}
	request, _ := http.NewRequestWithContext(ctx, "POST", url, strings.NewReader(body))
	if response, err := http.DefaultClient.Do(request); err == nil {
		_ = response.Body.Close()
	}
}

func TestEveryDeviceServesSharedPages(t *testing.T) {
	for device, install := range map[string]func(t *testing.T){
		"cuda": func(t *testing.T) { cutest.Install(t) }, "metal": func(t *testing.T) { mtltest.Install(t) },
		"vulkan": func(t *testing.T) { vktest.Setenv(t) },
	} {
		if device != "cuda" && !testenv.Full() {
			continue
		}
		t.Run(device, func(t *testing.T) {
			t.Setenv("CROWN_HOME", t.TempDir())
			install(t)
			// The choices share three pages, so between them they list more than the cache has.
			ids := rand.New(rand.NewPCG(1, 1)).Perm(100)
			body, scores := encode(object{"prompt": ids, "n": 4, "max_tokens": 3, "temperature": 0, "logprobs": 0, "ignore_eos": true}), map[string][]float64{}
			for _, on := range []string{device, "cpu"} {
				s := servertest.Start(t, servertest.Config{Model: "random:tiny-llama:F16", Runtime: runtime.Options{Device: on, Context: 256, MicroBatch: 48}})
				var reply struct {
					Choices []struct {
						Logprobs struct {
							Scores []float64 `json:"token_logprobs"`
						}
					}
				}
				must(t, json.Unmarshal([]byte(s.Post(t, "/v1/completions", body).Body), &reply))
				for _, c := range reply.Choices {
					scores[on] = append(scores[on], c.Logprobs.Scores...)
				}
				if cached := s.Metric(t, "prompt_tokens_cached_total"); len(scores[on]) != 12 || cached < 3*64 {
					t.Fatalf("on %s: %v, with %d tokens cached", on, scores[on], cached)
				}
			}
			for i, want := range scores["cpu"] {
				if got := scores[device][i]; got < want-0.02 || got > want+0.02 {
					t.Errorf("score %d is %v, and on the CPU %v", i, got, want)
				}
			}
		})
	}
}

func TestSampledRepliesMeetTheirSchemas(t *testing.T) {
	replies, config := 40, servertest.Config{Server: server.Options{Parallel: 16}, Runtime: runtime.Options{Context: 8192}}
	if testenv.Full() {
		t.Setenv("CROWN_HOME", t.TempDir())
		replies, config.Model = 500, testenv.Model(t, runtime.DefaultModel)
	}
	paths := schemas(t)
	s, whole := servertest.Start(t, config), make([]bool, replies)
	inParallel(16, replies, func(i int) {
		path, compiler := paths[i%len(paths)], jsonschema.NewCompiler()
		compiler.AssertFormat()
		text, _ := os.ReadFile(path)
		response, _ := post(t.Context(), s.URL+chat, encode(object{
			"messages": user("Give a short example, as JSON."), "seed": i, "temperature": 1, "max_tokens": 160,
			"response_format": object{"type": "json_schema", "json_schema": object{"name": "x", "schema": json.RawMessage(text)}},
		}))
		var reply struct {
			Choices []struct {
				Message struct{ Content string }
				Finish  string `json:"finish_reason"`
			}
		}
		if err := json.Unmarshal([]byte(response.Body), &reply); err != nil || len(reply.Choices) != 1 {
			t.Errorf("%s: %v: %s", path, err, response.Body)
			return
		}
		if whole[i] = reply.Choices[0].Finish != "length"; whole[i] {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(reply.Choices[0].Message.Content))
			if err == nil {
				err = compiler.MustCompile(path).Validate(value)
			}
			if err != nil {
				t.Errorf("%s: %s: %v", path, reply.Choices[0].Message.Content, err)
			}
		}
	})
	n := len(slices.DeleteFunc(whole, func(ended bool) bool { return !ended }))
	if t.Logf("%d of %d replies under %d schemas ended, and are valid", n, replies, len(paths)); n < replies/8 {
		t.Error("that is too few to show anything")
	}
}

func inParallel(clients, n int, do func(i int)) {
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for i := client; i < n; i += clients {
				do(i)
			}
		})
	}
	group.Wait()
}

func TestASoakLeaksNothing(t *testing.T) {
	requests := 300
	if testenv.Full() {
		requests = 2000
	}
	s := servertest.Start(t, servertest.Config{Runtime: runtime.Options{Context: 512}, Server: server.Options{Parallel: 8}})
	junk := []string{`null`, `-1`, `1e99`, `"x"`, `[]`, `[[1]]`, `{}`, `[null]`, `true`, `[{"role": 1}]`, `{"type": "x"}`}
	send := func(i int) {
		random := rand.New(rand.NewPCG(uint64(i), 2))
		path, body := mixed(i, 40)
		if body["stream"], body["cache_salt"] = i%2 == 0, fmt.Sprint(i%50); i%5 == 3 {
			path, body = "/v1/messages", object{"messages": user(words(random, 30)), "max_tokens": 9, "stream": i%2 == 0}
		}
		text, status := encode(body), http.StatusOK
		switch i % 12 {
		case 0, 1:
			abandon(t, s.URL+path, text, i%12 == 0)
			return
		case 2:
			text, status = text[:random.IntN(len(text))], http.StatusBadRequest
		case 3:
			fields := []string{"messages", "prompt", "max_tokens", "n", "stop", "tools", "tool_choice", "response_format", "logit_bias", "top_p", "system"}
			body[fields[random.IntN(len(fields))]] = json.RawMessage(junk[random.IntN(len(junk))])
			text, status = encode(body), 0
		}
		got, err := post(t.Context(), s.URL+path, text)
		if err != nil || got.Status != status && (status != 0 || got.Status != 200 && got.Status != 400) {
			t.Errorf("%s %s: got %v and %d %.200s", path, text, err, got.Status, got.Body)
		}
	}
	settle := func() (goroutines, heap int) {
		idle(t, s)
		http.DefaultClient.CloseIdleConnections()
		for goroutines != goruntime.NumGoroutine() {
			goroutines = goruntime.NumGoroutine()
			time.Sleep(100 * time.Millisecond)
		}
		var m goruntime.MemStats
		goruntime.GC()
		goruntime.GC() // which empties the pools
		goruntime.ReadMemStats(&m)
		return goroutines, int(m.HeapAlloc)
	}
	inParallel(12, 120, send) // to fill the caches
	goroutines, heap := settle()
	inParallel(12, requests, func(i int) { send(120 + i) })
	laterGoroutines, laterHeap := settle()
	for try := 0; try < 50 && laterGoroutines > goroutines; try++ { // on a busy box, some may not have had a turn to end
		laterGoroutines, laterHeap = settle()
	}
	t.Logf("goroutines went from %d to %d, and the heap from %d to %d KiB", goroutines, laterGoroutines, heap>>10, laterHeap>>10)
	if laterGoroutines > goroutines || laterHeap > heap+512<<10 {
		t.Error("that is a leak")
	}
}

func schemas(t testing.TB) []string {
	paths, _ := filepath.Glob(filepath.Join(testenv.Root(), "runtime/internal/chat/grammar/testdata/schemas/*.json"))
	if len(paths) == 0 {
		t.Fatal("the grammar's schemas have moved")
	}
	return paths
}
