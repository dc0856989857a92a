package vktest

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
)

// Log collects what the validation layer says, in any number of processes. It is a pipe, because the layer empties a
// file each time that an instance starts.
type Log struct {
	t     testing.TB
	path  string
	pipe  *os.File
	taken chan string
}

// mark ends what one call of [Log.Take] returns.
const mark = "\x00"

// NewLog is for a test that expects messages. Any that it has not taken by its end fail it.
func NewLog(t testing.TB) *Log {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	l := &Log{t: t, path: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), w.Fd()), pipe: w, taken: make(chan string)}
	go func() {
		defer close(l.taken)
		for reader := bufio.NewReader(r); ; {
			text, err := reader.ReadString(mark[0])
			if err != nil {
				return
			}
			l.taken <- strings.TrimSuffix(text, mark)
		}
	}()
	t.Cleanup(func() {
		if messages := l.Take(); messages != "" {
			t.Errorf("the validation layer says:\n%s", messages)
		}
		_, _ = w.Close(), r.Close()
	})
	return l
}

// Collect is a [Setting] that sends the layer's messages to this log.
func (l *Log) Collect(_ testing.TB, e *environment) { e.log = l }

// Take returns the messages since it was last called.
func (l *Log) Take() string {
	if _, err := l.pipe.WriteString(mark); err != nil {
		l.t.Fatal(err)
	}
	return <-l.taken
}
