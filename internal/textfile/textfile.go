// Package textfile reads text files in the encodings that editors and shells save them in.
package textfile

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text without its byte-order mark. The file is UTF-16 if its mark says so, and otherwise UTF-8.
// Line ends are kept, and so are bytes that are not valid UTF-8, which tokenizers can represent.
func Read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return Decode(path, data)
}

// Decode is [Read] for a file's bytes. The path is for errors.
func Decode(path string, data []byte) (string, error) {
	switch text := string(data); {
	case strings.HasPrefix(text, "\xff\xfe\x00\x00"), strings.HasPrefix(text, "\x00\x00\xfe\xff"):
		return "", fmt.Errorf("%s is UTF-32, which is not supported: save it as UTF-8", path)
	case strings.HasPrefix(text, "\xff\xfe"):
		return decodeUTF16(path, data, binary.LittleEndian)
	case strings.HasPrefix(text, "\xfe\xff"):
		return decodeUTF16(path, data, binary.BigEndian)
	default:
		return strings.TrimPrefix(text, "\ufeff"), nil
	}
}

// WithLF returns text whose lines end in LF. A lone CR ends a line only if no LF does, since elsewhere it is content.
func WithLF(text string) string {
	if strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return strings.ReplaceAll(text, "\r", "\n")
}

// Stream decodes input that cannot wait for its end, such as a conversation. It replaces damaged UTF-16.
func Stream(r io.Reader) io.Reader { return &stream{raw: bufio.NewReader(r)} }

type stream struct {
	raw  *bufio.Reader
	text io.Reader
}

func (s *stream) Read(p []byte) (int, error) {
	if s.text == nil {
		first, err := s.raw.Peek(1)
		if err != nil {
			return 0, err
		}
		// The decoder waits for three bytes, which a short first line lacks, so it gets only what may start with a mark.
		if s.text = s.raw; first[0] >= "\ufeff"[0] {
			s.text = transform.NewReader(s.raw, encodings.BOMOverride(transform.Nop))
		}
	}
	return s.text.Read(p)
}

// decodeUTF16 decodes what follows the mark. Unlike the usual decoders it refuses damage instead of replacing it.
func decodeUTF16(path string, data []byte, order binary.ByteOrder) (string, error) {
	var text strings.Builder
	for i := 2; i < len(data); i += 2 {
		var r rune
		switch left := len(data) - i; {
		case left >= 2 && !utf16.IsSurrogate(rune(order.Uint16(data[i:]))):
			text.WriteRune(rune(order.Uint16(data[i:])))
			continue
		case left >= 4:
			r = utf16.DecodeRune(rune(order.Uint16(data[i:])), rune(order.Uint16(data[i+2:])))
		}
		if r == 0 || r == unicode.ReplacementChar {
			return "", fmt.Errorf("%s is marked as UTF-16 but has half a character at byte %d: save it as UTF-8", path, i)
		}
		text.WriteRune(r)
		i += 2
	}
	return text.String(), nil
}
