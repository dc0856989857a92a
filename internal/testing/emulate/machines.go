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
func bochs(t testing.TB, cpu CPU, im *image) []byte {
	t.Helper()
	dir, megabytes := t.TempDir(), (imageAddress+len(im.memory))>>20+1
	if megabytes > 1<<10 {
		t.Fatalf("the calls take %d MB, and the firmware maps 1024: make fewer at a time", megabytes)
	}
	flags := []string{"-c"}
	if cpu == withAMX {
		// -O1 aligns no loop, which the assembler would pad with the 16-bit NOPs of the firmware's last lines.
		im.compile(t, dir, "amx.c", "-S", "-O1", "-fpie", "-ffreestanding", "-fno-jump-tables", "-fno-stack-protector", "-fcf-protection=none",
			"-fno-asynchronous-unwind-tables", "-fno-strict-aliasing", "-mgeneral-regs-only")
		cpu, flags = iceLake, append(flags, "-DAMX")
	}
	im.compile(t, dir, "rom.S", flags...)
	testenv.Command{Dir: dir}.Output(t, "objcopy", "-O", "binary", "-j", ".text", "rom.o", "rom")
	testenv.Write(t, dir, "image", im.memory)
	testenv.Write(t, dir, "config", fmt.Appendf(nil, bochsConfig, cpu, megabytes, imageAddress))
	testenv.Write(t, dir, "script", fmt.Appendf(nil, "continue\nwritemem \"after\" %#x %d\nquit\n", imageAddress, len(im.memory)))
	testenv.Command{Dir: dir, Env: []string{"TERM=vt100"}}.Output(t, "bochs", "-q", "-f", "config", "-rc", "script")
	return testenv.Read(t, dir, "after")
}

// trapVNNI does the same through testdata/vnni.c.
func trapVNNI(t testing.TB, im *image) []byte {
	t.Helper()
	if !slices.Contains(isa.Usable(), "avx2") {
		t.Skip("AVX-VNNI is emulated on top of the host's AVX2")
	}
	dir := t.TempDir()
	im.compile(t, dir, "vnni.c", "-O1", "-fpie", "-pie", "-o", "vnni")
	testenv.Command{Dir: dir}.Output(t, filepath.Join(dir, "vnni"), testenv.Write(t, dir, "image", im.memory))
	return testenv.Read(t, dir, "image")
}

// compile runs gcc in dir on a file of testdata, which it tells the image's constants.
func (im *image) compile(t testing.TB, dir, source string, flags ...string) {
	t.Helper()
	constants := map[string]int{
		"IMAGE": imageAddress, "IMAGE_BYTES": len(im.memory), "PAGES": im.pages, "TILES": tilesAddress,
		"RETURNED": returned, "UNRELEASED": unreleased, "TRAPPED": trapped,
	}
	for name, value := range constants {
		flags = append(flags, fmt.Sprintf("-D%s=%d", name, value))
	}
	testenv.Write(t, dir, source, testenv.Read(t, testenv.Root(), "internal", "testing", "emulate", "testdata", source))
	testenv.Command{Dir: dir}.Output(t, "gcc", append(flags, "-Wall", "-Wextra", "-Werror", source)...)
}
