package settings

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestDeclarations(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range All() {
		info := s.Describe()
		for _, name := range []string{info.Flag, info.Short, info.Env} {
			if name != "" && seen[name] {
				t.Errorf("%s is declared twice", name)
			}
			seen[name] = true
		}
		if env := "CROWN_" + strings.ToUpper(strings.ReplaceAll(info.Flag, "-", "_")); info.Flag != "" && info.Env != env {
			t.Errorf("--%s has the variable %s, want %s", info.Flag, info.Env, env)
		}
		t.Setenv(info.Env, "")
		if _, fromEnv, err := s.Show(); err != nil || fromEnv || info.Help == "" {
			t.Errorf("%s: default gives %v, fromEnv %v, help %q", info.Env, err, fromEnv, info.Help)
		}
	}
}

func TestValues(t *testing.T) {
	t.Setenv(TuneFile.Env, "")
	t.Setenv(HFHubCache.Env, "")
	for _, c := range []struct {
		set   string
		value string
		read  Any
		want  string
	}{
		{Tune.Env, "", Tune, "use"},
		{Tune.Env, "OFF", Tune, "off"},
		{Tune.Env, "yes", Tune, `CROWN_TUNE is "yes", but must be one of auto, use, off, require`},
		{Threads.Env, "-1", Threads, "0"},
		{Threads.Env, "1e9", Threads, `CROWN_THREADS is "1e9", but must be a whole number from 0 to 4096`},
		{Batch.Env, "0", Batch, `CROWN_BATCH_SIZE is "0", but must be a whole number from 1 to 2147483647`},
		{Home.Env, "h", TuneFile, filepath.Join("h", "crown.tune.json")},
		{HFHome.Env, "h", HFHubCache, filepath.Join("h", "hub")},
		{HFToken.Env, "made-up", HFToken, "(hidden)"},
	} {
		t.Setenv(c.set, c.value)
		got, _, err := c.read.Show()
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s=%s: got %s, want %s", c.set, c.value, got, c.want)
		}
	}
}

func TestEverySizeIsReadAlike(t *testing.T) {
	for _, s := range []*Setting[int]{CacheSize, Memory, ImageCache, MoEStreamCache} {
		for text, want := range map[string]int{"512": 512, "512M": 512, " 4g": 4096, "1.5 GiB": 1536, "1TB": 1 << 20, "2048K": 2, "1K": 1} {
			t.Setenv(s.Env, text)
			if got, err := s.Value(); got != want || err != nil {
				t.Errorf("%s=%s: got %d MiB and %v, want %d", s.Env, text, got, err, want)
			}
		}
		for _, text := range []string{"lots", "-1G", "2X", "512B", "1e3", "1024T", "2147483648"} {
			t.Setenv(s.Env, text)
			if got, err := s.Value(); !strings.Contains(fmt.Sprint(err), "must be a size") {
				t.Errorf("%s=%s: got %d MiB and %v", s.Env, text, got, err)
			}
		}
	}
}

// environmentReads returns the uses, under any import name, of the functions that read a variable.
func environmentReads(t *testing.T, source string) (reads []string) {
	names := []string{"Getenv", "LookupEnv", "ExpandEnv"}
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(source, name) }) {
		return nil // spares parsing the generated kernels
	}
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		if id, ok := node.(*ast.Ident); ok && slices.Contains(names, id.Name) {
			reads = append(reads, id.Name)
		}
	}
	return reads
}

func TestNothingElseReadsTheEnvironment(t *testing.T) {
	root := os.DirFS(testenv.Root())
	foundOwn := false
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && (entry.Name()[0] == '.' || name == "internal/testing/testenv") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(root, name)
		for _, read := range environmentReads(t, string(source)) {
			if strings.HasPrefix(name, "internal/settings/") {
				foundOwn = true
			} else {
				t.Errorf("%s uses %s: declare a setting in internal/settings instead", name, read)
			}
		}
		return err
	})
	if err != nil || !foundOwn {
		t.Errorf("the search gave %v; found this package's own reads: %v", err, foundOwn)
	}
}

func ExampleSetting_Parse() {
	fmt.Println(MicroBatch.Parse("64"))
	_, err := Device.Parse("tpu")
	fmt.Println(err)
	// Output:
	// 64 <nil>
	// --device is "tpu", but must be one of auto, cpu, vulkan, cuda, metal, or GPUs by index, such as cuda1 or cuda0,cuda1
}
