// Package textfile reads the text that users bring: UTF-8, or UTF-16 with a byte-order mark. It refuses anything else,
// since a guess at an encoding changes letters without a word.
package textfile

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text without its byte-order mark. Line ends are kept.
func Read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return Decode(path, data)
}

// Decode is [Read] for a file's bytes. The path is for errors.
func Decode(path string, data []byte) (string, error) {
	text, _, err := transform.String(decoder(), string(data))
	if err == nil {
		err = check(path, 1, text, startsAsUTF8(data))
	}
	if err != nil {
		return "", err
	}
	return text, nil
}

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// startsAsUTF8 is false for a mark of UTF-16, whose two bytes UTF-8 never has.
func startsAsUTF8(data []byte) bool { return len(data) == 0 || data[0] < 0xfe }

// check finds what is not text in decoded text that starts at some line. UTF-16 without a mark shows as zero bytes.
// The decoder turns damaged UTF-16 into U+FFFD, so that counts as a character only if the input was UTF-8.
func check(name string, line int, text string, wasUTF8 bool) error {
	for i, r := range text {
		var cause string
		switch {
		case r == 0:
			cause = "has a zero byte, as UTF-16 without a byte-order mark does"
		case r != utf8.RuneError:
			continue
		case !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			cause = fmt.Sprintf("has the byte %#x, which is not UTF-8 there", text[i])
		case !wasUTF8:
			cause = "has a damaged character"
		default:
			continue
		}
		return fmt.Errorf("%s: line %d %s: save it as UTF-8", name, line+strings.Count(text[:i], "\n"), cause)
	}
	return nil
}

// WithLF returns text whose lines end in LF. A lone CR ends a line only if no LF does, since elsewhere it is content.
func WithLF(text string) string {
	if strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return strings.ReplaceAll(text, "\r", "\n")
}

// Lines is [Decode] for input that cannot wait for its end, such as a conversation.
type Lines struct {
	name    string
	raw     *bufio.Reader
	text    *bufio.Reader
	wasUTF8 bool
	count   int
}

// NewLines reads from r. The name is for errors.
func NewLines(name string, r io.Reader) *Lines { return &Lines{name: name, raw: bufio.NewReader(r)} }

// Next returns a line without its end, or [io.EOF] after the last.
func (l *Lines) Next() (string, error) {
	if l.text == nil {
		first, err := l.raw.Peek(1)
		if err != nil {
			return "", err
		}
		l.text, l.wasUTF8 = l.raw, startsAsUTF8(first)
		if first[0] >= utf8.RuneSelf { // the decoder waits for three bytes, which a first line of one letter lacks
			l.text = bufio.NewReader(transform.NewReader(l.raw, decoder()))
		}
	}
	line, err := l.text.ReadString('\n')
	if err != nil && (line == "" || err != io.EOF) {
		return "", err
	}
	if l.count == 0 && err != nil && strings.Contains(line, "\r") { // with no LF at all, CR ends a line
		l.text = bufio.NewReader(strings.NewReader(WithLF(line)))
		return l.Next()
	}
	l.count++
	if err := check(l.name, l.count, line, l.wasUTF8); err != nil {
		return "", err
	}
	return strings.TrimRight(line, "\r\n"), nil
}
