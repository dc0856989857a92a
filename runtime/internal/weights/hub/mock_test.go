package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/runtime/gguf"
)

const (
	repo  = "owner/model"
	head  = "0123456789abcdef0123456789abcdef01234567"
	older = "fedcba9876543210fedcba9876543210fedcba98"
	q4    = "m-Q4_K_M.gguf"

	sizes = `"vocab_size": 32, "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2,
		"max_position_embeddings": 64}`
	llamaConfig = `{"model_type": "llama", ` + sizes
	bertConfig  = `{"model_type": "bert", ` + sizes

	modules = `[{"type": "sentence_transformers.models.Transformer", "path": ""}, {"type": "sentence_transformers.models.Pooling", "path": "pool"},
		{"type": "sentence_transformers.models.Normalize", "path": "2_Normalize"}]`
)

var weights = strings.Repeat("0123456789", 10_000)

func TestMain(m *testing.M) {
	firstWait = time.Millisecond
	os.Exit(m.Run())
}

// ggufFile returns a whole GGUF file that holds the weights.
func ggufFile(t testing.TB, arch string) string {
	var file bytes.Buffer
	tensor := gguf.Tensor{Name: "w", Type: gguf.F32, Dims: []int{len(weights) / 4}, Data: []byte(weights)}
	if err := gguf.Write(&file, gguf.Metadata{"general.architecture": arch}, []gguf.Tensor{tensor}, nil); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// safetensorsFile returns a whole safetensors file that holds the weights.
func safetensorsFile() string {
	header := fmt.Sprintf(`{"w": {"dtype": "U8", "shape": [%d], "data_offsets": [0, %[1]d]}}`, len(weights))
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + weights
}

func embedderFiles() map[string]string {
	return map[string]string{
		configName: bertConfig, weightsName: safetensorsFile(), "tokenizer.json": "{}", "tokenizer_config.json": "{}",
		modulesName:        modules,
		"pool/config.json": `{"pooling_mode": "cls"}`, "sentence_bert_config.json": `{"max_seq_length": 8}`, "config_sentence_transformers.json": "{}",
	}
}

func textFiles() map[string]string {
	return map[string]string{
		configName: llamaConfig, weightsName: safetensorsFile(), "tokenizer.json": "{}", "tokenizer_config.json": "{}",
		"generation_config.json": `{"top_k": 3}`, "chat_template.jinja": "{{ x }}",
	}
}

func without(files map[string]string, names ...string) map[string]string {
	files = maps.Clone(files)
	for _, name := range names {
		delete(files, name)
	}
	return files
}

// A mock is a hub that redirects large files to a second server, as the real one does.
type mock struct {
	commits    map[string]map[string]string // the files of each
	refs       map[string]string
	arch       string // of its GGUF files
	hub, store *httptest.Server
	opts       Options
	progress   bytes.Buffer
	serve      func(w http.ResponseWriter, r *http.Request, content string) // how the store answers
	intercept  func(w http.ResponseWriter, r *http.Request) bool            // may answer in the hub's place

	mu                     sync.Mutex
	hubTokens, storeTokens []string
	ranges                 []string
}

func serveWhole(w http.ResponseWriter, r *http.Request, content string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func newMock(t *testing.T, files map[string]string) *mock {
	m := &mock{commits: map[string]map[string]string{head: files}, refs: map[string]string{"main": head}, arch: "llama", serve: serveWhole}
	m.store = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.storeTokens = append(m.storeTokens, r.Header.Get("Authorization"))
		m.ranges = append(m.ranges, r.Header.Get("Range"))
		serve := m.serve
		m.mu.Unlock()
		w.Header().Set("ETag", `"`+strings.Repeat("f", 64)+`"`) // the store's tag is not the file's SHA-256
		commit, name, _ := strings.Cut(r.URL.Path[1:], "/")
		serve(w, r, m.commits[commit][name])
	}))
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+repo, m.list)
	routes.HandleFunc("/api/models/"+repo+"/revision/{revision}", m.list)
	routes.HandleFunc("/"+repo+"/resolve/{commit}/{name...}", m.resolve)
	m.hub = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hubTokens = append(m.hubTokens, r.Header.Get("Authorization"))
		if m.intercept == nil || !m.intercept(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(m.store.Close)
	t.Cleanup(m.hub.Close)
	m.opts = Options{Endpoint: m.hub.URL, Dir: t.TempDir(), HubCache: t.TempDir()}
	return m
}

func (m *mock) setServe(serve func(http.ResponseWriter, *http.Request, string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serve = serve
}

func (m *mock) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = intercept
}

func (m *mock) requests() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.hubTokens)
}

func (m *mock) list(w http.ResponseWriter, r *http.Request) {
	commit := r.PathValue("revision")
	if commit == "" {
		commit = "main"
	}
	if named, ok := m.refs[commit]; ok {
		commit = named
	}
	if m.commits[commit] == nil {
		http.NotFound(w, r)
		return
	}
	var siblings []map[string]string
	for name := range m.commits[commit] {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings, "gguf": map[string]any{"architecture": m.arch}})
}

func (m *mock) resolve(w http.ResponseWriter, r *http.Request) {
	commit, name := r.PathValue("commit"), r.PathValue("name")
	switch content, exists := m.commits[commit][name]; {
	case !exists:
		http.NotFound(w, r)
	case len(content) > 1000:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(content)))
		http.Redirect(w, r, m.store.URL+"/"+commit+"/"+name, http.StatusFound)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
		serveWhole(w, r, content)
	}
}

func (m *mock) fetch(t *testing.T, quant string) string {
	t.Helper()
	return m.fetchName(t, repo, quant)
}

func (m *mock) fetchName(t *testing.T, name, quant string) string {
	t.Helper()
	path, err := Fetch(t.Context(), name, quant, m.opts)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (m *mock) fails(t *testing.T, want string) {
	t.Helper()
	_, err := Fetch(t.Context(), repo, "", m.opts)
	wantError(t, err, want)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, want)
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %d bytes (%v), want other contents, of %d", path, len(got), err, len(want))
	}
}

func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	for name, content := range want {
		wantFile(t, filepath.Join(dir, name), content)
	}
}

func plant(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
}

// plantDownload leaves files of a commit as the first release did, with a listing that has only their names.
func (m *mock) plantDownload(t *testing.T, commit string, files map[string]string) {
	t.Helper()
	listed, _ := json.Marshal(map[string]any{"Files": slices.Sorted(maps.Keys(m.commits[commit])), "Architecture": ""})
	plant(t, filepath.Join(m.opts.Dir, repo), map[string]string{commit + ".json": string(listed)})
	plant(t, filepath.Join(m.opts.Dir, repo, commit), files)
}
