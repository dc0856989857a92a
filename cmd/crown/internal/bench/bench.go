// Package bench times a model as llama-bench does, and beside it.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime"
)

// Test is either a prompt or a run of generated tokens. Its JSON names are llama-bench's.
type Test struct {
	Prompt   int `json:"n_prompt"`
	Generate int `json:"n_gen"`
	Depth    int `json:"n_depth"`
	Parallel int `json:"n_parallel"`
}

func (t Test) String() string {
	name := fmt.Sprintf("pp%d", t.Prompt)
	if t.Prompt == 0 {
		name = fmt.Sprintf("tg%d", t.Generate)
	}
	if t.Parallel > 1 {
		name += fmt.Sprintf(" × %d", t.Parallel)
	}
	if t.Depth > 0 {
		name += fmt.Sprintf(" @ d%d", t.Depth)
	}
	return name
}

// Speed is tokens a second.
type Speed struct {
	Mean      float64   `json:"avg_ts"`
	Deviation float64   `json:"stddev_ts"`
	Samples   []float64 `json:"samples_ts"`
}

func (s *Speed) add(sample float64) {
	s.Samples = append(s.Samples, sample)
	n, sum, squares := float64(len(s.Samples)), 0.0, 0.0
	for _, x := range s.Samples {
		sum += x
	}
	s.Mean = sum / n
	for _, x := range s.Samples {
		squares += (x - s.Mean) * (x - s.Mean)
	}
	s.Deviation = math.Sqrt(squares / max(n-1, 1))
}

func (s Speed) String() string { return fmt.Sprintf("%.2f ± %.2f", s.Mean, s.Deviation) }

// Result is one test's.
type Result struct {
	Model   string `json:"model_filename"`
	Device  string `json:"device_info"`
	Where   string `json:"placement"`
	Threads int    `json:"n_threads"`
	Test
	Speed
	Work
	Limits
	Peer    *PeerResult `json:"peer,omitempty"`
	Profile []Share     `json:"profile,omitempty"`
}

// Work is the rate at which weights and cache were read, and at which products were added.
type Work struct {
	GBs   float64 `json:"gb_s"`
	GMACs float64 `json:"gmac_s"`
}

func workOf(c dispatch.Cost) Work {
	ns := float64(max(c.Time, 1))
	return Work{float64(c.Bytes) / ns, float64(c.MACs) / ns}
}

// Share is one kind of dispatch's part in a test.
type Share struct {
	Kernel   string  `json:"kernel"`
	Calls    int     `json:"calls"`
	Millis   float64 `json:"ms"`
	Fraction float64 `json:"fraction"`
	Work
}

// Plan is how to run tests.
type Plan struct {
	Repetitions int
	Profile     bool
	Peer        *Peer   // runs after each repetition, if not nil
	Limits      *Limits // the device's, if they have been measured already
}

// Run times a test, after one run that warms up and counts the work.
func (p Plan) Run(ctx context.Context, m *runtime.Model, t Test) (Result, error) {
	var sequences []*runtime.Sequence
	for range t.Parallel {
		s, err := m.NewSequence()
		if err != nil {
			return Result{}, err
		}
		defer s.Close()
		sequences = append(sequences, s)
	}
	return p.RunOn(ctx, m, t, sequences)
}

// RunOn is [Plan.Run] with the test's sequences, which it first takes to the depth if they are shorter.
func (p Plan) RunOn(ctx context.Context, m *runtime.Model, t Test, sequences []*runtime.Sequence) (Result, error) {
	tuning := m.Tuning()
	r := Result{Model: tuning.Name, Device: tuning.Box.Model, Where: tuning.Where, Threads: tuning.BatchThreads, Test: t}
	if t.Prompt <= 1 && t.Parallel == 1 {
		r.Threads = tuning.Threads
	}
	inputs := make([]runtime.Input, t.Parallel)
	for i, s := range sequences {
		inputs[i] = runtime.Input{Sequence: s, Tokens: tuning.Tokens(max(t.Depth-s.Len(), 0))}
		if len(inputs[i].Tokens) > 0 {
			if err := m.Feed(ctx, inputs[i:i+1], nil); err != nil {
				return r, err
			}
		}
	}
	tokens := tuning.Tokens(t.Prompt + t.Generate*t.Parallel)

	var limits *gauge
	if p.Limits != nil {
		r.Limits = *p.Limits
	} else if weights := tuning.Weights(); weights != nil {
		var err error
		if limits, err = newGauge(tuning.Box.Features, r.Threads, weights); err != nil {
			return r, err
		}
		defer limits.close()
	}
	profile := func() (dispatch.Costs, error) {
		tuning.Profile(true)
		_, err := t.run(ctx, m, inputs, tokens)
		return tuning.Profile(false), err
	}
	costs, err := profile()
	r.Format = busiestFormat(costs)
	for repetition := 0; repetition < p.Repetitions && err == nil; repetition++ {
		var elapsed time.Duration
		if elapsed, err = t.run(ctx, m, inputs, tokens); err != nil {
			break
		}
		r.add(float64(len(tokens)) / elapsed.Seconds())
		if limits != nil {
			limits.read(&r)
		}
		if p.Peer != nil {
			err = p.Peer.sample(ctx, &r)
		}
	}
	if p.Profile && err == nil { // once more, as the first run also warmed up
		costs, err = profile()
	}
	if err == nil {
		r.account(costs, time.Duration(float64(len(tokens))/r.Mean*1e9), p.Profile)
	}
	return r, err
}

func busiestFormat(costs dispatch.Costs) (format string) {
	var most int64
	for _, c := range costs {
		if _, formats, ok := strings.Cut(c.Name, "MatMul "); ok && c.MACs > most {
			most, format = c.MACs, strings.Split(formats, "+")[0]
		}
	}
	return format
}

// run computes the last token's logits after each step, as llama-bench does.
func (t Test) run(ctx context.Context, m *runtime.Model, inputs []runtime.Input, tokens []int32) (time.Duration, error) {
	for _, in := range inputs {
		in.Sequence.Truncate(t.Depth)
	}
	start, step := time.Now(), max(t.Prompt, 1)
	for len(tokens) > 0 {
		for i := range inputs {
			inputs[i].Tokens, tokens = tokens[:step], tokens[step:]
		}
		if err := m.Feed(ctx, inputs, func(int, int, []float32) {}); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}

// account spreads one run's work over the mean time of a run.
func (r *Result) account(costs dispatch.Costs, mean time.Duration, profile bool) {
	total := costs.Total()
	slices.SortStableFunc(costs, func(a, b dispatch.Cost) int { return cmp.Compare(b.Time, a.Time) })
	if profile {
		for _, c := range costs {
			fraction := float64(c.Time) / float64(max(total.Time, 1))
			r.Profile = append(r.Profile, Share{c.Name, c.Calls, c.Time.Seconds() * 1e3, fraction, workOf(c)})
		}
	}
	total.Time = mean
	r.Work = workOf(total)
	if r.Bandwidth > 0 && r.Peak > 0 {
		r.BandwidthShare, r.PeakShare = r.GBs/r.Bandwidth, r.GMACs/r.Peak
	}
}
