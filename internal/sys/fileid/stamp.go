// Package fileid tells whether a file is still the one that it was, and whether two paths name one file.
package fileid

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"
)

// A Status is what the file system says of a file. Any write changes it, once it has [Status.Settled].
type Status struct {
	device, inode uint64
	Size          int64
	Modified      int64 // when its bytes were last written, in nanoseconds since 1970; a program can set this
	changed       int64 // when its bytes or its attributes were; a program that copies files cannot
}

// tick bounds the step of the clock that gave a file's time. File systems that keep whole seconds step by up to two.
func tick(nanoseconds int64) time.Duration {
	if nanoseconds%int64(time.Second) == 0 {
		return 2 * time.Second
	}
	return 25 * time.Millisecond
}

// unsettled returns how much longer a write might get this very time.
func unsettled(nanoseconds int64) time.Duration {
	age := time.Since(time.Unix(0, nanoseconds))
	if age.Abs() >= tick(nanoseconds) {
		return 0
	}
	return tick(nanoseconds) - age
}

// Settled reports whether a write from now on would change s.Modified.
func (s Status) Settled() bool { return unsettled(s.Modified) == 0 }

// Stamp returns a text that changes whenever one of the files does. It is cheap, and also changes for a file that was
// only copied or touched. If a file was written just now, Stamp waits for the file system's clock to move on.
func Stamp(paths ...string) (string, error) {
	sum := sha256.New()
	for _, path := range paths {
		if err := stamp(sum, path); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil)), nil
}

// stamp includes the file's last bytes, which tell two fine-tunes of one model apart where all files have one time.
func stamp(w io.Writer, path string) error {
	const sample = 64 << 10
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	s, err := StatusOf(f)
	if err != nil {
		return &os.PathError{Op: "stat", Path: path, Err: err}
	}
	time.Sleep(unsettled(s.changed))
	fmt.Fprintln(w, s)
	_, err = io.Copy(w, io.NewSectionReader(f, max(0, s.Size-sample), sample))
	return err
}
