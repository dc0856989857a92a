// Package sass shows tests the machine code that NVIDIA's assembler makes of a kernel's PTX. It needs no GPU.
package sass

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// Kernel is one kernel's machine code. As a [Loop] it is the whole of that.
type Kernel struct {
	Registers int // for each thread
	Spills    int // bytes of local memory for each thread
	Loop
}

// Loop is the code from a backward branch's target to the branch.
type Loop struct {
	Code  Code   // in the order of its addresses, with that of the loops inside
	Own   Code   // without theirs
	Loops []Loop // those directly inside
}

// Code is a run of instructions.
type Code []Instruction

// Instruction is one line of the disassembly, such as "@!P0 LDG.E.128 R4, desc[UR8][R2.64]".
type Instruction struct {
	Guard    string // "@!P0"; often empty
	Op       string // "LDG.E.128"
	Operands []string
}

func (in Instruction) String() string {
	return strings.TrimSpace(in.Guard + " " + in.Op + " " + strings.Join(in.Operands, ", "))
}

// Is reports whether the instruction has an opcode and at least the modifiers that follow it, so "LDG.128" takes in "LDG.E.128".
func (in Instruction) Is(op string) bool {
	have, want := strings.Split(in.Op, "."), strings.Split(op, ".")
	return have[0] == want[0] && !slices.ContainsFunc(want[1:], func(m string) bool { return !slices.Contains(have[1:], m) })
}

// Count counts the instructions of a kind; see [Instruction.Is].
func (c Code) Count(op string) (n int) {
	for _, in := range c {
		if in.Is(op) {
			n++
		}
	}
	return n
}

// Ops counts the instructions of each opcode and modifiers.
func (c Code) Ops() map[string]int {
	counts := map[string]int{}
	for _, in := range c {
		counts[in.Op]++
	}
	return counts
}

// With returns the loops inside l, at any depth, whose own code has an instruction of a kind. The outer ones come first.
func (l Loop) With(op string) (all []Loop) {
	for _, inner := range l.Loops {
		if inner.Own.Count(op) > 0 {
			all = append(all, inner)
		}
		all = append(all, inner.With(op)...)
	}
	return all
}

var usage = regexp.MustCompile(`(?s)(\d+) bytes stack frame.*Used (\d+) registers`)

// Assemble compiles PTX that has one kernel, for a compute capability such as 80.
func Assemble(t testing.TB, ptx []byte, sm int) Kernel {
	t.Helper()
	run := func(input []byte, tool string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
		cmd.Stdin = bytes.NewReader(input)
		text, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s for sm_%d: %v: %s", tool, sm, err, text)
		}
		return string(text)
	}
	cubin := filepath.Join(t.TempDir(), "kernel.cubin")
	log := run(ptx, "ptxas", "-v", fmt.Sprint("-arch=sm_", sm), "-o", cubin, "-")
	used, k := usage.FindStringSubmatch(log), Kernel{Loop: parse(run(nil, "nvdisasm", "--print-code", cubin))}
	if used == nil || len(k.Code) == 0 {
		t.Fatalf("found no kernel for sm_%d: %s", sm, log)
	}
	k.Spills, _ = strconv.Atoi(used[1])
	k.Registers, _ = strconv.Atoi(used[2])
	return k
}

var (
	line   = regexp.MustCompile(`(?m)^(\.L_x_\d+):|^\s+/\*[0-9a-f]+\*/\s+(@\S+)?\s*([\w.]+)\s*(.*?)\s*;`)
	target = regexp.MustCompile(`\.L_x_\d+`)
)

func parse(listing string) Loop {
	var code Code
	labels, ends := map[string]int{}, map[int]int{} // a loop's end goes by its start
	for _, m := range line.FindAllStringSubmatch(listing, -1) {
		if m[1] != "" {
			labels[m[1]] = len(code)
			continue
		}
		in := Instruction{Guard: m[2], Op: m[3], Operands: strings.Split(m[4], ", ")}
		start, behind := labels[target.FindString(m[4])]
		if in.Is("BRA") && behind && start < len(code) { // every kernel ends in a branch to itself
			ends[start] = len(code) + 1
		}
		code = append(code, in)
	}
	return nest(code, ends, 0, len(code))
}

// nest makes a loop of code[from:to].
func nest(code Code, ends map[int]int, from, to int) Loop {
	l := Loop{Code: code[from:to]}
	for at := from; at < to; {
		if end := ends[at]; end > 0 && end <= to && end-at < to-from {
			l.Loops = append(l.Loops, nest(code, ends, at, end))
			at = end
		} else {
			l.Own = append(l.Own, code[at])
			at++
		}
	}
	return l
}
