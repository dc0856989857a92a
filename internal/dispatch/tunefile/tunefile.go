// Package tunefile writes the sidecar.
package tunefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/tune/sidecar"
)

// ErrNotSaved is in every error of [Update].
var ErrNotSaved = errors.New("the crowns were not saved")

// Update changes the sidecar under a lock, so that two tuners keep each other's results. A file that is no sidecar is
// moved aside, and one from a later release is left alone.
func Update(ctx context.Context, path string, log io.Writer, change func(*sidecar.File)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: %w", ErrNotSaved, err)
		}
	}()
	if path == "" {
		return errors.New("there is no folder for them: set CROWN_HOME")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	lock := flock.New(path+".lock", flock.SetPermissions(0o666)) // whoever may change the sidecar must be able to open it
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	f, err := sidecar.Read(path)
	switch {
	case err == nil:
	case errors.Is(err, fs.ErrNotExist):
		f = &sidecar.File{}
	case errors.As(err, new(sidecar.VersionError)), errors.As(err, new(*fs.PathError)):
		return err
	default:
		aside := fmt.Sprintf("%s.damaged-%d", path, time.Now().Unix())
		if err := os.Rename(path, aside); err != nil {
			return err
		}
		fmt.Fprintf(log, "%v; it is now %s\n", err, aside)
		f = &sidecar.File{}
	}
	change(f)
	text, err := f.Encode()
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, text)
}
