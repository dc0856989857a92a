package page_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

const hostile = `<img src="/stray" onerror="window.ran=1"><script>window.ran=1</script>  &amp; <b>bold</b>`

var quote = regexp.QuoteMeta

func TestInABrowser(t *testing.T) {
	tab := launch(t) // which costs more than any case
	for _, c := range []struct {
		name string
		run  func(context.Context, *testing.T)
	}{
		{"markup stays text", markup}, {"speed and history", history}, {"kernels", kernels}, {"phone", phone}, {"keyboard", keyboard},
		{"stop", stop}, {"key", key}, {"limits", limits}, {"odd streams", oddStreams}, {"no template", noTemplate},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(tab, t) })
	}
}

func markup(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{Server: server.Options{Alias: hostile}}, "TrustedHTML")
	v.chat(hostile, hostile+"\n\tné 🙂\n\n````html\n  "+hostile+"\n```\n````\nafter\n```\nopen")
	v.shows(".question", quote(hostile))
	v.shows(".answer p", quote(hostile+"\n\tné 🙂¦after"))
	v.shows(".answer pre", quote("  "+hostile+"\n```¦open"))
	v.shows("#model", "<img.*</b>")
	if got := v.eval(`[window.ran, document.querySelectorAll("body script, [onerror]").length]`); got != ",0" {
		t.Errorf("what ran, and the number of elements made of text: %s", got)
	}
	if got := v.eval(`(() => { try { document.body.innerHTML = "" } catch (e) { return e.name } })()`); got != "TypeError" {
		t.Errorf("the policy lets a script write markup: %s", got)
	}
}

func history(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	v.shows("#model", "tiny")
	first := strings.Repeat("a long question ", 8)
	v.chat(first, "An answer.")
	v.asked("user: " + first)
	v.shows(".speed li", `Wrote \d+ tokens at [\d,.]+ tok/s¦Read \d+ at [\d,.]+ tok/s¦Context \d+ of 2,048`)
	v.shows("#status", `An answer\.`)
	v.chat("two", "Another.")
	v.asked("user: "+first, "assistant: An answer.", "user: two")
	v.shows("article:last-child .speed", `.* \d+ cached.*`)

	v.click("#settings summary")
	v.click("#system")
	v.write("Be brief.")
	v.press(kb.Tab, kb.ModifierNone)
	v.write("0")
	v.click("#new")
	v.chat("three", "Yes.")
	v.asked("system: Be brief.", "user: three", "0")
	v.shows(".question, .answer", `three¦Yes\.`)
}

func kernels(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	var rows []string
	for _, c := range v.Model.Tuning().Tunables() {
		rows = append(rows, quote(c.String())+`\s+`+quote(c.Selected.Name)+`\s+default`)
	}
	v.shows("#device", fmt.Sprintf(".+ threads · 0 of %d crowned", len(rows)))
	for _, row := range rows {
		v.shows("#rows tr", "(.*¦)?"+row+"(¦.*)?")
	}
	v.shows("#untuned code", "crown tune")

	props := v.Do(t, http.MethodGet, "/props", "").Body
	v.can("/props", strings.Replace(props, `"crowned":false`, `"crowned":true`, 1))
	v.do(chromedp.Navigate(v.url))
	v.shows("#rows td, #untuned", "(default¦)*crowned(¦default)*")
}

func phone(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	v.do(chromedp.EmulateViewport(360, 640))
	defer v.do(chromedp.ResetViewport())
	v.shows("#model, #device", "tiny")
	v.chat(strings.Repeat("w", 100), "```\n"+strings.Repeat("w", 100)+strings.Repeat("\n", 40))
	if got := v.eval(`[...document.querySelectorAll("html, main, #scroller")].some(e => e.scrollWidth > 360)`); got != "false" {
		t.Error("the page is wider than a phone")
	}
	v.write("a\ndraft\nthat\ngrows")
	v.await("whether the view is at the end", "true", func() string {
		return v.eval(`scroller.scrollTop > 0 && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2`)
	})
	v.click("#toggle")
	v.shows("main, aside h2", "Kernels")
}

func keyboard(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	v.shows("#model", "tiny")
	v.enter("") // sends nothing
	v.write("one")
	v.press(kb.Enter, kb.ModifierShift)
	_, err := chromedp.Call(v.tab, input.ImeSetComposition, input.ImeSetCompositionParams{Text: "に", SelectionStart: 1, SelectionEnd: 1})
	must(t, err)
	_, err = chromedp.Call(v.tab, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "Enter"})
	must(t, err)
	v.chat("二", "Hello.")
	v.asked("user: one\n二")
	v.shows("#text", "")
}

func stop(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	v.shows("#model", "tiny")
	metrics := func() string {
		return strings.Join(regexp.MustCompile(`(?m)^crown_re.*`).FindAllString(v.Do(t, http.MethodGet, "/metrics", "").Body, -1), "\n")
	}
	v.BeforePass(func() error { time.Sleep(50 * time.Millisecond); return nil })
	v.Say(strings.Repeat("z", 1500))
	v.enter("one")
	v.shows(".speed", `About [\d.]+ tok/s`)
	v.press(kb.Tab, kb.ModifierNone)
	v.press(kb.Enter, kb.ModifierNone)
	v.shows(".answer, .note", `z+¦Stopped\.`)
	v.await("/metrics", `.*replies_running 0\n.*status="499"} 1.*`, metrics)

	kept := v.eval(`document.querySelector(".answer").textContent`)
	v.Say(strings.Repeat("z", 1500))
	v.enter("two")
	v.shows(".answer", "z+¦z+")
	v.asked("user: one", "assistant: "+kept, "user: two")
	v.click("#new")
	v.await("/metrics", `.*replies_running 0\n.*status="499"} 2.*`, metrics)
	v.chat("three", "Yes.")
	v.asked("user: three")

	held, release := context.WithCancel(t.Context())
	v.BeforePass(func() error { <-held.Done(); return nil })
	defer release()
	v.enter("four")
	v.click("#stop")
	v.shows(".question, #error, #text", "three¦four")
}

func key(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{Server: server.Options{APIKeys: []string{"clé 鍵"}}}, "status of 401")
	v.shows("#unlock label, #error", "This server needs an API key[^¦]*")
	v.enter("wrong")
	v.shows("#error", `The server does not know that key\.`)
	v.click("#text")
	v.chat("one", "Hello.")
	v.shows("#text", "one")
	v.enter("clé 鍵")
	v.shows(".question, .answer, #unlock, #error, #send", `one¦Hello\.¦Send`)

	v.do(chromedp.Navigate(v.url))
	v.shows("#model, #unlock", "tiny")
	if got := v.eval(`[sessionStorage.length, localStorage.length, document.cookie]`); got != "1,0," {
		t.Errorf("the tab's storage, the lasting storage and the cookies hold %s", got)
	}
}

func limits(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{Runtime: runtime.Options{Context: 64}}, "status of 400")
	v.shows("#model", "tiny")
	long := strings.Repeat("z", 100)
	v.chat(long, "")
	v.shows("#error", `.*the prompt has \d+ tokens, and the context holds 64\. Shorten.*`)
	v.shows("article, #text", long)

	v.eval(`document.activeElement.select()`)
	v.chat("one", long)
	v.asked("user: one")
	v.shows(".answer, .note, #error", `z+¦The reply was cut off[^¦]*`)
}

func oddStreams(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{})
	v.shows("#model", "tiny")
	delta := func(field, text string) string {
		return fmt.Sprintf("data: {\"choices\":[{\"delta\":{%q:%q}}]}\n\n", field, text)
	}
	v.can(chatPath, delta("reasoning_content", hostile)+delta("content", "Yes.")+"data: [DONE]\n\n")
	v.enter("one")
	v.shows("article summary, .reasoning, .answer, #send", `Reasoning¦Yes\.¦Send`)
	v.click("article summary")
	v.shows(".reasoning", quote(hostile))

	v.click("#text")
	v.write("two")
	for _, c := range []struct{ end, want string }{
		{"", "the connection broke before the reply ended"},
		{`data: {"error":{"message":"<b>lost</b>"}}` + "\n\n", "<b>lost</b>"},
	} {
		v.can(chatPath, delta("content", "Half")+c.end)
		v.enter("")
		v.shows("#error, #text", "That failed: "+c.want+`\.¦two`)
		v.shows("article:last-child :is(.answer, .note)", "Half¦.*left out of the chat.")
		v.asked("user: one", "assistant: Yes.", "user: two")
	}
}

func noTemplate(tab context.Context, t *testing.T) {
	v := open(tab, t, servertest.Config{Model: servertest.Tiny(t, "")})
	v.shows("#no-template", "This model has no chat template.*")
}
