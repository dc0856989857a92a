package engine_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/disk"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// restarted answers one prompt with a model of its own.
func restarted(t *testing.T, arch string, o runtime.Options, salt string, prompt []int32) (c choice, s disk.Stats) {
	t.Helper()
	model, m := openTiny(t, arch, o)
	e := start(t, m, engine.Options{})
	c = ask(t, e, engine.Request{Prompt: prompt, Salt: salt, MaxTokens: 6, IgnoreEnd: true, Scores: true})[0]
	settled(t, e)
	if must(t, model.Close()); m.Disk != nil {
		s = m.Disk.Stats()
	}
	return c, s
}

func wantSame(t *testing.T, got, cold choice, cached int) {
	t.Helper()
	told := func(c choice) (events []engine.Event) {
		for _, e := range c.Events {
			e.End = nil
			events = append(events, e)
		}
		return events
	}
	if diff := cmp.Diff(told(cold), told(got)); got.cached != cached || diff != "" {
		t.Errorf("%d tokens were cached, want %d; %.1000s", got.cached, cached, diff)
	}
}

func TestAConversationGoesOnAfterARestart(t *testing.T) {
	all := []string{"llama", "gemma4", "qwen35"}
	if testenv.Full() {
		all = slices.DeleteFunc(slices.Clone(synth.TinyNames), func(name string) bool { return name == "bert" })
	}
	for _, arch := range all {
		t.Run(arch, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			o := runtime.Options{CacheDir: t.TempDir(), Context: 400, MicroBatch: 50, KeyType: "q8_0", ValueType: "q4_0"}
			prompt := randomTokens(random, 189)
			first, wrote := restarted(t, arch, o, "", prompt)

			// None of these changes the bits, though a ring gets another size.
			o.Context, o.MicroBatch, o.Threads, o.Sequences = 512, 130, 1, 2
			if arch == "llama" {
				o.ISA = "portable"
			}
			prompt = slices.Concat(prompt, first.tokens(), randomTokens(random, 40))
			got, s := restarted(t, arch, o, "", prompt)
			cold, _ := restarted(t, arch, runtime.Options{Context: o.Context, KeyType: o.KeyType, ValueType: o.ValueType}, "", prompt)
			if wantSame(t, got, cold, 192); s.Hits != 1 || s.Tokens != 192 || s.Read == 0 || s.Written == 0 || s.Written > wrote.Written/2 {
				t.Errorf("the second turn has %+v, and the first %+v", s, wrote)
			}
			if got, s = restarted(t, arch, o, "", prompt); s.Written != 0 {
				t.Errorf("the same turn again has written %d bytes", s.Written)
			}
			wantSame(t, got, cold, 224)
		})
	}
}

func TestRunsThatPartLeaveACheckpointThere(t *testing.T) {
	random, o := rand.New(rand.NewPCG(1, 1)), runtime.Options{CacheDir: t.TempDir()}
	system := randomTokens(random, 70)
	for _, cached := range []int{0, 0, 64} {
		prompt := slices.Concat(system, randomTokens(random, 40))
		got, _ := restarted(t, "qwen35", o, "", prompt)
		cold, _ := restarted(t, "qwen35", runtime.Options{}, "", prompt)
		wantSame(t, got, cold, cached)
	}
}

func TestEntriesServeOnlyWhatWouldHaveMadeThem(t *testing.T) {
	dir, prompt := t.TempDir(), randomTokens(rand.New(rand.NewPCG(1, 1)), 41)
	for _, cached := range []int{0, 32} {
		for i, c := range []struct {
			arch, salt string
			runtime.Options
		}{
			{"llama", "", runtime.Options{}}, {"llama", "salt", runtime.Options{}}, {"mistral3", "", runtime.Options{}},
			{"llama", "", runtime.Options{KeyType: "q8_0"}}, {"llama", "", runtime.Options{ValueType: "q8_0"}},
			{"phi3", "", runtime.Options{Context: 128}}, {"phi3", "", runtime.Options{Context: 160}}, // which takes other RoPE factors
			{"gemma3", "", runtime.Options{}}, {"gemma3", "", runtime.Options{MicroBatch: 32}}, // which has rings
		} {
			c.CacheDir = dir
			if got, _ := restarted(t, c.arch, c.Options, c.salt, prompt); got.cached != cached {
				t.Errorf("case %d has %d tokens cached, want %d", i, got.cached, cached)
			}
		}
	}
}

func TestDamageToAnyFileChangesNoAnswer(t *testing.T) {
	var log strings.Builder
	o, prompt := runtime.Options{CacheDir: t.TempDir(), MicroBatch: 32, Log: &log}, randomTokens(rand.New(rand.NewPCG(1, 1)), 106)
	for arch, want := range map[string][]int{"llama": {0, 32, 64}, "gemma3": {0, 0, 0, 0}} {
		must(t, os.RemoveAll(o.CacheDir))
		cold, _ := restarted(t, arch, o, "", prompt)
		paths, _ := filepath.Glob(filepath.Join(o.CacheDir, "*", "*"))
		var cached []int
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(t, err)
			data[len(data)/2]++
			must(t, os.WriteFile(path, data, 0o600))
			log.Reset()
			got, _ := restarted(t, arch, o, "", prompt)
			if wantSame(t, got, cold, got.cached); strings.Count(log.String(), "is damaged") != 1 {
				t.Errorf("%s: the log is %q", arch, &log)
			}
			cached = append(cached, got.cached)
		}
		if slices.Sort(cached); !slices.Equal(cached, want) {
			t.Errorf("%s: %v tokens were cached, want %v", arch, cached, want)
		}
		got, _ := restarted(t, arch, o, "", prompt)
		wantSame(t, got, cold, 96)
	}
}

// Two engines with small caches evict and preempt while their stores write, read and evict.
func TestLoadOnASharedFolderChangesNoScore(t *testing.T) {
	for _, arch := range []string{"llama", "gemma3", "qwen35"} {
		requests, dir := mixed(rand.New(rand.NewPCG(7, 7)), 9), t.TempDir()
		lone := start(t, second(openTiny(t, arch, runtime.Options{Context: 416})), engine.Options{Queue: 1})
		var want []map[int]choice
		for i := range requests {
			requests[i].Salt = string(rune('a' + i%2))
			want = append(want, ask(t, lone, requests[i]))
		}
		var group sync.WaitGroup
		var stores []*disk.Store
		for _, microBatch := range []int{64, 24} {
			_, m := openTiny(t, arch, runtime.Options{Context: 416, MicroBatch: microBatch, Parallel: 4, Threads: 1, CacheDir: dir, CacheSize: 2})
			e := start(t, m, engine.Options{Parallel: 4, Queue: 32})
			stores = append(stores, m.Disk)
			for i := range 2 * len(requests) {
				reply := submit(t, e, requests[i%len(requests)])
				group.Go(func() {
					got, err := collect(reply)
					for n, cold := range want[i%len(requests)] {
						if wantSame(t, got[n], cold, got[n].cached); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		group.Wait()
		if a, b := stores[0].Stats(), stores[1].Stats(); a.Hits+b.Hits == 0 || a.Failures+b.Failures > 0 {
			t.Errorf("%s: %+v and %+v", arch, a, b)
		}
	}
}

// A GPU's bits depend on how a prompt is cut, so all runs here have the same passes.
func TestGPUsRestoreTheirOwnEntries(t *testing.T) {
	if !testenv.Full() {
		t.Skip("compiling each model's kernels takes seconds")
	}
	for _, c := range []struct {
		device, arch string
		layers       []int
	}{
		{"vulkan", "gemma3", []int{-1, 1}}, {"vulkan", "qwen35", []int{-1, 1}}, {"cuda", "gemma3", []int{-1}}, {"metal", "qwen35", []int{2}},
	} {
		t.Run(c.device+"/"+c.arch, func(t *testing.T) {
			t.Setenv("CROWN_HOME", t.TempDir())
			switch c.device {
			case "vulkan":
				vktest.Setenv(t, vktest.Discrete)
			case "cuda":
				cutest.Install(t)
			case "metal":
				mtltest.Install(t)
			}
			o, prompt := runtime.Options{CacheDir: t.TempDir(), MicroBatch: 32, KeyType: "q8_0", DraftMax: -1}, randomTokens(rand.New(rand.NewPCG(1, 1)), 138)
			restarted(t, c.arch, o, "", prompt)
			for _, o.GPULayers = range c.layers {
				o.Device, o.Context = c.device, 256
				cold, _ := restarted(t, c.arch, o, "", prompt)
				o.Context = 192
				got, _ := restarted(t, c.arch, o, "", prompt)
				if wantSame(t, got, cold, 128); cold.cached != 0 {
					t.Errorf("with %d layers it has taken another placement's entries", o.GPULayers)
				}
			}
		})
	}
}
