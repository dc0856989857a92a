package fileid

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/sys/atomicfile"
)

// Hash returns a SHA-256 of the files' contents, in hex. It reads them once, and remembers the result in the folder memos
// for as long as their [Stamp] holds. A folder that cannot be written only costs time.
func Hash(ctx context.Context, memos string, paths ...string) (string, error) {
	before, err := Stamp(paths...)
	if err != nil {
		return "", err
	}
	memoPath := filepath.Join(memos, before+".source")
	saved, _ := os.ReadFile(memoPath) // there may be none
	if hash, _, _ := strings.Cut(string(saved), " "); string(saved) == memo(before, hash) {
		return hash, nil
	}
	sum := sha256.New()
	for _, path := range paths {
		if err := copyFile(ctx, sum, path); err != nil {
			return "", err
		}
	}
	if err := Unchanged(before, paths...); err != nil {
		return "", err
	}
	hash := fmt.Sprintf("%x", sum.Sum(nil))
	_ = atomicfile.WriteBytes(memoPath, []byte(memo(before, hash)))
	return hash, nil
}

// Unchanged returns an error unless the files still have that stamp.
func Unchanged(stamp string, paths ...string) error {
	if now, _ := Stamp(paths...); now != stamp {
		return fmt.Errorf("%s changed while it was being read: try again when it is complete", strings.Join(paths, " or "))
	}
	return nil
}

// memo is a hash and its check, so that a damaged memo, or another file's, is not believed.
func memo(stamp, hash string) string {
	return fmt.Sprintf("%s %.8x\n", hash, sha256.Sum256([]byte(stamp+hash)))
}

// copyFile writes a file's bytes and then their number, which marks where the next file starts.
func copyFile(ctx context.Context, w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	for size := int64(0); ctx.Err() == nil; {
		n, err := io.CopyN(w, f, 64<<20)
		size += n
		if errors.Is(err, io.EOF) {
			_, err = fmt.Fprintf(w, "%016x", size)
			return err
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
