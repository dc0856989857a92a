package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A remote is a file on the hub.
type remote struct {
	name string
	path string // under the endpoint
	size int64  // -1 if unknown
	tag  string // the SHA-256 of a file in Git LFS, or Git's id of any other; a mirror may give neither
}

// download fetches one file to path, by way of a partial file in root. The caller holds root's lock.
func (c *client) download(ctx context.Context, commit, name, root, path string) error {
	r, err := c.describe(ctx, commit, name)
	if err != nil {
		return err
	}
	// Named by content, a partial file outlives a commit that leaves the file alone, and no other.
	key := sha256.Sum256([]byte(name + "\n" + cmp.Or(r.tag, commit)))
	partial := filepath.Join(root, hex.EncodeToString(key[:16])+".partial")
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := c.complete(ctx, r, f); err != nil {
		return err
	}
	ok, err := matches(f, r.tag)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if !ok {
		return errors.Join(fmt.Errorf("the download does not match its checksum %s and was discarded: try again", r.tag), os.Remove(partial))
	}
	return os.Rename(partial, path)
}

func (c *client) describe(ctx context.Context, commit, name string) (remote, error) {
	r := remote{name: name, path: c.repo + "/resolve/" + commit + "/" + name, size: -1}
	resp, err := c.do(ctx, http.MethodHead, r.path, 0)
	if err != nil {
		return r, err
	}
	_ = resp.Body.Close()
	if size, err := strconv.ParseInt(resp.Header.Get("X-Linked-Size"), 10, 64); err == nil {
		r.size = size
	} else if resp.StatusCode == http.StatusOK {
		r.size = resp.ContentLength
	}
	tag := resp.Header.Get("ETag")
	for hop := resp; hop != nil; hop = hop.Request.Response {
		tag = cmp.Or(hop.Header.Get("X-Linked-Etag"), tag)
	}
	r.tag = strings.ToLower(strings.Trim(strings.TrimPrefix(tag, "W/"), `"`))
	return r, nil
}

// complete appends what f lacks. It resumes a broken transfer for as long as each try gets further than the last.
func (c *client) complete(ctx context.Context, r remote, f *os.File) error {
	have, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for have != r.size {
		transferErr := c.transfer(ctx, r, f, have)
		now, err := f.Seek(0, io.SeekEnd)
		switch {
		case err != nil:
			return err
		case transferErr == nil && r.size < 0:
			return nil
		case now == r.size:
		case now <= have || now > r.size && r.size >= 0:
			return cmp.Or(transferErr, fmt.Errorf("the hub sent %d bytes after announcing %d: try again", now, r.size))
		}
		have = now
	}
	return nil
}

// transfer makes one request for the bytes from the given one on. If the server will not resume, it starts again.
func (c *client) transfer(ctx context.Context, r remote, f *os.File, from int64) error {
	resp, err := c.do(ctx, http.MethodGet, r.path, from)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resumed := strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", from)); from > 0 && !resumed {
		if err := f.Truncate(0); err != nil {
			return err
		}
		if from, err = f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			return c.transfer(ctx, r, f, 0)
		}
	}
	var body io.Reader = resp.Body
	if r.size >= 0 {
		body = io.LimitReader(body, r.size-from+1) // one byte too many is enough to show a false size
	}
	switch {
	case c.progress == nil || r.size <= 0:
	case isTerminal(c.progress):
		defer fmt.Fprintln(c.progress)
		body = io.TeeReader(body, newBar(c.progress, r, from))
	default:
		body = io.TeeReader(body, &milestones{c.progress, r, from})
	}
	if _, err := io.Copy(f, body); err != nil {
		return fmt.Errorf("the download stopped (%w): run the command again to resume it", err)
	}
	return nil
}

// matches reports whether f has the checksum in tag. A tag that is not a checksum matches anything.
func matches(f *os.File, tag string) (bool, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return false, err
	}
	var h hash.Hash
	switch want, err := hex.DecodeString(tag); {
	case err == nil && len(want) == sha256.Size:
		h = sha256.New()
	case err == nil && len(want) == sha1.Size:
		h = sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", size)
	default:
		return true, nil
	}
	if _, err := io.Copy(h, io.NewSectionReader(f, 0, size)); err != nil {
		return false, err
	}
	return hex.EncodeToString(h.Sum(nil)) == tag, nil
}
