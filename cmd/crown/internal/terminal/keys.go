package terminal

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"
)

const (
	endOfInput = '\x04'
	escape     = '\x1b'
	backspace  = '\x7f'

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"

	// standIn is a noncharacter that carries U+FFFD through the editor, which takes that for half a character.
	standIn = '\ufdd0'
)

var fromEditor = strings.NewReplacer(string(standIn), string(utf8.RuneError))

// keys marks every character of text as pasted. The editor of x/term drops typed tabs, and typed characters beyond a line's
// 4,096th, but takes all that is pasted. Not every terminal or multiplexer marks a paste itself.
type keys struct {
	in      *bufio.Reader
	pending bytes.Buffer
}

func (k *keys) Read(p []byte) (int, error) {
	for k.pending.Len() == 0 {
		r, size, err := k.in.ReadRune()
		switch {
		case err != nil:
			return 0, err
		case r == utf8.RuneError && size == 1:
			return 0, errors.New("the terminal sent text that is not UTF-8: set its encoding to UTF-8")
		case r == utf8.RuneError:
			k.pending.WriteString(pasteStart + string(standIn) + pasteEnd)
		case r == escape:
			if sequence := string(k.controlSequence()); sequence != pasteStart && sequence != pasteEnd {
				k.pending.WriteString(sequence)
			}
		case r < ' ' && r != '\t', r == backspace:
			k.pending.WriteRune(r)
		default:
			k.pending.WriteString(pasteStart + string(r) + pasteEnd)
		}
	}
	return k.pending.Read(p)
}

// controlSequence reads the rest of a sequence, such as an arrow key's. It returns nothing for a lone escape, and for a
// sequence that the editor would not find the end of.
func (k *keys) controlSequence() []byte {
	const longest = 16
	if next, _ := k.in.Peek(1); string(next) != "[" {
		return nil
	}
	sequence := []byte{escape}
	for len(sequence) < longest {
		b, err := k.in.ReadByte()
		if err != nil {
			return nil
		}
		sequence = append(sequence, b)
		if b == '~' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			return sequence
		}
	}
	return nil
}
