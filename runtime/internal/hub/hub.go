// Package hub downloads models from the Hugging Face hub.
//
// A repository's files are kept as Dir/owner/name/commit/file. A file gets its name only once it is whole and checked.
// Each commit's listing is kept beside it, so the same choice of files can be made again without the network.
package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/crown/crown/internal/atomicfile"
	"github.com/crown/crown/internal/settings"
)

// Options says where models come from and where they go.
type Options struct {
	Endpoint string    // the hub's address, such as https://huggingface.co
	Token    string    // sent to Endpoint and nowhere else
	Dir      string    // where downloads are kept
	HubCache string    // the cache of Hugging Face's own tools, which is only read; empty for none
	Progress io.Writer // gets progress: bars on a terminal, and otherwise lines; nil for none
}

// DefaultOptions returns the options that the settings give, with no progress bars.
func DefaultOptions() (Options, error) {
	home, homeErr := settings.Home.Value()
	endpoint, endpointErr := settings.HFEndpoint.Value()
	token, tokenErr := settings.HFToken.Value()
	cache, _ := settings.HFHubCache.Value() // a user with no home folder has no such cache
	opts := Options{Endpoint: endpoint, Token: token, Dir: filepath.Join(home, "hub"), HubCache: cache}
	return opts, errors.Join(homeErr, endpointErr, tokenErr)
}

var (
	repoName   = regexp.MustCompile(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`)
	commitName = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// IsRepo reports whether name has the form owner/name.
func IsRepo(name string) bool { return repoName.MatchString(name) }

// Fetch returns the path of a repository's model, downloading what is missing. A model that is already complete,
// in Dir or in HubCache, is returned without any request.
//
// The path is the GGUF file whose name has quant in it, in any letter case; an empty quant means Q4_K_M, then Q8_0,
// and for BERT floats before those. Of a split model it is the first shard, with the others beside it. Failing that, it
// is a folder with the safetensors weights, configuration and tokenizer, or for an empty quant the only GGUF file.
func Fetch(ctx context.Context, repo, quant string, opts Options) (path string, err error) {
	if !IsRepo(repo) {
		return "", fmt.Errorf("%q is not a name on the hub: write owner/repo or owner/repo:quant", repo)
	}
	if opts.Dir == "" {
		return "", errors.New("there is no folder to download into: set CROWN_HOME")
	}
	root := filepath.Join(opts.Dir, filepath.FromSlash(repo))
	if path, ok := findDownloaded(root, quant); ok {
		return path, nil
	}
	if path, ok := findInHubCache(opts.HubCache, repo, quant); ok {
		return path, nil
	}
	if path, err = pull(ctx, root, repo, quant, opts); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return "", fmt.Errorf("%s: %w", repo, err)
	}
	return path, nil
}

func pull(ctx context.Context, root, repo, quant string, opts Options) (string, error) {
	c, err := newClient(repo, opts)
	if err != nil {
		return "", err
	}
	commit, l, err := c.list(ctx)
	if err != nil {
		return "", err
	}
	m, err := l.choose(quant)
	if err != nil {
		return "", err
	}
	unlock, err := lock(ctx, root, opts.Progress)
	if err != nil {
		return "", err
	}
	defer unlock()

	listed, err := json.Marshal(l)
	if err != nil {
		return "", err
	}
	if err := atomicfile.WriteBytes(filepath.Join(root, commit+listingSuffix), listed); err != nil {
		return "", err
	}
	dir := filepath.Join(root, commit)
	err = m.each(dir, func(name string) error {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if isFile(path) {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if linkFromHubCache(opts.HubCache, repo, commit, name, path) {
			return nil
		}
		if err := c.download(ctx, commit, name, root, path); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	return m.path(dir), err
}

// safeName reports whether a file name from the hub stays inside its folder on every system, and is safe to print.
func safeName(name string) bool {
	odd := func(r rune) bool { return unicode.IsControl(r) || r == '\\' || r == ':' }
	return filepath.IsLocal(name) && !strings.ContainsFunc(name, odd) && !strings.Contains("/"+name+"/", "/../")
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
