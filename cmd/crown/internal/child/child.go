// Package child gives work to a copy of this program, which may crash or hang without ending the caller.
package child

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
)

// A Message is a line from a child. Any of them shows that it is alive.
type Message struct {
	Doing   string        // from now on, in words that may follow "it crashed"
	Limit   time.Duration // for that
	Log     string
	Result  string
	Done    bool   // it is the last message,
	Failure string // and if the job failed, this is why
}

// mark starts each message, since a driver may print too.
const mark = "\x1ecrown "

// Receive reads a child's job. It ends the process when the input ends, which means that the parent has gone.
func Receive(in io.Reader, job any) error {
	if err := json.NewDecoder(in).Decode(job); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, in)
		os.Exit(1)
	}()
	return nil
}

// Send writes a message to a child's output.
func Send(out io.Writer, m Message) {
	text, _ := json.Marshal(m) // strings and numbers cannot fail
	fmt.Fprintf(out, "%s%s\n", mark, text)
}

// End sends the last message, after which the child has so long to exit.
func End(out io.Writer, failure error, limit time.Duration) {
	last := Message{Doing: "as it ended", Limit: limit, Done: true}
	if failure != nil {
		last.Failure = failure.Error()
	}
	Send(out, last)
}

// A Process is how to run a child.
type Process struct {
	Args     []string
	Env      []string      // beside our own
	Patience time.Duration // for its first message
	Log      io.Writer
	Result   func(string)
}

// HungError is a child that was silent for longer than it had said.
type HungError struct{ Message }

func (e HungError) Error() string {
	return fmt.Sprintf("it hung %s: it did not finish in %v", e.Doing, e.Limit.Round(time.Millisecond))
}

// grace is how long a child gets to die. One that is stuck in a system's driver may never, and is then left behind.
const grace = 2 * time.Second

// Run has a child do a job, and returns its failure, or how it died, or the context's error.
func (p Process) Run(ctx context.Context, job any) error {
	watched, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(watched, p.Args[0], p.Args[1:]...)
	cmd.Env = append(append(cmd.Environ(), p.Env...), "GOTRACEBACK=single")
	var stderr head
	cmd.Stderr, cmd.WaitDelay = &stderr, grace/2
	defer bindToParent(cmd)()
	in, inErr := cmd.StdinPipe() // stays open for as long as we live
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	lines := make(chan string) // which is closed once the child has ended
	go func() {
		defer close(lines)
		_ = json.NewEncoder(in).Encode(job) // a child that cannot read it has died, which shows below
		scanner := bufio.NewScanner(out)
		for scanner.Buffer(nil, math.MaxInt); scanner.Scan(); {
			lines <- scanner.Text()
		}
		_ = cmd.Wait() // its last message says more than its status
	}()
	step, ended := p.follow(ctx, lines)
	kill()
	drain(lines)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case step.Failure != "":
		return errors.New(step.Failure)
	case !ended && !step.Done:
		return HungError{step}
	case !step.Done:
		return fmt.Errorf("it crashed %s: %s", step.Doing, cause(stderr.String(), cmd.ProcessState))
	case ended:
		fmt.Fprint(p.Log, stderr.String())
	}
	return nil
}

// follow passes a child's messages on until it ends, is silent for too long, or the context ends. It returns its last step.
func (p Process) follow(ctx context.Context, lines <-chan string) (step Message, ended bool) {
	for step = (Message{Doing: "as it started", Limit: p.Patience}); ; {
		select {
		case <-ctx.Done():
			return step, false
		case <-time.After(step.Limit):
			return step, false
		case line, open := <-lines:
			if !open {
				return step, true
			}
			var m Message
			other, text, _ := strings.Cut(line, mark)
			_ = json.Unmarshal([]byte(text), &m) // a driver's line has none
			if other != "" {
				fmt.Fprintln(p.Log, other)
			}
			switch {
			case m.Doing != "":
				step = m
			case m.Result != "":
				p.Result(m.Result)
			default:
				fmt.Fprint(p.Log, m.Log)
			}
		}
	}
}

// drain waits for a child that has been killed.
func drain(lines <-chan string) {
	for limit, open := time.After(grace), true; open; {
		select {
		case _, open = <-lines:
		case <-limit:
			return
		}
	}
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
