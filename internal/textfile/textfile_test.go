package textfile

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestStreamGivesALineWithoutReadingOn(t *testing.T) {
	for input, want := range map[string]string{
		"\n": "\n", "\ufeffé\n": "é\n", "😀\n": "😀\n", "\xff\xfe\xe9\x00\n\x00": "é\n", "\xfe\xff\x00a\x00\n": "a\n",
	} {
		rest := strings.NewReader("more")
		got, err := bufio.NewReader(Stream(iotest.OneByteReader(io.MultiReader(strings.NewReader(input), rest)))).ReadString('\n')
		if got != want || err != nil || rest.Len() != len("more") {
			t.Errorf("%q: got %q, %v, with %d bytes left", input, got, err, rest.Len())
		}
	}
}

func TestWithLF(t *testing.T) {
	for text, want := range map[string]string{"a\r\nb": "a\nb", "a\rb\r": "a\nb\n", "1%\r2%\n": "1%\r2%\n"} {
		if got := WithLF(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	for _, c := range []struct{ file, text, err string }{
		{"", "", ""},
		{"a\r\n\xc3", "a\r\n\xc3", ""},
		{"\ufeff\ufeffé", "\ufeffé", ""},
		{"\xff\xfea\x00\x3d\xd8\x00\xde\xfd\xff", "a😀\ufffd", ""},
		{"\xfe\xff\xd8\x3d\xde\x00\x00\n", "😀\n", ""},
		{"\xff\xfea\x00b", "", "at byte 4"},
		{"\xff\xfe\x3d\xd8", "", "at byte 2"},
		{"\xff\xfe\x3d\xd8a\x00", "", "at byte 2"},
		{"\xff\xfe\x00\x00a\x00\x00\x00", "", "UTF-32"},
	} {
		if err := os.WriteFile(path, []byte(c.file), 0o666); err != nil {
			t.Fatal(err)
		}
		text, err := Read(path)
		if text != c.text || (err != nil) != (c.err != "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q: got %q, %v; want %q, %q", c.file, text, err, c.text, c.err)
		}
	}
}
