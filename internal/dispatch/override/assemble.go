package override

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// A toolchain is the Go on PATH, once it has been needed.
type toolchain struct {
	mu                 sync.Mutex
	assembler, include string
}

func (t *toolchain) find(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.assembler != "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, "go", "env", "GOROOT", "GOTOOLDIR")
	cmd.Env = append(cmd.Environ(), "GOTOOLCHAIN=local") // or a go.mod nearby could start a download
	out, err := run(cmd, nil)
	if err != nil {
		return fmt.Errorf("assembly needs a Go toolchain on PATH: %w", err)
	}
	root, tools, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	t.assembler, t.include = filepath.Join(tools, "asm"), filepath.Join(root, "pkg", "include")
	return nil
}

// copyName is what the assembler knows a file as. It reads a copy, because it takes only UTF-8 that ends in a newline.
const copyName = "crown-override.s"

// assemble returns the machine code of a file's one function.
func (t *toolchain) assemble(ctx context.Context, path string, text []byte) ([]byte, error) {
	listing, err := t.list(ctx, filepath.Dir(path), text)
	var code []byte
	if err == nil {
		code, err = leaf(listing)
	}
	if err == nil {
		return code, nil
	}
	message := strings.ReplaceAll(err.Error(), "; asm: assembly of "+copyName+" failed", "")
	if !strings.HasPrefix(message, copyName) {
		message = copyName + ": " + message
	}
	return nil, Errorf("%s", strings.ReplaceAll(message, copyName, path))
}

// list returns the assembler's listing. A file may include headers from its own folder.
func (t *toolchain) list(ctx context.Context, folder string, text []byte) (string, error) {
	if err := t.find(ctx); err != nil {
		return "", err
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "crown-asm")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, copyName), text, 0o600); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, t.assembler, "-S", "-p", "override", "-I", t.include, "-I", folder, "-o", "out.o", copyName)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	out, err := run(cmd, nil)
	return string(out), err
}

// The lines of a listing, as writeSymDebugNamed in the toolchain's cmd/internal/obj prints them.
var (
	symbolLine      = regexp.MustCompile(`^(\S+) (S[A-Z]+) .*\bsize=(\d+)(?: args=(\w+) locals=(\w+))?`)
	instructionLine = regexp.MustCompile(`^\t0x[0-9a-f]+ (\d{5,}) \((.*)\)\t(\S+)`)
	bytesLine       = regexp.MustCompile(`^\t0x[0-9a-f]+((?: [0-9a-f]{2}){1,16})  `)
	relocationLine  = regexp.MustCompile(`^\trel (\d+)\+`)
)

// leaf returns the code in a listing, if that would run at any address and needs nothing of Go's runtime.
func leaf(listing string) ([]byte, error) {
	var code []byte
	var symbols, places []string
	var starts []int
	size, returns := 0, false
	for line := range strings.Lines(listing) {
		if m := symbolLine.FindStringSubmatch(line); m != nil {
			switch symbols = append(symbols, m[1]); {
			case m[2] != "STEXT":
				return nil, fmt.Errorf("%s is data, and a kernel has none: use immediates, or its argument block", m[1])
			case len(symbols) > 1:
				return nil, fmt.Errorf("a kernel is one function, and this has both %s and %s", symbols[0], m[1])
			case m[4] != "0x8" || m[5] != "0x0":
				return nil, errors.New("a kernel has no frame, calls nothing and takes one pointer: its TEXT line ends in NOSPLIT|NOFRAME, $0-8")
			}
			size, _ = strconv.Atoi(m[3])
		} else if m := instructionLine.FindStringSubmatch(line); m != nil {
			start, _ := strconv.Atoi(m[1])
			starts, places, returns = append(starts, start), append(places, m[2]), returns || m[3] == "RET"
			if m[3] == "CALL" {
				return nil, fmt.Errorf("%s: a kernel is a leaf, and calls nothing", m[2])
			}
		} else if m := bytesLine.FindStringSubmatch(line); m != nil {
			data, _ := hex.DecodeString(strings.ReplaceAll(m[1], " ", ""))
			code = append(code, data...)
		} else if m := relocationLine.FindStringSubmatch(line); m != nil {
			offset, _ := strconv.Atoi(m[1])
			place := copyName
			for i, start := range starts {
				if start <= offset {
					place = places[i]
				}
			}
			return nil, fmt.Errorf("%s: this needs a linker, and a kernel refers to no symbol: use immediates, or its argument block", place)
		}
	}
	switch {
	case len(symbols) == 0:
		return nil, errors.New("it has no function")
	case len(code) != size:
		return nil, fmt.Errorf("the assembler listed %d of its %d bytes; this version of Go is not supported", len(code), size)
	case !returns:
		return nil, errors.New("it has no RET")
	}
	return code, nil
}
