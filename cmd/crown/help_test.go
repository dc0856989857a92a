package main

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	all := visibleCommands(t)
	for path := range all {
		_, shown, _ := strings.Cut(crown(t, append(strings.Fields(path)[1:], "--help")...).stdout, "Examples:")
		if !strings.Contains(shown, path) {
			t.Errorf("`%s --help` has no example: add one to help.go", path)
		}
	}
	for path := range examples {
		if all[strings.TrimSpace("crown "+path)] == nil {
			t.Errorf("there are examples for %q, which is no command", path)
		}
	}
}

func TestTheExamplesParse(t *testing.T) {
	call, words := regexp.MustCompile(`crown [^>)]*`), regexp.MustCompile(`"[^"]*"|\S+`)
	var disarm func(c *cli.Command)
	disarm = func(c *cli.Command) {
		if c.Action != nil {
			c.Action = func(context.Context, *cli.Command) error { return nil }
		}
		for _, sub := range c.Commands {
			disarm(sub)
		}
	}
	for _, lines := range examples {
		for _, line := range lines {
			root := rootCommand()
			root.Writer, root.ErrWriter = io.Discard, io.Discard
			disarm(root)
			strict(root)
			if err := root.Run(t.Context(), words.FindAllString(call.FindString(line), -1)); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

func TestALostUserIsShownTheWay(t *testing.T) {
	wantText(t, callWith(t.Context(), nil).stderr, "  serve ", "Why is the sky blue?", "a command is missing")
	wantText(t, callWith(t.Context(), nil, "cache").stderr, "  remove ", "crown cache list")
	wantFailure(t, 2, `"server" (did you mean "serve"?)`, "server")
	wantFailure(t, 2, `(did you mean "dump"?)`, "kernels", "dunp")
	wantFailure(t, 2, `no command "fly"; see`, "fly")
	wantFailure(t, 2, `no command ""; see`, "")
	wantFailure(t, 2, `no command "csh"`, "completion", "csh")
}

func TestVersion(t *testing.T) {
	for _, spelling := range []string{"version", "--version"} {
		wantText(t, crown(t, spelling).stdout, "crown ", goruntime.Version(), goruntime.GOOS+"/"+goruntime.GOARCH+"\n")
	}
}

func TestBashCompletes(t *testing.T) {
	const library = "/usr/share/bash-completion/bash_completion"
	if _, err := os.Stat(library); err != nil {
		testenv.Missing(t, "bash-completion: %v", err)
	}
	home, bin := isolate(t), t.TempDir()
	kept := plant(t, home, "images/ab.image")
	self, err := os.Executable()
	must(t, err)
	must(t, os.Symlink(self, filepath.Join(bin, "crown")))
	const script = `source ` + library + `; source <(crown completion bash)
		for COMP_LINE; do
			COMP_WORDS=($COMP_LINE) COMP_POINT=${#COMP_LINE}; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			__crown_bash_autocomplete; echo "${COMPREPLY[*]}"
		done`
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "bash"), "-c", script, "bash",
		"crown se", "crown kernels d", "crown run -m a --top", "crown cache remove --all x", "crown cache remove -- images x")
	cmd.Env = append(cmd.Environ(), asCrown+"=1", "PATH="+bin+":"+os.Getenv("PATH"))
	out, err := cmd.Output()
	if want := "serve\ndump\n--top-k --top-p\n\n\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
	readFile(t, kept) // pressing Tab runs nothing
}

func TestHelpSpellsFlagsAsTheyAreTyped(t *testing.T) {
	wantText(t, crown(t, "run", "--help").stdout, " -ngl, --n-gpu-layers N|auto|all ", " -dev, --device auto|cpu|vulkan|cuda|metal|cuda0,cuda1 ",
		" -f, --file PATH ", " --cache-size SIZE ", "[$CROWN_CACHE_SIZE] (default: 16G)", "(default: 0.8)")
	wantText(t, crown(t, "serve", "--help").stdout, " --log-format text|json ")
	wantText(t, crown(t, "kernels", "dump", "--help").stdout, "(required)")
	for path, c := range visibleCommands(t) {
		for _, f := range c.Flags {
			if strings.Contains(f.String(), " \t") {
				t.Errorf("%s: %q has no name for its operand", path, f)
			}
		}
	}
}

// visibleCommands includes those that the library adds when it runs, apart from help.
func visibleCommands(t *testing.T) map[string]*cli.Command {
	root, all := rootCommand(), map[string]*cli.Command{}
	root.Writer = io.Discard
	must(t, root.Run(t.Context(), []string{"crown", "version"}))
	var visit func(c *cli.Command, path string)
	visit = func(c *cli.Command, path string) {
		all[path] = c
		for _, sub := range c.VisibleCommands() {
			visit(sub, path+" "+sub.Name)
		}
	}
	visit(root, "crown")
	return all
}
