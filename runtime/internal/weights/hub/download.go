package hub

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/crown/crown/runtime/internal/weights/sniff"
)

const partialSuffix = ".partial"

// A remote is a file on the hub.
type remote struct {
	name    string
	address string
	size    int64  // -1 if unknown
	tag     string // the SHA-256 of a file in Git LFS, or Git's id of any other; a mirror may give neither
}

func (r *remote) hasChecksum() bool {
	sum, err := hex.DecodeString(r.tag)
	return err == nil && (len(sum) == sha256.Size || len(sum) == sha1.Size)
}

// download fetches one file to path, by way of a partial file in root. The caller holds root's lock.
func (c *client) download(ctx context.Context, commit, name, root, path string) error {
	r := &remote{name: name, address: c.fileAddress(commit, name), size: -1}
	if err := c.retry(ctx, func() error { return c.do(ctx, http.MethodHead, r.address, "", r.readHeaders) }); err != nil {
		return err
	}
	if r.hasChecksum() && r.check(path) == nil { // what looked damaged is what its publisher uploaded
		return nil
	}
	// Named by content, a partial file outlives a commit that leaves the file alone, and no other.
	content := commit + r.tag
	if r.hasChecksum() {
		content = r.tag
	}
	key := sha256.Sum256([]byte(name + "\n" + content))
	partial := filepath.Join(root, hex.EncodeToString(key[:16])+partialSuffix)
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := c.complete(ctx, r, f); err != nil {
		_ = f.Close() // what it lacks is fetched again
		return err
	}
	if err := cmp.Or(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := r.check(partial); err != nil {
		_ = os.Remove(partial) // or it fails the same check at the next try
		return err
	}
	if !r.hasChecksum() {
		fmt.Fprintf(c.log, "%s is unchecked but for its format: %s gave no checksum\n", name, c.endpoint.Host)
	}
	return os.Rename(partial, path)
}

// readHeaders takes the size and the tag from the answer to a HEAD request.
func (r *remote) readHeaders(resp *http.Response) error {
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
	return nil
}

// complete appends what f lacks. A transfer that gets further than any before it earns a new round of retries.
func (c *client) complete(ctx context.Context, r *remote, f *os.File) error {
	furthest, err := f.Seek(0, io.SeekEnd)
	for done := furthest == r.size; err == nil && !done; {
		err = c.retry(ctx, func() error {
			err := c.transfer(ctx, r, f)
			have, seekErr := f.Seek(0, io.SeekEnd)
			done = err == nil
			if !done && have > furthest && errors.As(err, new(*transient)) {
				furthest, done, err = have, have == r.size, nil
			}
			return cmp.Or(err, seekErr)
		})
	}
	return err
}

// transfer makes one request for the bytes that f lacks. If the server will not resume, it starts again.
func (c *client) transfer(ctx context.Context, r *remote, f *os.File) error {
	from, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	byteRange := ""
	if from > 0 {
		byteRange = fmt.Sprintf("%d-", from)
	}
	return c.do(ctx, http.MethodGet, r.address, byteRange, func(resp *http.Response) error {
		switch {
		case from > 0 && strings.HasPrefix(resp.Header.Get("Content-Range"), "bytes "+byteRange):
			return c.store(r, f, from, resp.Body)
		case from == 0 || resp.StatusCode == http.StatusOK:
			return c.store(r, f, 0, resp.Body)
		}
		if err := f.Truncate(0); err != nil {
			return err
		}
		return c.transfer(ctx, r, f)
	})
}

// store writes an answer that starts at the given byte of the file.
func (c *client) store(r *remote, f *os.File, from int64, answer io.Reader) error {
	body := bufio.NewReaderSize(answer, 1<<16)
	if from == 0 {
		head, err := body.Peek(512)
		if err != nil && !errors.Is(err, io.EOF) {
			return stopped(err)
		}
		if sniff.IsHTML(head) {
			return fmt.Errorf("%s sent an HTML page, which was discarded: %s", c.endpoint.Host, checkMirror)
		}
		if err := f.Truncate(0); err != nil {
			return err
		}
	}
	n, err := c.receive(r, io.NewOffsetWriter(f, from), from, body)
	switch {
	case errors.As(err, new(*fs.PathError)):
		return fmt.Errorf("%w: run the command again to resume the download", err)
	case err != nil:
		return stopped(err)
	case r.size < 0 || from+n == r.size:
		return nil
	}
	wrongSize := fmt.Errorf("%s sent %d bytes after announcing %d", c.endpoint.Host, from+n, r.size)
	if from+n < r.size && r.hasChecksum() {
		return stopped(wrongSize)
	}
	// The answer may have been something other than the file, and nothing would show that once it was resumed.
	return cmp.Or(f.Truncate(0), fmt.Errorf("%w, and they were discarded: %s", wrongSize, checkMirror))
}

const checkMirror = "try again, and check HF_ENDPOINT and any proxy"

func stopped(cause error) error {
	return &transient{cause: fmt.Errorf("the download stopped (%w)", cause), advice: "run the command again to resume it"}
}

// receive copies a body that starts at the given byte of the file, and reports its progress.
func (c *client) receive(r *remote, w io.Writer, from int64, body io.Reader) (int64, error) {
	if r.size >= 0 {
		body = io.LimitReader(body, r.size-from+1) // one byte too many is enough to show a false size
	}
	if r.size <= 0 || c.progress == nil {
		return io.Copy(w, body)
	}
	m := &meter{Progress: Progress{File: r.name, Bytes: from, Size: r.size}, report: c.progress}
	n, err := io.Copy(io.MultiWriter(w, m), body)
	m.Ended = true
	m.report(m.Progress)
	return n, err
}

// A meter reports the bytes that are written to it.
type meter struct {
	Progress
	report func(Progress)
}

func (m *meter) Write(p []byte) (int, error) {
	m.Bytes += int64(len(p))
	m.report(m.Progress)
	return len(p), nil
}

// check refuses the file at path if it does not match the checksum or, for want of one, its format.
func (r *remote) check(path string) error {
	if !r.hasChecksum() {
		if err := checkFormat(r.name, path); err != nil {
			return fmt.Errorf("the download has no checksum, is damaged and was discarded (%s): %s", strings.TrimPrefix(err.Error(), path+": "), checkMirror)
		}
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	h := sha256.New()
	if len(r.tag) == hex.EncodedLen(sha1.Size) {
		h = sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", info.Size())
	}
	if _, err := io.Copy(h, f); err != nil {
		return err
	}
	if hex.EncodeToString(h.Sum(nil)) != r.tag {
		return fmt.Errorf("the download does not match its checksum %s and was discarded: try again", r.tag)
	}
	return nil
}
