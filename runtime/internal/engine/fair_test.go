package engine_test

import (
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
)

// A stepper runs an engine pass by pass, on a model that computes nothing and says the same token again and again.
type stepper struct {
	*testing.T
	*engine.Client
	begun, proceed chan struct{}
	waits          bool // the engine does, in a pass
	passes         int
	random         *rand.Rand
}

type monotone struct{}

func (monotone) Logits(int) []float32               { panic("the tests' requests are greedy") }
func (monotone) Shortlist(int) ([]int32, []float32) { return nil, nil }
func (monotone) Best(int) int32                     { return 100 }

func stepped(t *testing.T, arch string, context, parallel int) *stepper {
	_, m := openTiny(t, arch, runtime.Options{Context: context, Parallel: parallel, DraftMax: -1})
	s := &stepper{T: t, begun: make(chan struct{}, 1), proceed: make(chan struct{}), random: rand.New(rand.NewPCG(1, 1))}
	m.Pass = func(_ *graph.Batch, read func(engine.Results)) error {
		select {
		case s.begun <- struct{}{}:
			<-s.proceed
		case <-s.proceed:
		}
		read(monotone{})
		return nil
	}
	s.Client = start(t, m, engine.Options{Parallel: parallel, Queue: 68 - parallel})
	t.Cleanup(func() { close(s.proceed) })
	return s
}

// send submits a request with a prompt of its own, and returns how to ask whether it has been answered.
func (s *stepper) send(prompt, tokens, choices int) (answered func() bool) {
	s.Helper()
	return s.sendPrompt(randomTokens(s.random, prompt), tokens, choices)
}

func (s *stepper) sendPrompt(prompt []int32, tokens, choices int) (answered func() bool) {
	s.Helper()
	return submit(s.T, s.Client, engine.Request{Prompt: prompt, MaxTokens: tokens, Choices: choices}).Ended
}

// pass lets the engine end the pass that it is in, and waits until it is in the next or has nothing to do.
func (s *stepper) pass() {
	if s.waits {
		s.proceed <- struct{}{}
		s.passes++
	}
	for s.waits = false; !s.waits; {
		select {
		case <-s.begun:
			s.waits = true
		default:
			if stats := s.Stats(); stats.Running+stats.Waiting == 0 {
				settled(s.T, s.Client)
				return
			}
			goruntime.Gosched()
		}
	}
}

// within wants an answer in so many passes, the present one included.
func (s *stepper) within(passes int, what string, answered func() bool) {
	s.Helper()
	for limit := s.passes + passes; !answered(); s.pass() {
		if s.waits && s.passes >= limit {
			s.Fatalf("%s has no answer after %d passes", what, passes)
		}
	}
}

func TestAShortRequestPassesAPromptThatDoesNotFitYet(t *testing.T) {
	s := stepped(t, "llama", 1024, 4)
	s.send(400, 200, 1)
	s.pass()
	large := s.send(900, 1, 1)
	s.pass()
	s.within(2, "the short request", s.send(3, 1, 1))
	s.within(202, "the large request", large)
}

func TestAShortRequestPassesALongPrefill(t *testing.T) {
	for _, c := range []struct {
		arch                    string
		context, parallel, long int
	}{
		{arch: "llama", context: 16384, parallel: 4, long: 1},
		{arch: "llama", context: 12000, parallel: 4, long: 1}, // which is to have every page
		{arch: "llama", context: 16384, parallel: 1, long: 1}, // or every slot
		{arch: "llama", context: 65536, parallel: 4, long: 8},
		{arch: "qwen35", context: 16384, parallel: 1, long: 2},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := stepped(t, c.arch, c.context, c.parallel)
			var long []func() bool
			for range c.long {
				long = append(long, s.send(12000, 1, 1))
			}
			for range 3 {
				s.pass()
				s.within(3, "the short request", s.send(3, 1, 1))
			}
			for _, answered := range long {
				s.within(12000/512+2, "the long request", answered)
			}
			if read := s.Stats().Prefilled; read != int64(12000*c.long+9) {
				t.Errorf("%d tokens were prefilled", read)
			}
		})
	}
}

func TestShortRequestsDoNotStarveALongOne(t *testing.T) {
	for _, parallel := range []int{1, 4, 16} {
		for _, length := range []int{3, 200} {
			t.Run(fmt.Sprint(parallel, " slots, ", length, " tokens"), func(t *testing.T) {
				s := stepped(t, "llama", 4096, parallel)
				system, served := randomTokens(s.random, 70), 0
				var short []func() bool
				flood := func() { // keeps 32 in the engine, with some pages in common
					short = slices.DeleteFunc(short, func(answered func() bool) bool { return answered() })
					for ; len(short) < 32; served++ {
						short = append(short, s.sendPrompt(slices.Concat(system, randomTokens(s.random, length)), 5, 1))
					}
				}
				flood()
				s.pass()
				long := s.send(4090, 5, 1) // which needs every page
				s.within(600, "the long request", func() bool { flood(); return long() })
				if served <= 64 {
					t.Errorf("only %d short requests were sent meanwhile", served)
				}
			})
		}
	}
}

func TestManyChoicesTakeOnePlaceAndMakeWayForOthers(t *testing.T) {
	s := stepped(t, "llama", 1024, 4)
	many := s.send(40, 200, 68)
	for range 190 { // by when four choices have all pages but one
		s.pass()
	}
	if stats := s.Stats(); stats.Running != 4 || stats.Waiting != 64 {
		t.Errorf("the choices do not use every slot: %+v", stats)
	}
	others := []func() bool{s.send(3, 1, 1), s.send(3, 1, 1), s.send(300, 1, 1)}
	for _, answered := range others {
		s.within(5, "another request", answered)
	}
	s.within(68*200/4+400, "the request for many choices", many)
}

func TestWithOneSlotFlowsTakeTurns(t *testing.T) {
	s := stepped(t, "llama", 1024, 1)
	var flow []engine.Request
	for range 100 { // more than the queue has places
		flow = append(flow, engine.Request{Prompt: randomTokens(s.random, 9), MaxTokens: 10})
	}
	_, err := s.Submit(t.Context(), flow...)
	must(t, err)
	s.pass()
	s.within(2*10+1, "another request", s.send(9, 1, 1))
}
