package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/atomicfile"
)

// Content returns the hash of the source, or "" if it cannot be had or the source has changed. A nil Store has none.
func (s *Store) Content(ctx context.Context) string {
	if s == nil {
		return ""
	}
	if s.content == "" {
		_ = s.hash(ctx) // it is good even if it could not be remembered
	}
	if s.checkUnchanged() != nil {
		return ""
	}
	return s.content
}

// hash reads the source once, and remembers the result for as long as the file system shows no change.
func (s *Store) hash(ctx context.Context) error {
	memo := filepath.Join(s.Dir, digest(s.identity)+memoSuffix)
	if known, err := os.ReadFile(memo); err == nil && len(known) == 2*sha256.Size {
		s.content = string(known)
		return nil
	}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return err
	}
	sum := sha256.New()
	for _, path := range s.Source { // a shard's header fixes its length, so no mark is needed between them
		if err := copyFile(ctx, sum, path); err != nil {
			return err
		}
	}
	if err := s.checkUnchanged(); err != nil {
		return err
	}
	s.content = fmt.Sprintf("%x", sum.Sum(nil))
	return atomicfile.WriteBytes(memo, []byte(s.content))
}

func copyFile(ctx context.Context, w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	for ctx.Err() == nil {
		if _, err := io.CopyN(w, f, 64<<20); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func identifyAll(paths []string) (string, error) {
	identities := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if identities[i], err = identify(path); err != nil {
			return "", err
		}
	}
	return strings.Join(identities, "\n"), nil
}

func (s *Store) checkUnchanged() error {
	if now, _ := identifyAll(s.Source); now != s.identity {
		return fmt.Errorf("%s changed while it was being read", strings.Join(s.Source, " or "))
	}
	return nil
}
