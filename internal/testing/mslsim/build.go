package mslsim

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crown/crown/internal/sys/dylib"
)

const (
	compiler = "clang++-16"
	linker   = "ld"

	// unusedFor is how long the cache keeps a library that nothing loads.
	unusedFor = 3 * 24 * time.Hour
)

// The two Go files decide what a library holds, so they are part of its name in the cache.
//
//go:embed testdata/metal_stdlib testdata/*.h testdata/*.cpp build.go instrument.go
var files embed.FS

func embedded(name string) string {
	text, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

var (
	target = []string{"-mf16c", "-mfma", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno"}

	// Metal is C++14. Its conversions from floats saturate, and each operation on halves is rounded.
	frontEnd = slices.Concat(target, strings.Fields(`-x c++ -std=c++14 -nostdinc -fno-exceptions -fno-rtti -fno-unwind-tables
		-fno-asynchronous-unwind-tables -flax-vector-conversions=none -fno-strict-float-cast-overflow
		-Xclang -ffloat16-excess-precision=none -Xclang -disable-llvm-passes
		-fsanitize=integer-divide-by-zero,signed-integer-overflow -fsanitize-trap=all
		-Werror -Wuninitialized -Werror=c++17-extensions -Wno-duplicate-decl-specifier -Wno-unused-value -Wno-parentheses
		-Wno-tautological-compare -Wno-constant-conversion -Wno-literal-conversion -Wno-constant-logical-operand
		-Wframe-larger-than=900000
		-ferror-limit=3 -fno-caret-diagnostics -fshow-overloads=best -gline-tables-only -gno-column-info -O0 -S -emit-llvm -o - -`))

	backEnd = slices.Concat(target, strings.Fields("-x ir -O0 -Werror=frame-larger-than -Xclang -disable-llvm-passes -c -"))
)

// cache is found before any test can point the home folder at one that it then removes.
var cache = func() string {
	root, err := os.UserCacheDir()
	if err != nil {
		return filepath.Join(os.TempDir(), fmt.Sprint("crown-mslsim-", os.Getuid()))
	}
	return filepath.Join(root, "crown-mslsim")
}()

// execute runs a tool, and returns its output, or its complaints on one line.
func execute(input, tool string, args ...string) (string, error) {
	var out, complaints strings.Builder
	cmd := exec.Command(tool, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &complaints
	if err := cmd.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(complaints.String()), "\n")
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return strings.Contains(line, " note: ") && !strings.HasPrefix(line, "source:")
		})
		return "", fmt.Errorf("%s: %.2000s (%w)", tool, strings.Join(lines, "; "), err)
	}
	return out.String(), nil
}

// cached loads the library that is known by key, after building it if need be. Other processes share the cache.
func cached(key string, build func(path string) error) (path string, library uintptr, err error) {
	path = filepath.Join(cache, fmt.Sprintf("%x.so", sha256.Sum256([]byte(key))))
	if now := time.Now(); os.Chtimes(path, now, now) == nil {
		if library, err = dylib.Open(path); err == nil {
			return path, library, nil
		}
	}
	scratch, err := os.MkdirTemp(cache, "build")
	if err != nil {
		return "", 0, err
	}
	built := filepath.Join(scratch, "library")
	if err = build(built); err == nil {
		err = os.Rename(built, path)
	}
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		return "", 0, err
	}
	library, err = dylib.Open(path)
	return path, library, err
}

func pruneCache() {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unusedFor {
			_ = os.RemoveAll(filepath.Join(cache, entry.Name())) // another process may be at it too
		}
	}
}

// A host is the runtime, which all kernels share.
type host struct {
	path            string
	newMachine, run uintptr
}

var loadHost = sync.OnceValues(func() (h host, err error) {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return h, err
	}
	pruneCache()
	path, err := exec.LookPath(compiler)
	if err != nil {
		return h, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return h, err
	}
	source := embedded("testdata/machine.h") + embedded("testdata/memory.cpp") + embedded("testdata/library.cpp") +
		embedded("testdata/fibers.cpp")
	key := fmt.Sprint(info.Size(), info.ModTime().Unix(), source, embedded("build.go"), embedded("instrument.go"))
	var library uintptr
	h.path, library, err = cached(key, func(path string) error {
		flags := strings.Fields("-x c++ -std=c++17 -O2 -Wall -Werror -fno-exceptions -fvisibility=hidden -shared -nostdlib++ - -o")
		_, err := execute(source, compiler, slices.Concat(target, flags, []string{path})...)
		return err
	})
	if err != nil {
		return h, err
	}
	if h.newMachine, err = dylib.Symbol(library, "__sim_new"); err != nil {
		return h, err
	}
	h.run, err = dylib.Symbol(library, "__sim_run")
	return h, err
})

// load compiles the program and loads it for good.
func (p *program) load() (uintptr, error) {
	h, err := loadHost()
	if err != nil {
		return 0, err
	}
	source := p.translate()
	_, library, err := cached(h.path+source, func(path string) error {
		module, err := execute(source, compiler, frontEnd...)
		if err != nil {
			return err
		}
		if module, err = instrument(module); err != nil {
			return err
		}
		if _, err = execute(module, compiler, slices.Concat(backEnd, []string{"-o", path + ".o"})...); err != nil {
			return err
		}
		_, err = execute("", linker, "-shared", "-s", "-z", "noexecstack", "-o", path, path+".o", h.path)
		return err
	})
	return library, err
}
