package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
)

// folderOf writes files, given as names and texts, to a folder whose name a shell would mangle.
func folderOf(t *testing.T, files ...string) string {
	dir := filepath.Join(t.TempDir(), "my $(edits); é")
	must(t, os.Mkdir(dir, 0o777))
	for file := range slices.Chunk(files, 2) {
		must(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666))
	}
	return dir
}

// dumpOf returns one file of a dump.
func dumpOf(t *testing.T, target, name string) string {
	dir := t.TempDir()
	crown(t, "kernels", "dump", "--target", target, "--match", strings.TrimSuffix(name, filepath.Ext(name)), "-o", dir)
	return readFile(t, filepath.Join(dir, name))
}

func replaced(t *testing.T, text, from, to string) string {
	t.Helper()
	if !strings.Contains(text, from) {
		t.Fatalf("there is no %q in %s", from, text)
	}
	return strings.ReplaceAll(text, from, to)
}

// asNotepad is text in UTF-16 with CRLF and no last newline.
func asNotepad(text string) string {
	units := utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\r\n")))
	data, _ := binary.Append(nil, binary.LittleEndian, units)
	return string(data)
}

// onlyAVX2 isolates the test, and has a wider CPU run the same variants.
func onlyAVX2(t *testing.T) {
	isolate(t)
	if testenv.Tool(t, "go"); !slices.Contains(isa.Usable(), "avx2") {
		t.Skip("the edits are to AVX2")
	}
	t.Setenv("CROWN_ISA", "avx2")
}

func TestAssemblyOverrides(t *testing.T) {
	onlyAVX2(t)
	t.Setenv("CROWN_PIN", "Add=add_avx2")
	run := func(dir string, more ...string) outcome {
		return crown(t, logitsOn("cpu", append(more, "--override", dir)...)...)
	}
	want, dir := crown(t, logitsOn("cpu")...).stdout, t.TempDir()
	crown(t, "kernels", "dump", "--target", "amd64", "--match", "_avx2", "-m", tiny, "-o", dir)
	crown(t, "kernels", "dump", "--target", "amd64", "--match", "add_avx2", "-o", dir)
	o := run(dir)
	for _, once := range []string{"your rights", "add_avx2.s (unedited)", plantedResults(t).Crowns[decodeKey].Variant + ".s (unedited)", "passed over"} {
		if strings.Count(o.stderr, once) != 1 || strings.Contains(o.stderr, "(edited") {
			t.Errorf("want %q once, and no edit, in %s", once, o.stderr)
		}
	}
	if o.stdout != want {
		t.Error("an unedited dump gives other bits")
	}

	add := readFile(t, filepath.Join(dir, "add_avx2.s"))
	for _, saved := range []string{asNotepad(add), "\ufeff" + add, add[strings.Index(add, "#include"):]} {
		o = run(folderOf(t, "add_avx2.s", saved, "add_avx2.s~", "?", ".#add_avx2.s", "?", "#add_avx2.s#", "?", "._add_avx2.s", "?"))
		if wantText(t, o.stderr, "(unedited)"); o.stdout != want {
			t.Error("saving the file changed the bits")
		}
	}
	o = run(folderOf(t, "add_avx2.s", "#include \"my.h\"\n"+replaced(t, add, "VADDPS", "OP"), "my.h", "#define OP VSUBPS\n"))
	if wantText(t, o.stderr, "add_avx2.s (edited)"); o.stdout == want {
		t.Error("an edit did not run")
	}

	o = run(folderOf(t, "add_avx2.s", "#define VADDPS VSUBPS\n"+add))
	if wantText(t, o.stderr, "add_avx2.s (edited)"); o.stdout == want {
		t.Error("an edit above the legend did not run")
	}

	idle := searchedOnly(t)
	edit := folderOf(t, idle+".s", replaced(t, dumpOf(t, "amd64", idle+".s"), "VMULPS", "VADDPS"))
	o = run(edit)
	if wantText(t, o.stderr, idle+".s (edited)", "is not selected", "--pin "+decodeKey+"="+idle); o.stdout != want {
		t.Error("a variant that is not selected ran")
	}
	for _, flags := range [][]string{{"--pin", decodeKey + "=" + idle}, {"--pin", "MatMul=" + searchedSchedule}, {"--tune-file", crowning(t, idle)}} {
		if o = run(edit, flags...); o.stdout == want || strings.Contains(o.stderr, "is not selected") {
			t.Errorf("under %q the edit did not run: %s", flags, o.stderr)
		}
	}
	wantFailure(t, 1, "unrecognized instruction", logitsOn("cpu", "--override", folderOf(t, idle+".s", "FROB"))...)

	crown(t, "tune", "-m", tiny, "-c", "32", "-ub", "1")
	crowned := regexp.MustCompile(` [1-9]\d* of \d+ tunables crowned`).FindString(crown(t, logitsOn("cpu")...).stderr)
	if o = run(dir); crowned == "" || !strings.Contains(o.stderr, crowned) {
		t.Errorf("without overrides it is %q, and with them %s", crowned, o.stderr)
	}

	unused := replaced(t, dumpOf(t, "amd64", "layernorm_avx2.s"), "VMULPS", "VADDPS")
	wantText(t, run(folderOf(t, "add_avx2.s", add, "add_neon.s", "", "layernorm_avx2.s", unused)).stderr, "layernorm_avx2.s (edited; see --isa) and 1 more")

	must(t, os.Rename(edit, filepath.Join(dir, "-o")))
	t.Chdir(dir)
	wantText(t, crown(t, logitsOn("cpu", "--override=-o")...).stderr, "(edited)")
}

func TestBadOverrides(t *testing.T) {
	onlyAVX2(t)
	const start = "#include \"textflag.h\"\nTEXT ·f(SB), NOSPLIT|NOFRAME, $0-8\n"
	for _, c := range [][3]string{
		{"add_avx2.s", start + "VADDQQ Y0, Y1\nRET", `add_avx2.s:3: unrecognized instruction "VADDQQ"`},
		{"add_avx2.s", asNotepad(start + "\nVADDPS AX, Y1\nRET"), "add_avx2.s:4)"},
		{"add_avx2.s", start + "#include \"none.h\"\nRET", "none.h"},
		{"add_avx2.s", start + "MOVQ ·x(SB), AX\nRET", "add_avx2.s:3: this needs a linker"},
		{"add_avx2.s", start + "CALL AX\nRET", "add_avx2.s:3: a kernel is a leaf"},
		{"add_avx2.s", start + "RET\nGLOBL ·x(SB), RODATA, $4", "is data"},
		{"add_avx2.s", start + "RET\nTEXT ·g(SB), NOSPLIT, $0-8\nRET", "one function"},
		{"add_avx2.s", "TEXT ·f(SB), 0, $16-8\nRET", "has no frame"},
		{"add_avx2.s", start + "MOVQ AX, BX", "add_avx2.s: it has no RET"},
		{"add_avx2.s", "", "add_avx2.s: it has no function"},
		{"add_avx2.s", "T\x00E\x00", "has a zero byte"},
		{"-add_avx2.s", "", "-add_avx2.s is named for no variant; the nearest is "},
		{"matmul_q4_0_avx2_48x1.s", "", "named for no variant; the nearest is matmul_"},
		{"add_portable.s", "", "named for no variant"},
		{"rmsnrom_gpu.ptx", "", "the nearest is rmsnorm_gpu.ptx"},
		{"attendbatch_1x0x64_gpu.spv", "", "named for no variant"},
		{"add_portable.go", "", "portable Go cannot be loaded"},
		{"add_avx2.ir", "", "has no kernel in it"},
		{"add_neon.s", "", "applies to this run"},
		{"matmul_q4_0_gpu_matrix32_16x16x16.spv", "", "applies to this run"},
		{"layernorm_avx2.s", "", "applies to this run"},
	} {
		wantFailure(t, 1, c[2], logitsOn("cpu", "--override", folderOf(t, c[0], c[1]))...)
	}
	dir := folderOf(t, "add_avx2.s", start+"?")
	wantFailure(t, 1, filepath.Join(dir, "add_avx2.s:3"), logitsOn("cpu", "--override", dir)...)
	wantFailure(t, 1, "is not a folder", logitsOn("cpu", "--override", filepath.Join(dir, "add_avx2.s"))...)
	wantFailure(t, 1, "the folder of overrides", logitsOn("cpu", "--override", dir+"x")...)
	wantFailure(t, 1, "has no kernel in it", logitsOn("cpu", "--override", t.TempDir())...)
	t.Setenv("PATH", "")
	wantFailure(t, 1, "needs a Go toolchain on PATH", logitsOn("cpu", "--override", dir)...)
}

func needSPIRVTools(t *testing.T) {
	isolate(t)
	for _, tool := range []string{"spirv-as", "spirv-dis", "spirv-val"} {
		testenv.Tool(t, tool)
	}
}

// firstNorm is the tiny model's first fused kernel, but for its number of threads.
const firstNorm = "rmsnormquantize_256x256abr_rc_b32g32z8_gpu_threads"

func TestSPIRVOverrides(t *testing.T) {
	needSPIRVTools(t)
	run := func(args ...string) outcome {
		o := onLavapipe(t, nil, args...)
		if o.status != 0 {
			t.Fatalf("%q: %s", args, o.stderr)
		}
		return o
	}
	want, taken := run(logitsOn("vulkan")...).stdout, regexp.MustCompile(`(\w+\.spv) \(unedited\)`)
	dir, exact := t.TempDir(), t.TempDir()
	run("kernels", "dump", "--target", "spirv", "-m", tiny, "-o", dir)
	whole := run(logitsOn("vulkan", "--override", dir)...)
	if whole.stdout != want || strings.Contains(whole.stderr, "(edited") {
		t.Errorf("an unedited dump gives other bits, or passes for an edit: %s", whole.stderr)
	}
	wantText(t, whole.stderr, "passed over", "override "+filepath.Join(dir, "attendbatch_"))
	sources := []string{dir}
	if testenv.Full() {
		sources = append(sources, exact)
		run("kernels", "dump", "--target", "spirv", "-m", tiny, "-o", exact, "--this-gpu")
		for _, name := range taken.FindAllStringSubmatch(whole.stderr, -1) {
			readFile(t, filepath.Join(exact, name[1]))
		}
		prefill := logitsOn("vulkan", "-c", "64", "-ub", "64") // with smaller batches, the prefill variants could never run
		if o := run(append(prefill, "--override", exact)...); o.stdout != run(prefill...).stdout || strings.Contains(o.stderr, "passed over") {
			t.Errorf("a dump for the model and the GPU gives other bits, or has too much: %s", o.stderr)
		}
	}

	// An edit has to pass the start-up check, so this one is slight.
	for _, from := range sources {
		path := filepath.Join(from, firstNorm+"128.spv")
		spv, text := readFile(t, path), readFile(t, path+"asm")
		for name, files := range map[string][]string{
			firstNorm + "128.spvasm (edited)": {spv, asNotepad(replaced(t, text, "OpConstant %float 1\n", "OpConstant %float 1.0001\n"))},
			firstNorm + "128.spv (edited)":    {replaced(t, spv, "\x00\x00\x80\x3f", "\x00\x02\x80\x3f"), asNotepad(text)},
		} {
			if files[0] != spv && !testenv.Full() {
				continue
			}
			o := run(logitsOn("vulkan", "--override", folderOf(t, firstNorm+"128.spv", files[0], firstNorm+"128.spvasm", files[1]))...)
			if wantText(t, o.stderr, name); o.stdout == want {
				t.Errorf("%s did not run", name)
			}
		}
	}
}

func TestBadSPIRVIsAnErrorEvenUnderAuto(t *testing.T) {
	needSPIRVTools(t)
	const spv, spvasm, idle = firstNorm + "128.spv", firstNorm + "128.spvasm", "matmul_q4_0_gpu_splitk_rowtile2.spvasm"
	code, text := dumpOf(t, "spirv", spv), dumpOf(t, "spirv", spvasm)
	wrong := replaced(t, text, "OpFDiv", "OpFMul")
	refused := func(reason string, setting vktest.Setting, files ...string) {
		t.Helper()
		o := onLavapipe(t, []vktest.Setting{vktest.Discrete, setting}, logitsOn("auto", "--override", folderOf(t, files...))...)
		if _, message, _ := strings.Cut(o.stderr, "crown: "); o.status != 1 || !strings.Contains(o.stderr, reason) || strings.Count(message, "\n") != 1 {
			t.Errorf("got %d and %q, want %q", o.status, o.stderr, reason)
		}
	}
	line := strings.Count(text[:strings.Index(text, "OpFDiv")], "\n") + 1
	for reason, files := range map[string][]string{
		spvasm + " gives wrong results":     {spvasm, wrong},
		fmt.Sprintf("%s:%d:", spvasm, line): {spvasm, replaced(t, text, "OpFDiv", "OpDivide")},
		"spirv-val: error":                  {spvasm, replaced(t, text, "OpFDiv", "OpUDiv")},
		"both differ":                       {spvasm, wrong, spv, code[:100]},
	} {
		refused(reason, vktest.Discrete, files...)
	}
	refused("the driver computes "+firstNorm, vktest.Drop("rmsnorm"), spvasm, wrong) // and the CPU has no use for the file
	if testenv.Full() {                                                              // it holds no slot, so it is checked only after all that do
		refused(idle+" gives wrong results", vktest.Discrete, idle, replaced(t, dumpOf(t, "spirv", idle), "OpFMul", "OpFAdd"))
	}
	refused("cut short", vktest.Discrete, spv, code[:len(code)/8*4])
}

func TestADumpWithoutSPIRVToolsSaysSoOnce(t *testing.T) {
	isolate(t)
	t.Setenv("PATH", "")
	o := crown(t, "kernels", "dump", "--target", "spirv", "--match", "norm", "-o", t.TempDir())
	if wantText(t, o.stderr, "wrote 6 files"); strings.Count(o.stderr, "spirv-dis") != 1 {
		t.Errorf("got %q, want one line about spirv-dis", o.stderr)
	}
}

func TestPTXAndMSLOverrides(t *testing.T) {
	for _, c := range []struct {
		standIn
		target, name, one, nearlyOne, two string
	}{
		{cuda(), "ptx", firstNorm + "256.ptx", "0f3F800000", "0f3F800200", "0f40000000"},
		{metal(), "msl", firstNorm + "128.metal", "1.0f", "1.0001f", "2.0f"},
	} {
		c.run(t, "override", func(t *testing.T) {
			with := func(text string) []string {
				return logitsOn("auto", "-ngl", "1", "--tokens", "1", "--override", folderOf(t, c.name, text))
			}
			text, want := dumpOf(t, c.target, c.name), crown(t, logitsOn(c.device, "-ngl", "1", "--tokens", "1")...).stdout
			if o := crown(t, with(asNotepad(text))...); o.stdout != want || !strings.Contains(o.stderr, "(unedited)") {
				t.Errorf("an unedited file gives other bits: %s", o.stderr)
			}
			if crown(t, with(asNotepad(replaced(t, text, c.one, c.nearlyOne)))...).stdout == want {
				t.Error("an edit did not run")
			}
			wantFailure(t, 1, c.name+" gives wrong results", with(replaced(t, text, c.one, c.two))...)
			wantFailure(t, 1, c.name+" does not run", with(replaced(t, text, c.one, "?"))...)
		})
	}
}

func TestADumpOfTheIRHasTheGPUsOwnDescriptions(t *testing.T) {
	isolate(t)
	wantText(t, strings.Join(dumped(t, t.TempDir(), "--target", "ir"), " "), "gather.ir", "attendbatch_1x4x64.ir", "unpack_q4_0.ir")
}
