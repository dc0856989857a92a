// Package atomicfile writes a file so that readers see either its old contents or all of the new ones.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with what fill writes, creating its folder if need be. The bytes go to a temporary
// file beside it, which is synced and then renamed; on any failure the old file stays as it was. A temporary
// file outlives only a process that is killed, and the next Write or [Sweep] in its folder removes it.
//
// An existing file keeps its permissions, and a symbolic link keeps pointing at it. A device or pipe, such as
// /dev/null, cannot be replaced and is written directly.
func Write(path string, fill func(w io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return writeInPlace(path, fill)
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return cannotWrite(path, err)
	}
	Sweep(dir)
	tempPath, release := reserve(dir)
	defer release()
	// os.CreateTemp would give mode 0600 whatever the umask.
	temp, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer func() { // both fail harmlessly once the rename is done
		_ = temp.Close()
		_ = os.Remove(temp.Name())
	}()
	if exists {
		_ = temp.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	buffered := bufio.NewWriterSize(temp, 1<<16)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), temp.Sync(), temp.Close()); err != nil {
		return cannotWrite(path, err)
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

// WriteBytes replaces the file at path with data, as Write does.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func writeInPlace(path string, fill func(w io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return cannotWrite(path, err)
	}
	return errors.Join(fill(f), f.Close())
}

// cannotWrite names the caller's path in place of the temporary file's.
func cannotWrite(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
