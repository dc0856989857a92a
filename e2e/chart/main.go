// Chart draws docs/performance.svg from the tables in docs/performance.md. `make chart` runs it.
//
// The same document gives the same bytes on any machine.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/sys/fileid"
)

// The paths count from the e2e module's folder.
func main() {
	in := flag.String("i", "../docs/performance.md", "the Markdown file to read")
	out := flag.String("o", "../docs/performance.svg", "the SVG file to write")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*in, *out); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(in, out string) error {
	doc, err := os.ReadFile(in)
	if err != nil {
		return err
	}
	panels, err := parse(doc)
	if err != nil {
		return fmt.Errorf("%s: %w", in, err)
	}
	if err := fileid.Spare(out, in); err != nil {
		return err
	}
	return atomicfile.WriteBytes(out, draw(panels))
}
