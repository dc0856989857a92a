package mslsim

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

const hooks = `
declare ptr @__sim_load(ptr, i32, i32)
declare void @__sim_store(ptr, i32, i32, ptr)
declare void @__sim_at(i32, i32)
declare void @__sim_loop(i32, i32)
declare void @__sim_trap(i8, i32)
`

// An instrumenter rewrites the text of clang's unoptimised IR, in which each access of the source is one instruction.
// The sanitizers' hooks would not do: they pass over other address spaces, and cannot change an address.
type instrumenter struct {
	strings.Builder
	labels map[string]int // the position of each block so far
	grains [2]int         // log2 of the narrowest store to device and to threadgroup memory
}

func instrument(module string) (string, error) {
	in := &instrumenter{labels: map[string]int{}, grains: [2]int{4, 4}}
	in.Grow(len(module))
	lines, inKernel, found := sourceLines(module), false, false
	line := 0
	for at, text := range strings.Split(module, "\n") {
		// All metadata goes, as debug information would only slow the back end.
		text, metadata, _ := strings.Cut(text, " !")
		text = strings.TrimSuffix(text, ",")
		if id, ok := strings.CutPrefix(metadata, "dbg "); ok {
			id, _, _ = strings.Cut(id, ",")
			if lines[id] > 0 {
				line = lines[id]
			}
		}
		switch {
		case strings.HasPrefix(text, "!"):
		case strings.HasPrefix(text, "define "):
			in.WriteString(strings.TrimSuffix(text, " {") + " {\n")
			if inKernel = strings.Contains(text, `section ".text.kernel"`); inKernel {
				in.WriteString("  %stored = alloca <4 x i64>, align 16\n")
				found = true
			}
		case inKernel:
			if err := in.instruction(text, at, line); err != nil {
				return "", fmt.Errorf("line %d: %w", line, err)
			}
			inKernel = text != "}"
		default:
			in.WriteString(text + "\n")
		}
	}
	if !found {
		return "", errors.New("clang's output has no kernel")
	}
	fmt.Fprintf(in, "%s@__sim_grains = constant [2 x i32] [i32 %d, i32 %d]\n", hooks, in.grains[0], in.grains[1])
	return in.String(), nil
}

// sourceLines maps the names of debug locations to their lines.
func sourceLines(module string) map[string]int {
	lines := map[string]int{}
	for text := range strings.Lines(module) {
		if id, rest, ok := strings.Cut(text, " = !DILocation(line: "); ok {
			rest, _, _ = strings.Cut(rest, ",")
			lines[id], _ = strconv.Atoi(rest)
		}
	}
	return lines
}

func (in *instrumenter) instruction(text string, at, line int) error {
	text, _, _ = strings.Cut(text, ";")
	result, operation, named := strings.Cut(strings.TrimSpace(text), " = ")
	if !named {
		operation = result
	}
	op, operands, _ := strings.Cut(operation, " ")
	switch {
	case strings.Contains(text, "addrspacecast"):
		return errors.New("a cast cannot change a pointer's address space")
	case strings.HasSuffix(op, ":"):
		in.labels["%"+strings.TrimSuffix(op, ":")] = at
	case op == "load" || op == "store":
		if value, pointer := cutOperand(operands); strings.HasPrefix(pointer, "ptr addrspace(") {
			pointer, _ = cutOperand(pointer)
			return in.access(result, op, strings.TrimPrefix(value, "volatile "), pointer, at, line)
		}
	case op == "getelementptr":
		// Nothing checks a thread's own memory, so only a struct's fields may be reached there.
		element, rest := cutOperand(operands)
		if !strings.HasPrefix(rest, "ptr addrspace(") && (!strings.Contains(element, "struct") || !strings.Contains(rest, ", i32 0, ")) {
			return errors.New("arrays and pointers in a thread's own memory are outside the subset")
		}
	case op == "br":
		for _, target := range strings.Split(operands, "label ")[1:] {
			if start, back := in.labels[strings.TrimSuffix(target, ", ")]; back {
				fmt.Fprintf(in, "  call void @__sim_loop(i32 %d, i32 %d)\n", at-start, line)
			}
		}
	case op == "call":
		if check, ok := strings.CutPrefix(operands, "void @llvm.ubsantrap("); ok {
			check, _, _ = strings.Cut(check, ")")
			fmt.Fprintf(in, "  call void @__sim_trap(%s, i32 %d)\n", check, line)
			return nil
		}
		if strings.Contains(operands, "@llvm.mem") && strings.Contains(operands, "addrspace(") {
			return errors.New("copying a whole struct to or from a buffer is outside the subset")
		}
		if strings.Contains(operands, "simd") || strings.Contains(operands, "barrier") || strings.Contains(operands, "extract_bits") {
			fmt.Fprintf(in, "  call void @__sim_at(i32 %d, i32 %d)\n", at, line)
		}
		if strings.Contains(operands, "simdgroup_store") {
			in.narrow(operands, 2)
		}
	}
	in.WriteString(text)
	in.WriteByte('\n')
	return nil
}

// access sends a load or a store through the runtime. value starts with its type.
func (in *instrumenter) access(result, op, value, pointer string, at, line int) error {
	size := typeSize(value)
	switch {
	case size == 0:
		return fmt.Errorf("a %s of %s is outside the subset", op, value)
	case op == "load":
		fmt.Fprintf(in, "  %%real%d = call ptr @__sim_load(%s, i32 %d, i32 %d)\n", at, pointer, size, line)
		fmt.Fprintf(in, "  %s = load %s, ptr %%real%d, align 1\n", result, value, at)
	default:
		in.narrow(pointer, size)
		fmt.Fprintf(in, "  store %s, ptr %%stored, align 1\n", value)
		fmt.Fprintf(in, "  call void @__sim_store(%s, i32 %d, i32 %d, ptr %%stored)\n", pointer, size, line)
	}
	return nil
}

// narrow notes a store through a pointer in operands. The runtime need not tell apart bytes that are always stored together.
func (in *instrumenter) narrow(operands string, size int) {
	space := 0
	if strings.Contains(operands, "addrspace(3)") {
		space = 1
	}
	in.grains[space] = min(in.grains[space], bits.TrailingZeros(uint(size)))
}

// cutOperand cuts at the first comma outside brackets.
func cutOperand(s string) (first, rest string) {
	depth := 0
	for i, c := range []byte(s) {
		switch c {
		case '(', '<', '[', '{':
			depth++
		case ')', '>', ']', '}':
			depth--
		case ',':
			if depth == 0 {
				return s[:i], strings.TrimPrefix(s[i+1:], " ")
			}
		}
	}
	return s, ""
}

var scalarSizes = map[string]int{"i8": 1, "i16": 2, "half": 2, "i32": 4, "float": 4, "i64": 8}

// typeSize returns the size of the type that s starts with, which in Metal is also its alignment, or else 0.
func typeSize(s string) int {
	width := 1
	if count, rest, ok := strings.Cut(s, " x "); ok && s[0] == '<' {
		width, _ = strconv.Atoi(count[1:])
		width += width % 2
		s, _, _ = strings.Cut(rest, ">")
	}
	s, _, _ = strings.Cut(s, " ")
	return width * scalarSizes[s]
}
