package textfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func TestLinesGivesALineWithoutReadingOn(t *testing.T) {
	for input, want := range map[string]string{
		"\n": "", "a\n": "a", "\ufeffé\r\n": "é", "😀\n": "😀", "\xff\xfe\xe9\x00\n\x00": "é", "\xfe\xff\x00a\x00\n": "a",
	} {
		rest := strings.NewReader("more")
		got, err := NewLines("input", iotest.OneByteReader(io.MultiReader(strings.NewReader(input), rest))).Next()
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

var files = []struct{ file, text, err string }{
	{"", "", ""},
	{"a\rb\r", "a\rb\r", ""},
	{"a\r\n\x1b[1m\ufffd", "a\r\n\x1b[1m\ufffd", ""},
	{"\ufeff\ufeffé\ufffd", "\ufeffé\ufffd", ""},
	{"\xff\xfea\x00\x3d\xd8\x00\xde", "a😀", ""},
	{"\xfe\xff\xd8\x3d\xde\x00\x00\n", "😀\n", ""},
	{"Hola\nEl ni\xf1o", "", "line 2 has the byte 0xf1"},
	{"\ufeffEl ni\xf1o", "", "line 1 has the byte 0xf1"},
	{"a\r\n\xc3", "", "line 2 has the byte 0xc3"},
	{"E\x00l\x00 \x00n\x00i\x00\xf1\x00o\x00", "", "line 1 has a zero byte"},
	{"\x00h\x00i", "", "line 1 has a zero byte"},
	{"\xff\xfea\x00b", "", "damaged character"},
	{"\xff\xfe\n\x00\x3d\xd8", "", "line 2 has a damaged character"},
	{"\xff\xfe\x3d\xd8a\x00", "", "damaged character"},
	{"\xff\xfe\x00\x00a\x00\x00\x00", "", "zero byte"}, // UTF-32
}

func TestReadGivesTheTextOrSaysToSaveItAsUTF8(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	for _, c := range files {
		if err := os.WriteFile(path, []byte(c.file), 0o666); err != nil {
			t.Fatal(err)
		}
		text, err := Read(path)
		if text != c.text || (err != nil) != (c.err != "") {
			t.Errorf("%q: got %q, %v; want %q, %q", c.file, text, err, c.text, c.err)
		}
		for _, part := range []string{path, c.err, "save it as UTF-8"} {
			if err != nil && !strings.Contains(err.Error(), part) {
				t.Errorf("%q: got %v, want %q in it", c.file, err, part)
			}
		}
	}
}

func FuzzLinesAgreesWithDecode(f *testing.F) {
	for _, c := range files {
		f.Add(c.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		text, refusal := Decode("text", []byte(file))
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			t.Fatalf("%q is not text", text)
		}
		lines := NewLines("text", strings.NewReader(file))
		for want := range strings.Lines(WithLF(text)) {
			if got, err := lines.Next(); got != strings.TrimRight(want, "\r\n") || err != nil {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
		_, err := lines.Next()
		for err == nil && refusal != nil {
			_, err = lines.Next()
		}
		if errors.Is(err, io.EOF) != (refusal == nil) {
			t.Errorf("the lines end with %v, and the whole gives %v", err, refusal)
		}
	})
}
