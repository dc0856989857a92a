package emulate

import (
	"debug/elf"
	"debug/gosym"
	"errors"
	"strings"
)

// assemblyIn returns the bytes of each assembly function in a program. In Go's line table such a function shares its
// name with the wrapper that a func value points at, and only their source files tell them apart.
func assemblyIn(program string) (map[string][]byte, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	text, lines := file.Section(".text"), file.Section(".gopclntab")
	if text == nil || lines == nil {
		return nil, errors.Join(errors.New("it lacks .text or .gopclntab"), file.Close())
	}
	code, codeErr := text.Data()
	lineData, linesErr := lines.Data()
	table, tableErr := gosym.NewTable(nil, gosym.NewLineTable(lineData, text.Addr))
	if err := errors.Join(codeErr, linesErr, tableErr, file.Close()); err != nil {
		return nil, err
	}
	functions := map[string][]byte{}
	for _, f := range table.Funcs {
		if source, _, _ := table.PCToLine(f.Entry); strings.HasSuffix(source, ".s") {
			functions[f.BaseName()] = code[f.Entry-text.Addr : f.End-text.Addr]
		}
	}
	return functions, nil
}
