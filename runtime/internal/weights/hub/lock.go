package hub

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// lock waits until no other pull is writing under root. The system drops the lock of a process that dies.
func lock(ctx context.Context, root string, log io.Writer) (unlock func(), err error) {
	l := flock.New(filepath.Join(root, "lock"), flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o666))
	locked := false
	if err = os.MkdirAll(root, 0o777); err == nil {
		locked, err = l.TryLock()
	}
	if err == nil && !locked {
		fmt.Fprintln(log, "waiting for another download from the same repository")
		_, err = l.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep the download (%w): set CROWN_HOME to a writable folder on a local disk", err)
	}
	return func() { _ = l.Unlock() }, nil
}
