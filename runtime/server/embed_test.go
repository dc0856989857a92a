package server_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

const (
	embeddings  = "/v1/embeddings"
	threeTokens = `{"input": [1, 2, 3]}`
)

var manyTexts = encode(object{"input": slices.Repeat([][]int32{make([]int32, 60)}, 200)})

func embedder(t *testing.T, o server.Options) *servertest.Server {
	return servertest.Start(t, servertest.Config{Model: "random:tiny-bert", Runtime: runtime.Options{Context: 64}, Server: o})
}

func TestAModelServesOnlyItsOwnRoutes(t *testing.T) {
	want(t, with(t, server.Options{}).Post(t, embeddings, threeTokens), 400, "makes text, not embeddings")
	s := embedder(t, server.Options{})
	for _, path := range []string{"/health", "/", "/props", "/v1/models"} {
		want(t, s.Do(t, "GET", path, ""), 200)
	}
	want(t, s.Post(t, "/tokenize", `{"content": "a"}`), 200)
	for _, path := range []string{chat, "/v1/completions", "/v1/messages", "/v1/messages/count_tokens", "/apply-template"} {
		want(t, s.Post(t, path, hello), 400, "makes embeddings, not text")
	}
}

func TestEmbeddingsAreGuarded(t *testing.T) {
	s := embedder(t, server.Options{APIKeys: []string{"key"}})
	want(t, s.Post(t, embeddings, threeTokens), 401)
	want(t, s.Post(t, embeddings, threeTokens, "X-Api-Key", "key", "Origin", "https://other.example"), 403)
	want(t, s.Post(t, embeddings, threeTokens, "X-Api-Key", "key"), 200)
}

func TestEmbeddingsQueueUpToALimitAndLeaveWithTheirClients(t *testing.T) {
	s, proceed := embedder(t, server.Options{Parallel: 1, Queue: 1}), make(chan struct{})
	s.BeforePass(func() error { <-proceed; return nil })
	first := inBackground(t.Context(), s.URL+embeddings, threeTokens)
	await(func() bool { return s.Metric(t, "replies_running") == 1 })
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	inBackground(ctx, s.URL+embeddings, threeTokens)
	await(func() bool { return s.Metric(t, "replies_waiting") == 1 })
	full := s.Post(t, embeddings, threeTokens)
	if want(t, full, 429, "queue_full"); full.Header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	leave()
	await(func() bool { return strings.Contains(s.Metrics(), `route="POST /v1/embeddings",status="499"} 1`) })
	proceed <- struct{}{}
	want(t, first(), 200)
	idle(t, s)
	second := inBackground(t.Context(), s.URL+embeddings, threeTokens)
	await(func() bool { return s.Metric(t, "replies_running") == 1 })
	third := inBackground(t.Context(), s.URL+embeddings, threeTokens)
	await(func() bool { return s.Metric(t, "replies_waiting") == 1 })
	close(proceed)
	want(t, second(), 200)
	want(t, third(), 200)
	idle(t, s)
	want(t, s.Do(t, "GET", "/metrics", ""), 200, "crown_prompt_tokens_read_total 9\n")
}

func TestALostDeviceFailsEmbeddingsAndHealth(t *testing.T) {
	s := embedder(t, server.Options{})
	s.BeforePass(func() error { return errors.New("the device is lost") })
	want(t, s.Post(t, embeddings, threeTokens), 500, "the device is lost")
	s.BeforePass(nil)
	want(t, s.Post(t, embeddings, threeTokens), 500, "the device is lost")
	want(t, s.Do(t, "GET", "/health", ""), 503, "model_failed")
}

func TestEmbeddingsFinishWithinTheGraceAndFailAfterIt(t *testing.T) {
	for grace, status := range map[time.Duration]int{time.Minute: 200, 0: 503} {
		s := embedder(t, server.Options{Parallel: 1})
		release := hold(t, s)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() { served <- s.Serve(ctx, listener, grace) }()
		running := inBackground(t.Context(), "http://"+listener.Addr().String()+embeddings, manyTexts)
		await(func() bool { return s.Metric(t, "replies_running") == 1 })
		waiting := inBackground(t.Context(), "http://"+listener.Addr().String()+embeddings, manyTexts)
		await(func() bool { return s.Metric(t, "replies_waiting") == 1 })
		stop()
		await(func() bool { return s.Do(t, "GET", "/health", "").Status == 503 })
		want(t, s.Post(t, embeddings, threeTokens), 503, "stopping")
		if grace == 0 { // or the requests could end before a busy box lets Serve cut them
			s.BeforePass(func() error { time.Sleep(50 * time.Millisecond); return nil })
		}
		release()
		want(t, running(), status)
		want(t, waiting(), status)
		must(t, <-served)
	}
}

func TestAShortEmbeddingIsNotHeldBehindLongOnes(t *testing.T) {
	s := embedder(t, server.Options{Parallel: 1})
	begun, proceed := make(chan struct{}, 1), make(chan struct{})
	s.BeforePass(func() error {
		select {
		case begun <- struct{}{}:
		default:
		}
		<-proceed
		return nil
	})
	long := inBackground(t.Context(), s.URL+embeddings, manyTexts)
	<-begun
	short := inBackground(t.Context(), s.URL+embeddings, threeTokens)
	await(func() bool { return s.Metric(t, "replies_waiting") == 1 })
	for read := 0; read%60 != 3; read = s.Metric(t, "prompt_tokens_read_total") {
		proceed <- struct{}{}
		await(func() bool { return s.Metric(t, "prompt_tokens_read_total") > read })
	}
	if read := s.Metric(t, "prompt_tokens_read_total"); read > 3*60+3 {
		t.Errorf("%d tokens were embedded by the end of the short request", read)
	}
	close(proceed)
	want(t, short(), 200)
	want(t, long(), 200)
}

func TestEmbeddingsThatWaitForTheModelHoldNoTurn(t *testing.T) {
	queueMany(t, embedder(t, server.Options{}), embeddings, threeTokens)
}
