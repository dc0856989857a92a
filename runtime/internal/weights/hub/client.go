package hub

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// patience is how long the hub may stay silent, before an answer or within one.
var patience = 2 * time.Minute

const (
	useLocal    = "give -m the path of a local GGUF file or safetensors folder"
	workOffline = "to work offline, " + useLocal
)

var (
	errNotFound  = errors.New("404 Not Found")
	errSilence   = errors.New("no answer in time")
	errRedirects = errors.New("too many redirects")
)

// A client asks the hub about one repository, one request at a time.
type client struct {
	endpoint   *url.URL
	repo       string
	token      string
	tokenSaved bool // by `hf auth login`, rather than given
	log        io.Writer
	progress   func(Progress)
	retries    uint
	answered   bool // the hub has, so there is a way to it
}

func newClient(repo string, opts Options) (*client, error) {
	if opts.Offline {
		return nil, errors.New("the hub is needed, but HF_HUB_OFFLINE is set: unset it for one run, or " + useLocal)
	}
	endpoint, err := url.Parse(strings.TrimRight(opts.Endpoint, "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is not a web address: write it like https://huggingface.co")
	}
	c := &client{endpoint: endpoint, repo: repo, log: opts.Log, progress: opts.Progress, retries: maxRetries}
	if err := c.findToken(opts); err != nil {
		return nil, err
	}
	return c, nil
}

// address returns the address of a path under the endpoint. A slash within a segment is escaped.
func (c *client) address(segments ...string) string {
	address := c.endpoint.String()
	for _, segment := range segments {
		address += "/" + url.PathEscape(segment)
	}
	return address
}

func (c *client) fileAddress(commit, name string) string {
	return c.address(strings.Split(c.repo+"/resolve/"+commit+"/"+name, "/")...)
}

// checkRedirect ends a HEAD request at the hub's description of a large file, short of the host that stores it.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method == http.MethodHead && req.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if len(via) >= 10 {
		return errRedirects
	}
	return nil
}

// do makes one request, for a range of bytes such as "100-" unless that is empty. An answer that it hands to use is not an
// HTTP error, but for a refusal of the range.
func (c *client) do(ctx context.Context, method, address, byteRange string, use func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errSilence) })
	defer silence.Stop()
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "crown")
	req.Header.Set("Accept-Encoding", "identity") // sizes, ranges and tags must be those of the file itself
	if byteRange != "" {
		req.Header.Set("Range", "bytes="+byteRange)
	}
	resp, err := (&http.Client{Transport: c, CheckRedirect: checkRedirect}).Do(req)
	if err != nil {
		return c.unreachable(err)
	}
	defer func() { _ = resp.Body.Close() }()
	c.answered = true
	if resp.StatusCode >= 400 && (byteRange == "" || resp.StatusCode != http.StatusRequestedRangeNotSatisfiable) {
		return c.refusal(resp)
	}
	resp.Body = watchedBody{resp.Body, silence}
	return use(resp)
}

// get returns at most limit bytes of an answer, and retries.
func (c *client) get(ctx context.Context, address, byteRange string, limit int64) (body []byte, err error) {
	err = c.retry(ctx, func() error {
		return c.do(ctx, http.MethodGet, address, byteRange, func(resp *http.Response) (err error) {
			if body, err = io.ReadAll(io.LimitReader(resp.Body, limit)); err != nil {
				return c.unreachable(err)
			}
			return nil
		})
	})
	return body, err
}

// unreachable explains a request that got no answer. A machine that has no way to the hub is told so at once.
func (c *client) unreachable(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // the address may be long and signed
	}
	op, _ := errors.AsType[*net.OpError](err)
	noWay := errors.Is(err, errSilence) || op != nil && (op.Op == "dial" || op.Op == "proxyconnect")
	cause := fmt.Errorf("cannot reach %s (%w)", c.endpoint.Host, err)
	if noWay && !c.answered || errors.Is(err, errRedirects) || errors.As(err, new(*tls.CertificateVerificationError)) {
		return fmt.Errorf("%w: %s", cause, workOffline)
	}
	return &transient{cause: cause, advice: workOffline}
}

func (c *client) refusal(resp *http.Response) error {
	status := resp.StatusCode
	answer := fmt.Errorf("%s answered %d %s", c.endpoint.Host, status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: %s", answer, c.denialAdvice())
	case status == http.StatusNotFound:
		return fmt.Errorf("%s answered %w: check the name and any revision", c.endpoint.Host, errNotFound)
	case slices.Contains(transientStatuses, status):
		return &transient{cause: answer, advice: "try again later; " + workOffline, wait: askedWait(resp.Header)}
	}
	return fmt.Errorf("%w: try again later; %s", answer, workOffline)
}

// list returns the commit that a revision names, and what it holds.
func (c *client) list(ctx context.Context, revision string) (id string, l listing, err error) {
	segments := strings.Split("api/models/"+c.repo, "/")
	if revision != mainBranch {
		segments = append(segments, "revision", revision)
	}
	text, err := c.get(ctx, c.address(segments...), "", 64<<20)
	if err != nil {
		return "", l, err
	}
	var info struct {
		SHA      string
		Siblings []struct{ RFilename string }
		GGUF     struct{ Architecture string }
	}
	if json.Unmarshal(text, &info) != nil || !commitName.MatchString(info.SHA) {
		return "", l, fmt.Errorf("%s did not answer with a list of files: check HF_ENDPOINT and any proxy; %s", c.endpoint.Host, workOffline)
	}
	if commitName.MatchString(revision) && info.SHA != revision {
		return "", l, fmt.Errorf("%s answered for another commit than %s, as if with %w: check HF_ENDPOINT", c.endpoint.Host, revision, errNotFound)
	}
	for _, file := range info.Siblings {
		l.Files = append(l.Files, file.RFilename)
	}
	l.Architecture = info.GGUF.Architecture
	return info.SHA, l, nil
}

// A watchedBody puts off the timer that cancels its request, for as long as bytes come.
type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(patience)
	return b.ReadCloser.Read(p)
}
