//go:build linux || darwin

package terminal

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// stopEditing turns off a terminal's line editing and echo, and returns the lines that it had already finished.
// Raw mode would also turn off Ctrl-C, and the line ends of replies.
func stopEditing(f *os.File) (typed []byte, restore func(), _ error) {
	fd := int(f.Fd())
	old, err := unix.IoctlGetTermios(fd, getMode)
	if err != nil {
		return nil, nil, err
	}
	typed = finishedLines(fd)
	mode := *old
	mode.Lflag &^= unix.ICANON | unix.ECHO
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	if err := unix.IoctlSetTermios(fd, setMode, &mode); err != nil {
		return nil, nil, err
	}
	resumed, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(resumed, unix.SIGCONT) // after Ctrl-Z, the shell has set its own mode
	go func() {
		defer close(done)
		for range resumed {
			_ = unix.IoctlSetTermios(fd, setMode, &mode)
		}
	}()
	return typed, func() {
		signal.Stop(resumed)
		close(resumed)
		<-done
		_ = unix.IoctlSetTermios(fd, setMode, old) // which fails if the terminal has hung up
	}, nil
}

// finishedLines reads what is ready, since a Ctrl-D among it would not survive the change of mode.
func finishedLines(fd int) (typed []byte) {
	line := make([]byte, 4096)
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return typed
		}
		n, _ := unix.Read(fd, line)
		if n <= 0 {
			return append(typed, endOfInput)
		}
		typed = append(typed, line[:n]...)
	}
}
