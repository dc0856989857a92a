package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/crown/crown/internal/sys/textfile"
)

func isToken(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// findToken takes HF_TOKEN, or else the saved token. Most models need none, so an unusable saved one stops nothing.
func (c *client) findToken(opts Options) error {
	if !isToken(opts.Token) {
		return errors.New("HF_TOKEN has a space or another character that no token has: copy it again")
	}
	if c.token = opts.Token; c.token != "" || opts.TokenFile == "" {
		return nil
	}
	text, err := textfile.Read(opts.TokenFile)
	switch text = strings.TrimSpace(text); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || !isToken(text):
		fmt.Fprintf(c.log, "no token can be read from %s, so none is sent\n", opts.TokenFile)
	default:
		c.token, c.tokenSaved = text, text != ""
	}
	return nil
}

// RoundTrip adds the token to each request for the endpoint itself. Left to net/http, a redirect would carry it on to
// a subdomain or another port.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.token == "" || req.URL.Scheme != c.endpoint.Scheme || req.URL.Host != c.endpoint.Host {
		return http.DefaultTransport.RoundTrip(req)
	}
	signed := req.Clone(req.Context())
	signed.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := http.DefaultTransport.RoundTrip(signed)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || !c.tokenSaved {
		return resp, err
	}
	// A saved token may have expired long ago, and must not bar the way to a public model.
	_ = resp.Body.Close()
	c.token = ""
	return http.DefaultTransport.RoundTrip(req)
}

// denialAdvice says what to do about a 401 or 403.
func (c *client) denialAdvice() string {
	switch {
	case c.tokenSaved:
		return "check the name, and that the token saved by `hf auth login` is still valid and has been granted access to the model"
	case c.token != "":
		return "check the name, and that HF_TOKEN is valid and has been granted access to the model"
	}
	return "check the name; for a private or gated model, run `hf auth login` or set HF_TOKEN"
}
