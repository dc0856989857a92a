//go:build linux

// Package deploy tests the files of the top folder deploy against the real binary, and against a real HAProxy.
package deploy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
)

// endless is the model's context. No test lasts until a reply has filled it.
const endless = 1 << 18

var binary, model string

func TestMain(m *testing.M) {
	if err := os.Chdir(filepath.Join(testenv.Root(), "deploy")); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "crown-deploy")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary, model = filepath.Join(dir, "crown"), filepath.Join(dir, "tiny.gguf")
	m.Run()
}

var prepare = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "../cmd/crown").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	plain := model + ".plain"
	if err := runtime.Quantize(context.Background(), "random:tiny-llama:F16", plain, "Q4_0", runtime.QuantizeOptions{}); err != nil {
		return err
	}
	f, err := gguf.Open(plain)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	f.Meta["llama.context_length"] = uint32(endless)
	f.Meta["tokenizer.chat_template"] = "{% for m in messages %}<s>{{ m.role }} {{ m.content }}</s>{% endfor %}<s>assistant"
	return atomicfile.Write(model, func(w io.Writer) error { return gguf.Write(w, f.Meta, f.Tensors, nil) })
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await gives up only so that a broken product fails with its logs, and does not hang.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 3*time.Minute {
			t.Fatal("still waiting for", what)
		}
	}
}

// A process runs until its test ends.
type process struct {
	*exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	log    bytes.Buffer
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

func start(t *testing.T, c *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: c, exited: make(chan struct{})}
	c.Stdout, c.Stderr, c.SysProcAttr = p, p, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, c.Start())
	go func() {
		_ = c.Wait() // ProcessState has the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = c.Process.Kill() // it may have exited
		if <-p.exited; t.Failed() {
			t.Logf("%s said:\n%s", c, &p.log)
		}
	})
	return p
}

// says waits for a match in the log, and returns its last group.
func (p *process) says(t *testing.T, pattern string) string {
	t.Helper()
	re, found := regexp.MustCompile(pattern), []string(nil)
	await(t, pattern, func() bool {
		exited := false
		select {
		case <-p.exited:
			exited = true
		default:
		}
		p.mu.Lock()
		found = re.FindStringSubmatch(p.log.String())
		p.mu.Unlock()
		if found == nil && exited {
			t.Fatalf("%s exited, and never said %s", p.Path, pattern)
		}
		return found != nil
	})
	return found[len(found)-1]
}

type replica struct {
	*process
	address string
}

// serve starts crown on the tiny model. Other packages' tests listen on 127.0.0.1, where one of them could take the port of a
// replica that has gone, so each run has a loopback address of its own.
func serve(t *testing.T, env []string, args ...string) replica {
	t.Helper()
	must(t, prepare())
	pid := os.Getpid()
	host := fmt.Sprintf("127.%d.%d.%d", 1+pid>>16, pid>>8&255, pid&255)
	c := exec.Command(binary, append(args, "-m", model, "--host", host, "--port", "0", "--device", "cpu", "-t", "1")...)
	c.Env = append(env, "CROWN_HOME="+t.TempDir(), "HF_HOME="+t.TempDir())
	p := start(t, c)
	return replica{p, p.says(t, `listening.*http://([\d.]+:\d+).*\n`)}
}

// client keeps no connection, so it never sends a request again by itself.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 3 * time.Minute}

func (r replica) get(t *testing.T, path string) (status int, body string) {
	t.Helper()
	response, err := client.Get("http://" + r.address + path)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// metric is -1 for a series that is not there.
func (r replica) metric(t *testing.T, series string) float64 {
	t.Helper()
	_, all := r.get(t, "/metrics")
	_, rest, found := strings.Cut(all, "\n"+series+" ")
	if !found {
		return -1
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	must(t, err)
	return value
}
