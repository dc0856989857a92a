//go:build linux

package deploy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// A fleet is three replicas behind the proxy. Each generates one reply at a time, so a stream makes other requests wait.
type fleet struct {
	replicas map[string]replica
	chats    []*conversation
}

// proxy starts HAProxy on a socket that is open already. It checks health only as it starts, so it never learns in time that
// a replica is leaving, and the tests always meet the worst case.
func (f *fleet) proxy(t *testing.T) (_ *process, url string) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	must(t, err)
	defer func() { _ = socket.Close() }()
	c := exec.Command(testenv.Tool(t, "haproxy"), "-db", "-dW", "-f", "haproxy.cfg") // in the foreground; a warning is fatal
	c.Env, c.ExtraFiles = []string{"LISTEN=fd@3", "CHECK_EVERY=1h"}, []*os.File{socket}
	for name, r := range f.replicas {
		c.Env = append(c.Env, strings.ToUpper(name)+"="+r.address)
	}
	return start(t, c), "http://" + listener.Addr().String()
}

// newFleet has a conversation of each form on each replica, one turn in.
func newFleet(t *testing.T, forms ...form) *fleet {
	t.Helper()
	testenv.Tool(t, "haproxy")
	f := &fleet{replicas: map[string]replica{}}
	for _, name := range []string{"replica1", "replica2", "replica3"} {
		f.replicas[name] = serve(t, nil, "serve", "-np", "1", "-c", fmt.Sprint(endless), "--grace", "600", "--draft-max", "0")
	}
	_, url := f.proxy(t)
	for _, r := range f.replicas {
		await(t, "a health check", func() bool { return r.metric(t, `crown_requests_total{route="GET /health",status="200"}`) > 0 })
	}
	n := 0
	for _, form := range forms {
		for missing := map[string]bool{"replica1": true, "replica2": true, "replica3": true}; len(missing) > 0; n++ {
			if n > 30*len(forms) {
				t.Fatalf("no new conversation goes to %v", missing)
			}
			c := newConversation(url, form, n)
			if must(t, c.turn()); missing[c.replica] {
				delete(missing, c.replica)
				f.chats = append(f.chats, c)
			}
		}
	}
	return f
}

// on returns the first conversation that is with a replica.
func (f *fleet) on(name string) *conversation {
	for _, c := range f.chats {
		if c.replica == name {
			return c
		}
	}
	return nil
}

// talk takes a turn of each conversation but one, which may be nil. Those of the replica that is gone must move, and no others.
// The order changes each time, or taking replicas in turn might pass for remembering them.
func (f *fleet) talk(t *testing.T, gone string, but *conversation) {
	t.Helper()
	f.chats = append(f.chats[1:], f.chats[0])
	for _, c := range f.chats {
		if c == but {
			continue
		}
		was := c.replica
		if must(t, c.turn()); (c.replica != was) != (was == gone) {
			t.Fatalf("conversation %s went from %s to %s, with %q gone", c.name, was, c.replica, gone)
		}
	}
}

// queue starts a turn that has to wait behind a stream.
func (f *fleet) queue(t *testing.T, c *conversation) <-chan error {
	t.Helper()
	r, result := f.replicas[c.replica], make(chan error, 1)
	go func() { result <- c.turn() }()
	await(t, "a request in the queue", func() bool { return r.metric(t, "vllm:num_requests_waiting") == 1 })
	return result
}

func TestLaterTurnsFindTheirPrefix(t *testing.T) {
	f := newFleet(t, forms...)
	f.talk(t, "", nil)
	f.talk(t, "", nil)
}

func TestNoRequestFailsWhenAReplicaDrains(t *testing.T) {
	const name = "replica2"
	f := newFleet(t, openAIPlain, openAILarge, anthropicParts)
	leaving, last := f.replicas[name], f.on(name)
	running := last.hold(t, leaving, 1)
	waiting := f.queue(t, last)

	must(t, leaving.Process.Signal(syscall.SIGTERM))
	leaving.says(t, "stopping")
	f.talk(t, name, last)
	for _, path := range []string{openAI, anthropic} {
		await(t, "a refusal of "+path, func() bool {
			return leaving.metric(t, `crown_requests_total{route="POST `+path+`",status="503"}`) == 1
		})
	}
	another, _ := f.proxy(t)
	another.says(t, name+" is DOWN.*code: 503")
	running.goesOn(t)

	must(t, running.Close())
	if must(t, <-waiting); last.replica != name {
		t.Errorf("%s answered a request that %s had taken", last.replica, name)
	}
	if <-leaving.exited; !leaving.ProcessState.Success() {
		t.Errorf("the replica ended with %s", leaving.ProcessState)
	}
	f.talk(t, name, nil) // those that moved stay where their prefixes now are
}

func TestOnlyItsOwnStreamIsLostWhenAReplicaIsKilled(t *testing.T) {
	const name = "replica2"
	f := newFleet(t, openAIPlain, anthropicParts)
	streams := map[string]*stream{}
	for name, r := range f.replicas {
		streams[name] = f.on(name).hold(t, r, 1)
	}
	victim, last, lost := f.replicas[name], f.on(name), streams[name]
	waiting := f.queue(t, last)

	must(t, victim.Process.Kill())
	<-victim.exited
	for lost.lines.Scan() {
		if line := lost.lines.Text(); strings.Contains(line, "[DONE]") || strings.Contains(line, `"role"`) {
			t.Fatalf("the lost stream ended well, or began again: %s", line)
		}
	}
	if lost.lines.Err() == nil {
		t.Error("the client cannot tell that its stream was cut")
	}
	delete(streams, name)
	for _, s := range streams {
		s.goesOn(t)
	}
	for _, s := range streams {
		must(t, s.Close())
	}
	if must(t, <-waiting); last.replica == name { // it had had no byte, so it was sent again
		t.Error("a dead replica answered")
	}
	f.talk(t, name, nil)
	f.talk(t, name, nil)
}
