package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// patience is how long the hub may stay silent, before an answer or within one.
var patience = 2 * time.Minute

const useLocal = "to work offline, give -m the path of a local GGUF file or safetensors folder"

// A client asks the hub about one repository.
type client struct {
	endpoint *url.URL
	repo     string
	token    string
	progress io.Writer
}

func newClient(repo string, opts Options) (*client, error) {
	endpoint, err := url.Parse(strings.TrimRight(opts.Endpoint, "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is not a web address: write it like https://huggingface.co")
	}
	if strings.ContainsFunc(opts.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("HF_TOKEN has a space or another character that no token has: copy it again")
	}
	return &client{endpoint: endpoint, repo: repo, token: opts.Token, progress: opts.Progress}, nil
}

// RoundTrip adds the token to each request for the endpoint itself. Left to net/http, a redirect would carry it on to
// a subdomain or another port.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.token != "" && req.URL.Scheme == c.endpoint.Scheme && req.URL.Host == c.endpoint.Host {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

// checkRedirect ends a HEAD request at the hub's description of a large file, short of the host that stores it.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method == http.MethodHead && req.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if len(via) >= 10 {
		return errors.New("too many redirects")
	}
	return nil
}

// do requests a path under the endpoint, from the given byte on. An answer that it returns is not an HTTP error,
// but for a refusal of the range.
func (c *client) do(ctx context.Context, method, path string, from int64) (*http.Response, error) {
	target := *c.endpoint
	target.Path, target.RawPath = target.Path+"/"+path, ""
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{cancel: cancel}
	body.timer = time.AfterFunc(patience, func() { cancel(errors.New("no answer in time")) })
	req, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		body.stop()
		return nil, err
	}
	req.Header.Set("User-Agent", "crown")
	req.Header.Set("Accept-Encoding", "identity") // sizes, ranges and tags must be those of the file itself
	if from > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	resp, err := (&http.Client{Transport: c, CheckRedirect: checkRedirect}).Do(req)
	if err != nil {
		body.stop()
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err // the address may be long and signed
		}
		return nil, fmt.Errorf("cannot reach %s (%w): %s", c.endpoint.Host, err, useLocal)
	}
	body.ReadCloser, resp.Body = resp.Body, body
	if resp.StatusCode >= 400 && (from == 0 || resp.StatusCode != http.StatusRequestedRangeNotSatisfiable) {
		_ = resp.Body.Close()
		return nil, c.refusal(resp.StatusCode)
	}
	return resp, nil
}

func (c *client) refusal(status int) error {
	answer := fmt.Sprintf("%s answered %d %s", c.endpoint.Host, status, http.StatusText(status))
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case denied && c.token == "":
		return fmt.Errorf("%s: check the name; for a private or gated model, set HF_TOKEN", answer)
	case denied:
		return fmt.Errorf("%s: check the name, and that HF_TOKEN is valid and has been granted access to the model", answer)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s: check the name", answer)
	}
	return fmt.Errorf("%s: try again later; %s", answer, useLocal)
}

// list returns the commit at the head of the main branch, and what it holds.
func (c *client) list(ctx context.Context) (commit string, l listing, err error) {
	resp, err := c.do(ctx, http.MethodGet, "api/models/"+c.repo, 0)
	if err != nil {
		return "", l, err
	}
	defer func() { _ = resp.Body.Close() }()
	var info struct {
		SHA      string
		Siblings []struct{ RFilename string }
		GGUF     struct{ Architecture string }
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 64<<20)).Decode(&info)
	if err != nil || !commitName.MatchString(info.SHA) {
		return "", l, fmt.Errorf("%s did not answer with a list of files: check HF_ENDPOINT and any proxy; %s", c.endpoint.Host, useLocal)
	}
	for _, file := range info.Siblings {
		l.Files = append(l.Files, file.RFilename)
	}
	l.Architecture = info.GGUF.Architecture
	return info.SHA, l, nil
}

// A watchedBody cancels its request when no bytes come for too long.
type watchedBody struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(patience)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}
