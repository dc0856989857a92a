package generate

import (
	"fmt"
	"os"
	"path/filepath"
)

// Main is the whole of a program for `go generate`. It calls [Package] for a package that is named after dir, prints the notes,
// and on an error prints that and exits with status 1.
func Main(dir string, kernels ...Kernel) {
	notes, err := Package(dir, filepath.Base(dir), kernels...)
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, note)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
