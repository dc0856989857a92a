package server_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

var (
	peer      = flag.String("peer", "", "a llama-server program, with any more flags, for BenchmarkEightClients")
	benchFile = flag.String("model", "random:llama-3.2-1b:Q4_K_M", "for the benchmarks")
)

type usage struct {
	Choices json.RawMessage
	Usage   struct {
		Completion int `json:"completion_tokens"`
	}
	Timings struct {
		N      int     `json:"predicted_n"`
		Ms     float64 `json:"predicted_ms"`
		Cached int     `json:"cache_n"`
	}
}

func ask(b *testing.B, url string, body object) (u usage, took time.Duration) {
	start := time.Now()
	response, err := post(b.Context(), url, encode(body))
	if err != nil || response.Status != http.StatusOK || json.Unmarshal([]byte(response.Body), &u) != nil {
		b.Errorf("%v: %.300s", err, response.Body)
	}
	return u, time.Since(start)
}

func randomIDs(random *rand.Rand, n int) (ids []int) {
	for range n {
		ids = append(ids, 300+random.IntN(30000))
	}
	return ids
}

func benchServer(b *testing.B) (*servertest.Server, string) {
	path, err := runtime.Pull(b.Context(), *benchFile, nil)
	must(b, err)
	return servertest.Start(b, servertest.Config{Model: path, Runtime: runtime.Options{Context: 4096}, Server: server.Options{Parallel: 8}}), path
}

func startPeer(b *testing.B, model string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	must(b, listener.Close())
	words := append(strings.Fields(*peer), "-m", model, "-np", "8", "-c", "4096", "--host", "127.0.0.1", "--port", port)
	program := exec.CommandContext(b.Context(), words[0], words[1:]...)
	must(b, program.Start())
	b.Cleanup(func() { _ = program.Wait() })
	url = "http://127.0.0.1:" + port
	await(func() bool {
		response, _ := post(b.Context(), url+"/v1/completions", `{"prompt": [1], "max_tokens": 1}`)
		return response.Status == http.StatusOK
	})
	return url
}

// BenchmarkEightClients alternates with llama-server. Each client sends 256 fresh tokens, and takes 64.
func BenchmarkEightClients(b *testing.B) {
	if *peer == "" {
		b.Skip("give -peer")
	}
	s, path := benchServer(b)
	urls, random := []string{startPeer(b, path), s.URL}, rand.New(rand.NewPCG(1, 1))
	gain, err := race.AB(b.Context(), 2, 2, 0, func(side int) (time.Duration, error) {
		prompts, start := randomIDs(random, 8*256), time.Now()
		inParallel(8, 8, func(i int) {
			body := object{"prompt": prompts[256*i:][:256], "max_tokens": 64, "ignore_eos": true, "seed": i}
			if u, _ := ask(b, urls[side]+"/v1/completions", body); u.Usage.Completion != 64 {
				b.Errorf("a reply from %s has %d tokens", urls[side], u.Usage.Completion)
			}
		})
		took := time.Since(start)
		fmt.Printf("%s: %.1f s, %.1f generated tokens/s\n", []string{"llama-server", "crown"}[side], took.Seconds(), 8*64/took.Seconds())
		return took, nil
	})
	must(b, err)
	b.ReportMetric(gain.Ratio, "times-the-peer")
}

// BenchmarkPrefix times the first token after 2,000 tokens and 20 more, cold and then with those 2,000 cached.
func BenchmarkPrefix(b *testing.B) {
	s, _ := benchServer(b)
	random := rand.New(rand.NewPCG(1, 1))
	prefix, times := randomIDs(random, 2000), [2]time.Duration{}
	for i := range times {
		_, times[i] = ask(b, s.URL+"/v1/completions", object{"prompt": append(prefix[:2000:2000], randomIDs(random, 20)...), "max_tokens": 1})
	}
	b.ReportMetric(times[0].Seconds(), "cold-s")
	b.ReportMetric(times[1].Seconds(), "cached-s")
}

// BenchmarkRestart times the first token after 4,000, cold and then in a new server that has only the first one's folder. It
// does that with the files in the system's memory, and with them dropped from there. All must then give the same 16 tokens.
func BenchmarkRestart(b *testing.B) {
	path, err := runtime.Pull(b.Context(), *benchFile, nil)
	must(b, err)
	config := servertest.Config{Model: path, Runtime: runtime.Options{Context: 4096, CacheDir: b.TempDir()}}
	body := object{"prompt": randomIDs(rand.New(rand.NewPCG(1, 1)), 4000), "seed": 1, "logprobs": 1, "ignore_eos": true}
	var first usage
	var cold time.Duration
	for _, name := range []string{"cold", "restored", "dropped"} {
		if name == "dropped" && !dropFromMemory(b, config.Runtime.CacheDir) {
			break
		}
		s := servertest.Start(b, config)
		body["max_tokens"] = 1
		u, took := ask(b, s.URL+"/v1/completions", body)
		body["max_tokens"] = 16
		longer, _ := ask(b, s.URL+"/v1/completions", body)
		fmt.Printf("%s: %.3f s, with %d tokens cached and %d MiB read\n", name, took.Seconds(), u.Timings.Cached, s.Metric(b, "disk_read_bytes_total")>>20)
		s.Close()
		must(b, s.Model.Close())
		if b.ReportMetric(took.Seconds(), name+"-s"); name == "cold" {
			first, cold = longer, took
		} else if b.ReportMetric(cold.Seconds()/took.Seconds(), name+"-times-sooner"); !bytes.Equal(longer.Choices, first.Choices) {
			b.Errorf("the %s reply is %s, and the cold one %s", name, longer.Choices, first.Choices)
		}
	}
}

// dropFromMemory has the next read of a cache folder go to the disk, if there is GNU's dd to do that.
func dropFromMemory(b *testing.B, dir string) bool {
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	for _, path := range paths {
		if exec.CommandContext(b.Context(), "dd", "of="+path, "oflag=nocache", "conv=notrunc,fdatasync", "count=0").Run() != nil {
			return false
		}
	}
	return true
}

// BenchmarkConstraint alternates replies under each schema, at its first use, with free replies of the same length.
func BenchmarkConstraint(b *testing.B) {
	s, _ := benchServer(b)
	var free, bound []time.Duration
	for i, path := range schemas(b) {
		schema, err := os.ReadFile(path)
		must(b, err)
		with, _ := ask(b, s.URL+chat, object{
			"messages": user("Give an example, as JSON."), "seed": i, "max_tokens": 64,
			"response_format": object{"type": "json_schema", "json_schema": object{"name": "x", "schema": json.RawMessage(schema)}},
		})
		if with.Timings.N < 8 {
			continue
		}
		body := object{"messages": user("Give an example, as JSON."), "seed": i, "max_tokens": with.Timings.N, "ignore_eos": true}
		without, _ := ask(b, s.URL+chat, body)
		free, bound = append(free, time.Duration(without.Timings.Ms*1e6)), append(bound, time.Duration(with.Timings.Ms*1e6))
	}
	total := func(times []time.Duration) (sum float64) {
		for _, t := range times {
			sum += t.Seconds()
		}
		return sum
	}
	fmt.Printf("%d schemas: the median speed is %v of the free\n", len(free), race.Compare(free, bound))
	b.ReportMetric(total(free)/total(bound), "of-the-free-speed")
}
