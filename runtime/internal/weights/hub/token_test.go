package hub

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/settings"
)

// useEnvironment takes the options from these variables, in which FOLDER stands for a folder with the files.
func (m *mock) useEnvironment(t *testing.T, variables string, files map[string]string) {
	t.Helper()
	for _, s := range settings.All() {
		t.Setenv(s.Describe().Env, "")
	}
	dir := t.TempDir()
	plant(t, dir, files)
	for _, variable := range append([]string{"CROWN_HOME=FOLDER", "HF_HOME=FOLDER", "HF_ENDPOINT=" + m.hub.URL}, strings.Fields(variables)...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, strings.Replace(value, "FOLDER", dir, 1))
	}
	var err error
	if m.opts, err = DefaultOptions(); err != nil {
		t.Fatal(err)
	}
	m.opts.Log = &m.progress
}

func TestTheSavedTokenGoesToTheHubAlone(t *testing.T) {
	files := map[string]string{"token": "made-up-saved\r\n", "other": "made-up-other", "bad": "made-up and spaced"}
	for variables, want := range map[string]string{
		"":                                "Bearer made-up-saved",
		"HF_TOKEN=made-up-given":          "Bearer made-up-given",
		"HF_TOKEN_PATH=FOLDER/other":      "Bearer made-up-other",
		"HF_TOKEN_PATH=FOLDER/absent":     "",
		"HF_TOKEN_PATH=FOLDER/bad":        "",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN=1": "",
	} {
		m := newMock(t, map[string]string{q4: weights})
		m.useEnvironment(t, variables, files)
		wantFile(t, m.fetch(t, ""), weights)
		if !slices.Equal(slices.Compact(m.hubTokens), []string{want}) || m.storeTokens[0] != "" || strings.Contains(m.progress.String(), "made-up") {
			t.Errorf("%s: the hub got %q, the store %q and the log %q", variables, m.hubTokens, m.storeTokens, &m.progress)
		}
	}
}

func TestAnExpiredSavedTokenBarsNoPublicModel(t *testing.T) {
	m, public := newMock(t, map[string]string{q4: weights}), false
	m.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		denied := !public || r.Header.Get("Authorization") != ""
		if denied {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return denied
	})
	m.useEnvironment(t, "", map[string]string{"token": "made-up"})
	m.fails(t, "the token saved by `hf auth login`")
	m.mu.Lock()
	public = true
	m.mu.Unlock()
	wantFile(t, m.fetch(t, ""), weights)
}

func TestOfflineMakesNoRequest(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	for _, word := range []string{"1", "TRUE", "yes", "On"} {
		m.useEnvironment(t, "HF_HUB_OFFLINE="+word, nil)
		m.fails(t, "HF_HUB_OFFLINE")
	}
	if m.requests() > 0 {
		t.Errorf("got %d requests", m.requests())
	}
	m.useEnvironment(t, "HF_HUB_OFFLINE=0", nil)
	if got := filepath.Base(m.fetch(t, "")); got != q4 {
		t.Errorf("got %s", got)
	}
}
