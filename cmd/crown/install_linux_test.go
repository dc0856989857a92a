package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
)

// runIn runs a program in a folder with more variables, and returns all that it prints.
func runIn(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, program), args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// Both binaries come from the checkout's last commit, so a file that was never committed is missed here as a user would.
func TestAnInstalledBinaryDoesTheREADMEsJob(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it builds Crown twice; `make test-full` runs it")
	}
	const module, version = "github.com/crown/crown", "v0.999.0"
	isolate(t)
	hubOf(t, runtime.DefaultModel, testenv.Model(t, runtime.DefaultModel))

	// A new repository needs none of the checkout's history, which a shallow clone lacks.
	source, tarball := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	runIn(t, testenv.Root(), nil, "git", "archive", "-o", tarball, "HEAD")
	config := writeFile(t, "[user]\nname = Test\nemail = test@example.com\n[url \"file://"+source+"\"]\ninsteadOf = https://"+module+"\n")
	git := []string{"GIT_CONFIG_GLOBAL=" + config, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	runIn(t, source, git, "sh", "-c", `tar -xf "$0" && git init -q && git add -f . && git commit -qm release && git tag "$1"`, tarball, version)

	for name, install := range map[string]func(t *testing.T, dir string) string{
		"archive": func(t *testing.T, dir string) string {
			runIn(t, source, git, "make", "dist", "DIST="+dir, "PLATFORMS=linux/"+goruntime.GOARCH)
			folder := "crown_" + version + "_linux_" + goruntime.GOARCH
			wantText(t, runIn(t, dir, nil, "sha256sum", "-c", "SHA256SUMS"), folder+".tar.gz: OK")
			wantText(t, runIn(t, dir, nil, "tar", "-xvzf", folder+".tar.gz"), folder+"/LICENSE", "licenses/github.com/urfave/cli/v3/LICENSE")
			return filepath.Join(dir, folder, "crown")
		},
		"go install": func(t *testing.T, dir string) string {
			// The other modules come from this machine's cache. With -trimpath, their compiled code does too.
			cache := filepath.Join(strings.TrimSpace(runIn(t, dir, nil, "go", "env", "GOMODCACHE")), "cache", "download")
			runIn(t, dir, append([]string{"GOBIN=" + dir, "GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + cache, "GONOPROXY=" + module,
				"GOSUMDB=off", "CGO_ENABLED=0", "GOFLAGS=-modcacherw -trimpath"}, git...), "go", "install", module+"/cmd/crown@latest")
			return filepath.Join(dir, "crown")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, home := install(t, t.TempDir()), t.TempDir()
			call := func(args ...string) string {
				return runIn(t, t.TempDir(), []string{"CROWN_HOME=" + home, "CROWN_THREADS=1"}, program, args...)
			}
			wantText(t, call("version"), "crown "+version+",")
			out := call("run", "--tune", "auto", "-p", "Why is the sky blue?", "--temp", "0", "-n", "32")
			if !regexp.MustCompile(`(?s)tunables crowned\n.*sky.*blue`).MatchString(out) || strings.ContainsAny(out, "\r\x1b") {
				t.Errorf("got %q, want plain lines and an answer", out)
			}
			wantText(t, call("cache", "list"), "hub/"+runtime.DefaultModel, "converted model", "prepared weights", "tuning results")
			call("cache", "remove", "--all")
			if left, err := os.ReadDir(home); err != nil || len(left) != 2 {
				t.Errorf("got %v, %v; want just the sidecar and its lock", left, err)
			}
		})
	}
}
