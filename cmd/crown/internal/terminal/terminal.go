// Package terminal reads lines of any length from a terminal, whose own editing drops all but the first 4,095 bytes of one.
package terminal

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/term"
)

// An Editor has taken over a terminal's editing and echo.
type Editor struct {
	file    *os.File
	editor  *term.Terminal
	restore func()
}

// Open returns an editor that echoes to log, or to the terminal itself if log leads elsewhere. It returns nil if in is no
// terminal, or one whose editing cannot be turned off.
//
// That editing stays off until Close, since text may be pasted while nothing reads. Signals and output work as before.
func Open(in io.Reader, log io.Writer) *Editor {
	file, ok := asTerminal(in)
	if !ok {
		return nil
	}
	typed, restore, err := stopEditing(file)
	if err != nil {
		return nil
	}
	if _, ok := asTerminal(log); !ok {
		log = file
	}
	screen := struct {
		io.Reader
		io.Writer
	}{&keys{in: bufio.NewReader(io.MultiReader(bytes.NewReader(typed), file))}, log}
	return &Editor{file: file, editor: term.NewTerminal(screen, ""), restore: restore}
}

func asTerminal(stream any) (*os.File, bool) {
	f, ok := stream.(*os.File)
	return f, ok && term.IsTerminal(int(f.Fd()))
}

// ReadLine returns a line without its end, or [io.EOF] for Ctrl-D.
func (e *Editor) ReadLine(prompt string) (string, error) {
	if width, height, err := term.GetSize(int(e.file.Fd())); err == nil && width > 0 {
		_ = e.editor.SetSize(width, height) // which only redraws
	}
	e.editor.SetPrompt(prompt)
	line, err := e.editor.ReadLine()
	if errors.Is(err, term.ErrPasteIndicator) {
		err = nil
	}
	return fromEditor.Replace(line), err
}

// Close gives the terminal its editing back.
func (e *Editor) Close() { e.restore() }
