package emulate

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
)

// Debian builds Bochs with its debugger, and without the null display. The terminal display then draws on a
// pseudo-terminal of its own, while the default one would listen on the network.
const bochsConfig = `
cpu: model=%s, reset_on_triple_fault=0
memory: guest=%[2]d, host=%[2]d
romimage: file=rom
optramimage1: file=image, address=%#x
display_library: term
sound: driver=dummy
plugin_ctrl: speaker=0
magic_break: enabled=1
panic: action=fatal
info: action=ignore
`

// bochs boots testdata/rom.S, and returns the image as its calls leave it.
func bochs(t testing.TB, cpu CPU, image []byte) []byte {
	t.Helper()
	dir, megabytes := t.TempDir(), (imageAddress+len(image))>>20+1
	if megabytes > 1<<10 {
		t.Fatalf("the calls take %d MB, and the firmware maps 1024: make fewer at a time", megabytes)
	}
	compile(t, dir, "rom.S", "-c", fmt.Sprint("-DIMAGE_BYTES=", len(image)))
	tool(t, dir, nil, "objcopy", "-O", "binary", "-j", ".text", "rom.o", "rom")
	write(t, dir, "image", image)
	write(t, dir, "config", fmt.Appendf(nil, bochsConfig, cpu, megabytes, imageAddress))
	write(t, dir, "script", fmt.Appendf(nil, "continue\nwritemem \"after\" %#x %d\nquit\n", imageAddress, len(image)))
	tool(t, dir, []string{"TERM=vt100"}, "bochs", "-q", "-f", "config", "-rc", "script")
	return read(t, dir, "after")
}

// trapVNNI does the same through testdata/vnni.c.
func trapVNNI(t testing.TB, image []byte) []byte {
	t.Helper()
	if !slices.Contains(isa.Usable(), "avx2") {
		t.Skip("AVX-VNNI is emulated on top of the host's AVX2")
	}
	dir := t.TempDir()
	compile(t, dir, "vnni.c", "-O1", "-fpie", "-pie", "-o", "vnni")
	tool(t, dir, nil, filepath.Join(dir, "vnni"), write(t, dir, "image", image))
	return read(t, dir, "image")
}

// compile runs gcc in dir on a file of testdata, which it tells the image's constants.
func compile(t testing.TB, dir, source string, flags ...string) {
	t.Helper()
	for name, value := range map[string]int{"IMAGE": imageAddress, "RETURNED": returned, "TRAPPED": trapped} {
		flags = append(flags, fmt.Sprintf("-D%s=%d", name, value))
	}
	write(t, dir, source, read(t, testenv.Root(), "internal", "testing", "emulate", "testdata", source))
	tool(t, dir, nil, "gcc", append(flags, "-Wall", "-Wextra", "-Werror", source)...)
}
