package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

// Peer is a llama-bench program, and the file that it reads.
type Peer struct {
	Program, Model string
	FlagSets       []string // of which the fastest counts
}

// PeerResult is the peer's speed at its best flags.
type PeerResult struct {
	Program string `json:"program"`
	Flags   string `json:"flags"`
	Speed
	Ratio float64 `json:"ratio"` // our speed over the peer's

	byFlags []Speed
}

// sample runs the test once with each set of flags.
func (p *Peer) sample(ctx context.Context, r *Result) error {
	sets := p.FlagSets
	if len(sets) == 0 {
		sets = []string{""}
	}
	best := cmp.Or(r.Peer, &PeerResult{Program: p.Program, byFlags: make([]Speed, len(sets))})
	r.Peer, best.Speed = best, Speed{}
	for i, flags := range sets {
		sample, err := p.run(ctx, r, flags)
		if err != nil {
			return err
		}
		best.byFlags[i].add(sample)
		if speed := best.byFlags[i]; speed.Mean > best.Mean {
			best.Flags, best.Speed, best.Ratio = flags, speed, r.Mean/speed.Mean
		}
	}
	return nil
}

func (p *Peer) run(ctx context.Context, r *Result, flags string) (float64, error) {
	args := []string{"-m", p.Model, "-p", strconv.Itoa(r.Prompt), "-n", strconv.Itoa(r.Generate), "-t", strconv.Itoa(r.Threads), "-r", "1", "-o", "json"}
	if r.Depth > 0 { // which not every fork knows
		args = append(args, "-d", strconv.Itoa(r.Depth))
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, p.Program, append(args, strings.Fields(flags)...)...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	} else if err != nil {
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		return 0, fmt.Errorf("%s: %w: %s", p.Program, err, lines[len(lines)-1])
	}
	var speed float64
	_, after, _ := bytes.Cut(out, []byte(`"avg_ts":`)) // some forks log among their JSON, so it cannot be read whole
	if json.NewDecoder(bytes.NewReader(after)).Decode(&speed) == nil && speed > 0 {
		return speed, nil
	}
	return 0, fmt.Errorf("%s printed no speed (avg_ts): is it llama-bench?", p.Program)
}
