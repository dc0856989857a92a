// Package page_test drives the chat page in a browser.
package page_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/server/servertest"
)

const (
	prefix   = "/under/a/prefix"
	chatPath = "/v1/chat/completions"
	patience = 20 * time.Second
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launch starts a headless Chromium that can reach nothing but loopback, and returns its one tab.
func launch(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.WindowSize(1200, 800), chromedp.DisableGPU,
		chromedp.NoSandbox, // CI runs as root
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() { must(t, chromedp.Cancel(ctx)) })
	must(t, chromedp.Do(ctx))
	return ctx
}

// A visit is the page, open on a server of its own that is mounted under a prefix.
type visit struct {
	*servertest.Server
	t   *testing.T
	tab context.Context
	url string

	mu      sync.Mutex
	sent    []string          // the bodies of chat requests
	canned  map[string]string // replies that stand in for the server's, by path
	faults  []string          // console messages, and requests that leave the prefix
	allowed []string          // parts of the faults that the test expects
}

// open fails the test in the end if the page had any fault but those allowed.
func open(tab context.Context, t *testing.T, c servertest.Config, allowed ...string) *visit {
	t.Helper()
	v := &visit{Server: servertest.Start(t, c), t: t, canned: map[string]string{}, allowed: allowed}
	front := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(v.serve)))
	t.Cleanup(front.Close)
	v.url = front.URL + prefix + "/"
	var cancel func()
	v.tab, cancel = context.WithTimeout(tab, 2*patience)
	t.Cleanup(cancel)
	must(t, chromedp.Listen(v.tab, v.watch))
	t.Cleanup(func() {
		v.do(chromedp.Navigate("about:blank"))
		v.mu.Lock()
		defer v.mu.Unlock()
		for _, fault := range v.faults {
			if !slices.ContainsFunc(v.allowed, func(part string) bool { return strings.Contains(fault, part) }) {
				t.Error(fault)
			}
		}
	})
	v.do(chromedp.Navigate(v.url))
	return v
}

func (v *visit) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the server will find a short one wrong
	r.Body = io.NopCloser(bytes.NewReader(body))
	v.mu.Lock()
	if r.URL.Path == chatPath {
		v.sent = append(v.sent, string(body))
	}
	reply := v.canned[r.URL.Path]
	v.mu.Unlock()
	if reply != "" {
		fmt.Fprint(w, reply)
		return
	}
	v.ServeHTTP(w, r)
}

func (v *visit) can(path, reply string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.canned[path] = reply
}

func (v *visit) watch(event any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, v.url) {
			v.faults = append(v.faults, "a request for "+e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		v.faults = append(v.faults, fmt.Sprintf("%s: %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		v.faults = append(v.faults, fmt.Sprint("a call of console.", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level != "verbose" {
			v.faults = append(v.faults, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (v *visit) do(steps ...chromedp.Action[chromedp.Void]) {
	v.t.Helper()
	must(v.t, chromedp.Do(v.tab, steps...))
}

func (v *visit) click(selector string) {
	v.t.Helper()
	v.do(chromedp.Click(chromedp.CSS(selector)))
}

// write types into whatever has the focus, so that every test also checks where that is.
func (v *visit) write(text string) {
	v.t.Helper()
	_, err := chromedp.Call(v.tab, input.InsertText, input.InsertTextParams{Text: text})
	must(v.t, err)
}

// press sends a key as one event, as a keyboard does. The driver's own way sends its character even if the page prevents that.
func (v *visit) press(key string, modifiers kb.Modifier) {
	v.t.Helper()
	events := kb.Encode([]rune(key)[0])
	down, up := *events[0], *events[len(events)-1]
	down.Text, down.Modifiers = kb.Keys[[]rune(key)[0]].Text, int64(modifiers)
	for _, e := range []input.DispatchKeyEventParams{down, up} {
		_, err := chromedp.Call(v.tab, input.DispatchKeyEvent, e)
		must(v.t, err)
	}
}

func (v *visit) enter(text string) {
	v.t.Helper()
	v.write(text)
	v.press(kb.Enter, kb.ModifierNone)
}

// chat sends a message and waits for the end of the reply that it scripts.
func (v *visit) chat(message, reply string) {
	v.t.Helper()
	v.Say(reply)
	v.enter(message)
	v.shows("#send", "Send")
}

func (v *visit) eval(expression string) string {
	v.t.Helper()
	got, err := chromedp.Run(v.tab, chromedp.Evaluate[string]("String("+expression+")"))
	must(v.t, err)
	return got
}

func (v *visit) await(what, pattern string, read func() string) {
	v.t.Helper()
	want := regexp.MustCompile("(?s)^(?:" + pattern + ")$")
	for deadline := time.Now().Add(patience); !want.MatchString(read()); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			v.t.Fatalf("%s is %q, want %q, on a page that says\n%s", what, read(), pattern, v.eval("document.body.innerText"))
		}
	}
}

// shows waits until the text of the visible elements that a selector finds, joined by ¦, matches a pattern as a whole.
func (v *visit) shows(selector, pattern string) {
	v.t.Helper()
	const texts = `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.value || e.innerText).join("¦")`
	v.await(selector, pattern, func() string { return v.eval(fmt.Sprintf(texts, selector)) })
}

// asked checks the last chat request: its messages as "role: content", and then its temperature if it has one.
func (v *visit) asked(want ...string) {
	v.t.Helper()
	v.mu.Lock()
	defer v.mu.Unlock()
	var request struct {
		Messages    []struct{ Role, Content string }
		Temperature *float64
	}
	must(v.t, json.Unmarshal([]byte(v.sent[len(v.sent)-1]), &request))
	var got []string
	for _, m := range request.Messages {
		got = append(got, m.Role+": "+m.Content)
	}
	if request.Temperature != nil {
		got = append(got, fmt.Sprint(*request.Temperature))
	}
	if !slices.Equal(got, want) {
		v.t.Errorf("the page sent %q, want %q", got, want)
	}
}
