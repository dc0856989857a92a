package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const mainBranch = "main"

// A target is what a name on the hub points at.
type target struct {
	repo     string // owner/name
	revision string // a branch, a tag or a commit
	path     string // a file or folder in the repository; empty for the whole
}

var (
	repoName   = regexp.MustCompile(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`)
	commitName = regexp.MustCompile(`^[0-9a-f]{40}$`)
	hubAddress = regexp.MustCompile(`(?i)^((https?|hf)://|(hf\.co|huggingface\.co)/)`)
	// In an address, only these revisions have slashes that are not escaped.
	revisionThenPath = regexp.MustCompile(`^(refs/(?:pr/\d+|convert/[\w.-]+)|[^/]*)(?:/(.*))?$`)
)

// IsAddress reports whether name is an address, which no file's path is mistaken for.
func IsAddress(name string) bool { return hubAddress.MatchString(name) }

// IsRepo reports whether name has the form owner/name or owner/name@revision.
func IsRepo(name string) bool {
	repo, _, _ := strings.Cut(name, "@")
	return repoName.MatchString(repo)
}

// Repo returns the owner/name of a name that [Fetch] takes, or "" for any other.
func Repo(name string, opts Options) string {
	t, _ := parseName(name, opts.Endpoint)
	return t.repo
}

// parseName takes owner/name[@revision], and the addresses of models that huggingface_hub's parse_hf_uri takes.
// Its errors do not repeat an address, which may hold a password.
func parseName(name, endpoint string) (t target, err error) {
	switch uri, isURI := strings.CutPrefix(name, "hf://"); {
	case isURI:
		t, err = parseURI(uri)
	case IsAddress(name):
		t, err = parseURL(name, endpoint)
	case IsRepo(name) && !strings.HasSuffix(name, "@"):
		t.repo, t.revision, _ = strings.Cut(name, "@")
	default:
		err = fmt.Errorf("%q is not a name on the hub: write owner/repo[@revision][:quant]", name)
	}
	t.revision = cmp.Or(t.revision, mainBranch)
	switch {
	case err != nil:
		return target{}, err
	case !repoName.MatchString(t.repo):
		return target{}, errNoModel
	case !safeName(t.revision) || strings.HasPrefix(t.revision, "."):
		return target{}, fmt.Errorf("%q is not a revision: name a branch, a tag or a commit", t.revision)
	}
	return t, nil
}

var errNoModel = errors.New("the address is not that of a model or of one of its files: write it like hf.co/owner/repo")

// splitRepo splits [models/]owner/name[/rest].
func splitRepo(location string) (repo, rest string, err error) {
	parts := strings.SplitN(strings.TrimPrefix(strings.Trim(location, "/"), "models/"), "/", 3)
	if len(parts) < 2 || slices.Contains([]string{"datasets", "spaces", "kernels", "buckets", "collections", "papers", "docs"}, parts[0]) {
		return "", "", errNoModel
	}
	return parts[0] + "/" + parts[1], strings.Join(parts[2:], ""), nil
}

// splitRevision splits revision[/path], and unescapes the revision.
func splitRevision(text string) (revision, path string, err error) {
	match := revisionThenPath.FindStringSubmatch(text)
	if match == nil {
		return "", "", errNoModel
	}
	if revision, err = url.PathUnescape(match[1]); err != nil {
		return "", "", errNoModel
	}
	return revision, match[2], nil
}

// parseURI takes what follows hf://, which is owner/name[@revision][/path].
func parseURI(uri string) (t target, err error) {
	if t.repo, t.path, err = splitRepo(uri); err != nil {
		return t, err
	}
	if repo, revision, found := strings.Cut(t.repo, "@"); found {
		t.repo = repo
		t.revision, t.path, err = splitRevision(revision + "/" + t.path)
	}
	return t, err
}

// parseURL takes the address of a model's page, or of a file's or folder's: host/owner/name[/route/revision[/path]].
func parseURL(address, endpoint string) (t target, err error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return t, errNoModel
	}
	location, host := u.EscapedPath(), strings.ToLower(u.Hostname())
	if mirror, err := url.Parse(endpoint); err == nil && strings.EqualFold(mirror.Hostname(), host) {
		location = strings.TrimPrefix(location, strings.TrimRight(mirror.EscapedPath(), "/")+"/")
	} else if host != "hf.co" && host != "huggingface.co" {
		return t, fmt.Errorf("%q is not the hub: set HF_ENDPOINT if it is a mirror, or else download the file and give -m its path", host)
	}
	repo, rest, err := splitRepo(location)
	if err != nil {
		return t, err
	}
	if rest == "" {
		t.repo, t.revision, _ = strings.Cut(repo, "@")
		return t, nil
	}
	route, rest, _ := strings.Cut(rest, "/")
	if !slices.Contains([]string{"tree", "blob", "resolve", "raw", "blame"}, route) {
		return t, errNoModel
	}
	t.repo = repo
	if t.revision, t.path, err = splitRevision(rest); err == nil {
		t.path, err = url.PathUnescape(t.path)
	}
	return t, err
}
