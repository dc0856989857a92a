package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/crown/crown/runtime/gguf"
)

// newTerminal returns a pseudo-terminal's two ends: the user's, and the program's.
func newTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no terminal can be made here: %v", err)
	}
	must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	return screen, terminal
}

// atTerminal runs a command line at a terminal. It types the early keys before that starts, and the others once the first
// line is asked for.
func atTerminal(t *testing.T, early, keys string, args ...string) outcome {
	screen, terminal := newTerminal(t)
	before, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	must(t, err)
	_, err = screen.WriteString(early)
	must(t, err)
	go func() {
		for seen := []byte{0}; seen[0] != '>'; {
			if _, err := screen.Read(seen); err != nil {
				return
			}
		}
		go func() { _, _ = screen.WriteString(keys) }()
		_, _ = io.Copy(io.Discard, screen)
	}()
	var stdout strings.Builder
	status := execute(t.Context(), append([]string{"crown"}, args...), terminal, &stdout, terminal)
	if after, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil || *after != *before {
		t.Errorf("the terminal's mode was %v, and is %v: %v", before, after, err)
	}
	must(t, terminal.Close())
	must(t, screen.Close())
	return outcome{status: status, stdout: stdout.String()}
}

func TestAPastedLineArrivesWhole(t *testing.T) {
	long := strings.Repeat("año\t\ufffd😀", 200) + strings.Repeat("x", 6000)
	chattyWith(t, gguf.Metadata{
		"llama.context_length":    uint32(4096), // a message is measured before the template shortens it
		"tokenizer.chat_template": "{% for m in messages %}{{ 'whole' if m.content == '" + long + "' else m.content[:9] }}{% endfor %}",
	})
	want := reply(t, "--temp", "0", "-p", long)
	if want == reply(t, "--temp", "0", "-p", long[:4095]) {
		t.Fatal("the reply does not show whether the line was cut")
	}
	for name, keys := range map[string]string{
		"plain":     long + "\r",
		"bracketed": "\x1b[200~" + long + "\x1b[201~\r",
		"edited":    "wrong\x15" + long[1:] + "y\x7f\x01a\x1b[C\r",
	} {
		wantSame(t, name, atTerminal(t, "", keys+"\x04", "run", "-n", "16", "--temp", "0").stdout, want)
	}
}

func TestKeysTypedBeforeTheStartCount(t *testing.T) {
	chatty(t)
	want := reply(t, "--temp", "0", "-p", "hi")
	wantSame(t, "a chat", atTerminal(t, "hi\r\x04", "", "run", "-n", "16", "--temp", "0").stdout, want)
	wantSame(t, "-f -", atTerminal(t, "hi\r\x04", "", "run", "-n", "16", "--temp", "0", "-f", "-").stdout, want)
	wantSame(t, "-p, which reads no terminal", atTerminal(t, "no\r\x04", "", "run", "-n", "16", "--temp", "0", "-p", "hi").stdout, want)
}

func TestATerminalThatIsNotUTF8IsRefused(t *testing.T) {
	chatty(t)
	if o := atTerminal(t, "", "El ni\xf1o\r\x04", "run", "-n", "1"); o.status != 1 || o.stdout != "" {
		t.Errorf("got %+v", o)
	}
}
