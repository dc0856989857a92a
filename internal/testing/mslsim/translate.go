package mslsim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An edit replaces some bytes of the source.
type edit struct {
	from, to int
	text     string
}

// replace plans an edit that keeps the lines' numbers.
func (p *program) replace(first, last token, text string) {
	p.edits = append(p.edits, edit{first.at, last.end(), text + strings.Repeat("\n", last.line-first.line)})
}

// address is where a kernel believes that a region starts. The buffers come first, and then the threadgroup arrays.
func address(region int) uint64 { return uint64(region+1) << 40 }

// translate returns the shim, the source as C++, and a function that calls the kernel for the running thread.
func (p *program) translate() string {
	var b strings.Builder
	b.WriteString(embedded("testdata/metal_stdlib"))
	for _, name := range slices.Sorted(maps.Keys(valueTypes)) {
		if t := valueTypes[name]; t.width > 1 {
			fmt.Fprintf(&b, "typedef __vec<%[2]s, %[3]d> %[1]s;\n#define %[1]s(...) (__make<%[2]s, %[3]d>::of(__VA_ARGS__))\n",
				name, t.scalar, t.width)
		}
	}
	b.WriteString("#line 1 \"source\"\n")
	at := 0
	for _, e := range slices.SortedFunc(slices.Values(p.edits), func(a, b edit) int { return a.from - b.from }) {
		b.WriteString(p.source[at:e.from] + e.text)
		at = e.to
	}
	fmt.Fprintf(&b, "%s\nextern \"C\" void __sim_entry() { ::%s(%s); }\n", p.source[at:], p.name, strings.Join(p.arguments, ", "))
	return b.String()
}
