// Dist builds a release: an archive for each OS/ARCH that it is given, and SHA256SUMS. `make dist` runs it.
//
// The same commit and version of Go give the same bytes. The version is the one that Go derives from Git's tags.
package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/sys/atomicfile"
)

func main() {
	out := flag.String("o", "dist", "the folder to write to")
	source := flag.String("C", ".", "the repository's top folder, from which -o counts too")
	flag.Parse()
	if err := run(*source, *out, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(source, out string, platforms []string) error {
	if err := os.Chdir(source); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		system, arch, ok := strings.Cut(platform, "/")
		if !ok {
			return fmt.Errorf("%q is not a platform such as linux/amd64", platform)
		}
		version, files, err := contents(system, arch)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		name, archive, err := pack(fmt.Sprintf("crown_%s_%s_%s", version, system, arch), files, system == "windows")
		if err != nil {
			return err
		}
		if err := atomicfile.WriteBytes(filepath.Join(out, name), archive); err != nil {
			return err
		}
		fmt.Println(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return atomicfile.WriteBytes(filepath.Join(out, "SHA256SUMS"), sums)
}

// goFor sets aside the builder's own settings, which could ask for a newer CPU than a user has.
func goFor(system, arch string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(cmd.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0",
		"GOWORK=off", "GOFLAGS=-trimpath")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return string(out), err
}

// contents returns an archive's files by name.
func contents(system, arch string) (version string, files map[string][]byte, err error) {
	temp, err := os.MkdirTemp("", "crown-dist")
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	program := "crown"
	if system == "windows" {
		program += ".exe"
	}
	if _, err := goFor(system, arch, "build", "-ldflags=-s -w", "-o", filepath.Join(temp, program), "./cmd/crown"); err != nil {
		return "", nil, err
	}
	paths, err := licences(system, arch)
	if err != nil {
		return "", nil, err
	}
	paths[program] = filepath.Join(temp, program)
	pages, _ := filepath.Glob("docs/*.md") // only a bad pattern fails
	for _, page := range append(pages, "README.md", "LICENSE") {
		paths[filepath.ToSlash(page)] = page
	}
	files = map[string][]byte{}
	for name, path := range paths {
		if files[name], err = os.ReadFile(path); err != nil {
			return "", nil, err
		}
	}
	info, err := buildinfo.Read(bytes.NewReader(files[program]))
	if err != nil {
		return "", nil, err
	}
	return strings.Trim(info.Main.Version, "()"), files, nil
}

// licences finds those of Go and of the modules in the binary, which ask to be passed on with it.
func licences(system, arch string) (map[string]string, error) {
	const format = `{{if .Standard}}go {{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Dir}}{{end}}`
	modules, err := goFor(system, arch, "list", "-deps", "-f", format, "./cmd/crown")
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for line := range strings.Lines(modules) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, fmt.Errorf("the licence of %s: %w", module, err)
		}
		for _, entry := range entries {
			name := strings.ToUpper(entry.Name())
			if !entry.IsDir() && (strings.HasPrefix(name, "LICEN") || strings.HasPrefix(name, "NOTICE") || name == "COPYING") {
				paths["licenses/"+module+"/"+entry.Name()] = filepath.Join(dir, entry.Name())
			}
		}
	}
	return paths, nil
}
