package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A writer locks the file .tmp-X.lock before it creates .tmp-X, and the system drops the lock when the writer dies. The
// lock has a file of its own because Windows and SMB refuse writes to a file that another handle has locked.
const (
	tempPrefix = ".tmp-"
	lockSuffix = ".lock"
)

var tempName = regexp.MustCompile(`^\.tmp-[A-Z2-7]{26}(\.lock)?$`)

// abandonedAfter is how long a temporary file with no lock file may go without a write, and still count as in use.
const abandonedAfter = time.Hour

// reserve returns a path in dir for a temporary file, which [Sweep] spares until release is called.
func reserve(dir string) (temp string, release func()) {
	temp = filepath.Join(dir, tempPrefix+rand.Text())
	lock := flock.New(temp+lockSuffix, flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o666))
	if locked, _ := lock.TryLock(); !locked { // some file systems have no locks
		_ = os.Remove(lock.Path())
	}
	return temp, func() { discard(lock) }
}

func discard(lock *flock.Flock) {
	_ = lock.Unlock()
	_ = os.Remove(lock.Path())
}

// Sweep removes the temporary files that killed writers have left in dir, and spares those of living ones. What cannot be
// removed only takes up room, so nothing is reported.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries { // a temporary file sorts before its lock file
		if tempName.MatchString(entry.Name()) && entry.Type().IsRegular() {
			removeIfAbandoned(filepath.Join(dir, entry.Name()))
		}
	}
}

func removeIfAbandoned(path string) {
	lock := flock.New(strings.TrimSuffix(path, lockSuffix)+lockSuffix, flock.SetFlag(os.O_RDWR))
	locked, err := lock.TryLock()
	switch {
	case locked:
		_ = os.Remove(path)
		discard(lock)
	case errors.Is(err, fs.ErrNotExist):
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(path)
		}
	}
}
