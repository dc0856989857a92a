package ab

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/crown/crown/internal/settings"
)

// A message is a line from a child. Any of them shows that it is alive.
type message struct {
	Doing   string        // from now on, in words that may follow "it crashed"
	Limit   time.Duration // for that
	Log     string
	Result  string
	Done    bool   // it is the last message,
	Failure string // and if the job failed, this is why
}

// mark starts each message, since a driver may print too.
const mark = "\x1ecrown "

// patience is the limit for a step that runs no edit, such as loading a model. It is there for the edit that has
// damaged the process and returned.
const patience = 10 * time.Minute

// spawn has a child do the job, and prints its results under a name. When it returns the child has ended.
func (j job) spawn(ctx context.Context, name string, results io.Writer) error {
	watched, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(watched, j.Child[0], j.Child[1:]...)
	// The job holds these two settings, where an empty one must not fall back to the variable.
	cmd.Env = append(cmd.Environ(), settings.Override.Env+"=", settings.Pin.Env+"=", "GOTRACEBACK=single")
	var stderr head
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	defer bindToParent(cmd)()
	in, inErr := cmd.StdinPipe() // stays open for as long as we live
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = json.NewEncoder(in).Encode(j) // a child that cannot read it has died, which shows below

	step, lines := message{Doing: "as it started", Limit: patience}, bufio.NewScanner(out)
	lines.Buffer(nil, math.MaxInt)
	watchdog := time.AfterFunc(step.Limit, kill)
	defer watchdog.Stop()
	for lines.Scan() && watchdog.Stop() {
		var m message
		other, text, _ := strings.Cut(lines.Text(), mark)
		_ = json.Unmarshal([]byte(text), &m) // a driver's line has none
		if other != "" {
			fmt.Fprintln(j.Log, other)
		}
		switch {
		case m.Doing != "":
			step = m
		case m.Result != "":
			fmt.Fprintf(results, "%s: %s\n", name, m.Result)
		default:
			fmt.Fprint(j.Log, m.Log)
		}
		watchdog.Reset(step.Limit)
	}
	_ = cmd.Wait() // its last message says more than its status
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case step.Failure != "":
		return errors.New(step.Failure)
	case step.Done:
		fmt.Fprint(j.Log, stderr.String())
		return nil
	case watched.Err() != nil:
		return fmt.Errorf("it hung %s: it did not finish in %v (see --timeout)", step.Doing, step.Limit.Round(time.Millisecond))
	}
	return fmt.Errorf("it crashed %s: %s", step.Doing, cause(stderr.String(), cmd.ProcessState))
}

// A head keeps the start of what is written to it, which is where a crash gives its cause.
type head struct{ strings.Builder }

func (h *head) Write(p []byte) (int, error) {
	const most = 64 << 10
	h.Builder.Write(p[:min(len(p), most-h.Len())])
	return len(p), nil
}

// Go's runtime catches a fault, names it in one of these ways, and exits with 2.
var (
	faultName    = regexp.MustCompile(`(?m)(SIG[A-Z]+): ([a-z/ -]+?)(?: code=|$)|(?:^Exception|\[signal) (0x[0-9a-f]+)`)
	faultAddress = regexp.MustCompile(`addr=(0x[0-9a-f]+)`)
	lastWords    = regexp.MustCompile(`(?m)^(?:panic|fatal error|crown): .*`)
)

// cause says in a few words why a child died.
func cause(stderr string, state *os.ProcessState) string {
	m := faultName.FindStringSubmatch(stderr)
	if m == nil {
		return cmp.Or(lastWords.FindString(stderr), state.String())
	}
	name := "exception " + m[3]
	if m[1] != "" {
		name = m[1] + ", " + m[2]
	}
	if at := faultAddress.FindStringSubmatch(stderr); at != nil {
		name += " at address " + at[1]
	}
	return name
}
