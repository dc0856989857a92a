package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/testenv"
)

// A change replaces the first of some text in a variant's file.
type change struct{ file, old, new string }

const (
	abMatMul = "matmul_q4_0_avx2_32x1p2"
	abShader = "matmul_q4_0_gpu_splitk_blocklanes4"
)

// spinning makes each tile of rows count down first.
var spinning = change{abMatMul + ".s", "row1:\n", "row1:\n\tMOVQ $20000, AX\nspin:\n\tDECQ AX\n\tJNZ spin\n"}

// looping ends each thread with a loop, whose result decides on a store that never happens: no square plus 3 is 1 modulo 4.
func looping(variant, buffer, turns string, divisions int) change {
	body := "%h0 = OpPhi %uint %seed %before %next %loop\n"
	for i := range divisions {
		body += fmt.Sprintf("%%odd%d = OpBitwiseOr %%uint %%h%[1]d %%uint_1\n%%h%d = OpUDiv %%uint %%most %%odd%[1]d\n", i, i+1)
	}
	return change{variant + ".spvasm", "OpReturn\n", strings.NewReplacer("BODY", body, "LAST", fmt.Sprint("%h", divisions),
		"TURNS", turns, "BUFFER", buffer).Replace(`OpBranch %before
%before = OpLabel
%seed = OpLoad %uint %lane
%most = OpNot %uint %seed
%three = OpBitwiseOr %uint %uint_1 %uint_2
%thousand = OpShiftLeftLogical %uint %uint_32 %uint_4
OpBranch %loop
%loop = OpLabel
%turn = OpPhi %uint %uint_0 %before %turns %loop
BODY%square = OpIMul %uint LAST LAST
%next = OpIAdd %uint %square %three
%turns = OpIAdd %uint %turn %uint_1
%again = OpULessThan %bool %turns TURNS
OpLoopMerge %after %loop None
OpBranchConditional %again %loop %after
%after = OpLabel
%never = OpIEqual %bool %next %uint_1
OpSelectionMerge %end None
OpBranchConditional %never %store %end
%store = OpLabel
%first = OpAccessChain %_ptr_StorageBuffer_uint BUFFER %uint_0 %uint_0
OpStore %first %next
OpBranch %end
%end = OpLabel
OpReturn
`)}
}

func (c change) apply(t testing.TB, dir string) {
	t.Helper()
	path := filepath.Join(dir, c.file)
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), c.old) {
		t.Fatalf("%s has no %q: %v", path, c.old, err)
	}
	if err := os.WriteFile(path, []byte(strings.Replace(string(text), c.old, c.new, 1)), 0o666); err != nil {
		t.Fatal(err)
	}
}

// dumpAMD64 dumps just the variants of some names. It also makes this binary's children act as crown.
func dumpAMD64(t *testing.T, names ...string) string {
	onlyAVX2(t)
	t.Setenv(asCrown, "1")
	dir := t.TempDir()
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(dir, name+".s"), []byte(dumpOf(t, "amd64", name+".s")), 0o666))
	}
	return dir
}

// anyVerdict stands for whatever the box's clock has made of a race.
const anyVerdict = `(no difference|faster|slower|undecided for want of --budget), [\d.]+× \(.*\); `

// wantLines wants the status, and one line of results for each pattern.
func wantLines(t *testing.T, o outcome, status int, patterns ...string) {
	t.Helper()
	if want := "^" + strings.Join(patterns, ".*\n") + ".*\n$"; o.status != status || !regexp.MustCompile(want).MatchString(o.stdout) {
		t.Errorf("got status %d and\n%s%s\nwant %d and\n%s", o.status, o.stdout, o.stderr, status, want)
	}
}

func quickAB(t *testing.T, args ...string) outcome {
	return callWith(t.Context(), nil, append([]string{"kernels", "ab", "--budget", "1ms"}, args...)...)
}

func TestABPassesAnUneditedDump(t *testing.T) {
	o := quickAB(t, "--override", dumpAMD64(t, "add_avx2", "silu_avx2"), "--isa", "avx2", "-m", tiny, "-p", "20", "-n", "0")
	wantLines(t, o, 0, "add_avx2.s: "+anyVerdict+"the kernel alone, one thread, on drawn buffers", "1 more unedited file neither checked",
		"add_avx2.s: "+anyVerdict+"end to end, a prompt of 20 tokens, on avx2.*the logits are the same bits")
	wantText(t, o.stderr, "is edited, so all that can run here are taken")
}

func TestCheckTakesEdits(t *testing.T) {
	dir := dumpAMD64(t, "add_avx2", "rmsnorm_avx2")
	check := func() outcome {
		return callWith(t.Context(), nil, "kernels", "check", "--tune", "off", "--override", dir)
	}
	wantLines(t, check(), 0, "add_avx2.s: right", "rmsnorm_avx2.s: right")
	change{"add_avx2.s", "VADDPS", "VSUBPS"}.apply(t, dir)
	wantLines(t, check(), 1, "add_avx2.s: refused: it is wrong")
}

func TestABRefusesBadAssemblyAndGoesOn(t *testing.T) {
	dir := dumpAMD64(t, "add_avx2", "angles_avx2", "argmax_avx2", "gelu_avx2", "layernorm_avx2", "merge_avx2", "rmsnorm_avx2", "silu_avx2")
	const start = "args+0(FP), DI\n"
	for _, c := range []change{
		{"add_avx2.s", "VADDPS", "VSUBPS"},
		{"angles_avx2.s", start, start + "\tMOVQ $8, AX\n\tMOVQ (AX), AX\n"},
		{"argmax_avx2.s", start, start + "\tUD2\n"},
		{"gelu_avx2.s", start, start + "\tFROB AX\n"},
		{"layernorm_avx2.s", start, start + "\tCMPQ 72(DI), $32\n\tJLT small\n\tUD2\nsmall:\n"},
		{"rmsnorm_avx2.s", start, start + "\tNOP\n"},
	} {
		c.apply(t, dir)
	}
	o := quickAB(t, "--override", dir)
	wantLines(t, o, 1,
		"add_avx2.s: refused: it is wrong in trial 0: byte",
		"angles_avx2.s: refused: it is wrong in trial 0: it crashes",
		"argmax_avx2.s: refused: it is wrong in trial 0: it crashes",
		`gelu_avx2.s: refused: .*gelu_avx2.s:\d+: unrecognized instruction "FROB"`,
		"layernorm_avx2.s: refused: on drawn buffers: it crashes",
		"rmsnorm_avx2.s: right, but not raced")
	wantText(t, o.stderr, "edited: 6 of 8 files", "crown: refused 5 of 6 files")
}

var endless = change{"add_avx2.s", "row1:\n", "row1:\n\tJMP row1\n"}

func TestABReportsAHang(t *testing.T) {
	dir := dumpAMD64(t, "add_avx2")
	endless.apply(t, dir)
	wantLines(t, quickAB(t, "--override", dir, "--timeout", "200ms", "-m", tiny), 1, "add_avx2.s: refused: it hung in its check: it did not finish in 200ms")
}

// process reads a process's parent and its time in ticks. One that has ended has no parent.
func process(pid string) (parent, ticks int) {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	if f := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(f) > 11 && f[0] != "Z" {
		parent, _ = strconv.Atoi(f[1])
		ticks, _ = strconv.Atoi(f[11])
	}
	return parent, ticks
}

func TestABLeavesNoChildBehind(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	dir := dumpAMD64(t, "add_avx2")
	endless.apply(t, dir)
	t.Setenv("TMPDIR", t.TempDir()) // for what a kill leaves
	await := func(what string, done func() bool) {
		for end := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatal("the child never", what)
			}
		}
	}
	for signal, last := range map[os.Signal]string{os.Interrupt: "crown: interrupted\n", os.Kill: ""} {
		var stderr strings.Builder
		cmd, child := exec.CommandContext(t.Context(), os.Args[0], "kernels", "ab", "--override", dir, "--timeout", "5m"), ""
		cmd.Stderr = &stderr
		must(t, cmd.Start())
		await(" spins", func() bool {
			all, _ := os.ReadDir("/proc")
			return slices.ContainsFunc(all, func(e os.DirEntry) bool {
				parent, ticks := process(e.Name())
				child = e.Name()
				return parent == cmd.Process.Pid && ticks > 20
			})
		})
		must(t, cmd.Process.Signal(signal))
		if err := cmd.Wait(); err == nil || !strings.HasSuffix(stderr.String(), last) {
			t.Errorf("after %v: got %v and %q", signal, err, stderr.String())
		}
		await(" ends", func() bool { parent, _ := process(child); return parent == 0 })
	}
}

func TestABEndToEnd(t *testing.T) {
	dir := dumpAMD64(t, abMatMul, "layernorm_avx2")
	spinning.apply(t, dir)
	change{"layernorm_avx2.s", "\tRET", "\tNOP\n\tRET"}.apply(t, dir)
	t.Setenv("CROWN_OVERRIDE", dir) // which the side without the edits must not read
	o := quickAB(t, "-m", tiny, "-p", "0", "-n", "4", "--isa", "avx2")
	wantLines(t, o, 0, "layernorm_avx2.s: "+anyVerdict, abMatMul+".s: right, but not raced", "2 files: the model never runs layernorm_avx2",
		"2 files: "+anyVerdict+"end to end, decoding 4 tokens, .*the logits are the same bits")
	wantText(t, o.stderr, abMatMul+" holds MatMul/Q4_0/one on both sides")
	if n := strings.Count(o.stderr, "override "+filepath.Join(dir, abMatMul)); n != 1 {
		t.Errorf("%d sides took the edit: %s", n, o.stderr)
	}
	wantLines(t, quickAB(t, "-m", tiny, "--match", "layernorm"), 0, "layernorm_avx2.s: "+anyVerdict, "layernorm_avx2.s: the model never runs")
	wantLines(t, quickAB(t, "-m", tiny, "--match", "matmul", "--pin", "MatMul=matmul_q4_0_avx2_16x1p2", "-p", "0"), 0,
		abMatMul+".s: "+anyVerdict+"the kernel alone, one thread, on 8192×2048 weights and 1 token, from memory", abMatMul+".s: the model never runs")
}

func TestABRacesPins(t *testing.T) {
	dumpAMD64(t)
	pin := func(variant string) outcome {
		return quickAB(t, "-m", tiny, "-p", "0", "-n", "4", "--isa", "avx2", "--pin", "MatMul/Q4_0/one="+variant)
	}
	o := pin("row: tile(2) lanes(8); prefetch w +2048")
	wantLines(t, o, 0, `the pins: matmul_q4_0_avx2_16x1p2 stands in for \w+ in MatMul/Q4_0/one`, "the pins: "+anyVerdict+"end to end.*same bits")
	if holder := regexp.MustCompile(`for (\w+) in`).FindStringSubmatch(o.stdout); holder != nil {
		wantLines(t, pin(holder[1]), 0, "the pins: "+holder[1]+" holds MatMul/Q4_0/one already")
	}
	wantFailure(t, 1, "names none of the variants", "kernels", "ab", "-m", tiny, "--pin", "MatMul=nothing")
}

func TestABWrongCalls(t *testing.T) {
	dir := dumpAMD64(t, "add_avx2")
	crown(t, "kernels", "dump", "--target", "ptx", "--match", "add_gpu", "-o", dir)
	for _, c := range []struct {
		status       int
		reason, args string
	}{
		{2, "nothing to race", "-m M"},
		{2, "name one with -m", "--pin MatMul=x"},
		{2, "name one with -m", "--override DIR -p 8"},
		{2, "more than 0", "--override DIR --timeout 0s"},
		{2, "no pass to race", "--override DIR -m M -p 0 -n 0"},
		{2, "too short", "--override DIR -m M -c 64"},
		{2, "cpu and cuda: choose one with --device", "--override DIR --device auto"},
		{1, "no kernel for the device metal", "--override DIR --device metal"},
		{1, `contains "zz"`, "--override DIR --match zz"},
		{1, "it needs avx2", "--override DIR --isa portable"},
		{1, "got no job", "child"},
	} {
		args := strings.Fields("kernels ab " + c.args)
		if i := slices.Index(args, "DIR"); i >= 0 {
			args[i] = dir
		}
		wantFailure(t, c.status, c.reason, args...)
	}
}

func TestABOnVulkan(t *testing.T) {
	isolate(t)
	testenv.Tool(t, "spirv-as")
	dir := t.TempDir()
	for _, match := range []string{"add_gpu", "erfgelumul_gpu", "rmsnorm_gpu", "silumul_gpu"} {
		crown(t, "kernels", "dump", "--target", "spirv", "--match", match, "-o", dir)
	}
	ab := func(args ...string) outcome {
		return onLavapipe(t, nil, append([]string{"kernels", "ab", "--device", "auto", "--budget", "1ms", "--override", dir}, args...)...)
	}
	wantLines(t, ab("--match", "add"), 0, "add_gpu.spv: "+anyVerdict+"the kernel alone, llvmpipe")
	if testenv.Full() {
		const fused = firstNorm + "128"
		own := t.TempDir()
		crown(t, "kernels", "dump", "--target", "spirv", "--match", fused, "-o", own)
		wantLines(t, ab("--override", own, "-m", tiny, "-p", "0", "-n", "2"), 0, fused+".spv: ", fused+".spv: "+anyVerdict+"end to end.*llvmpipe.*same bits")
	}

	looping("silumul_gpu", "%y", "%most", 200).apply(t, dir) // lavapipe ends any loop after 65535 turns, so each must be long
	wantLines(t, ab("--timeout", "500ms"), 1, "silumul_gpu.spvasm: refused: it hung in its check")

	change{"add_gpu.spvasm", "OpFAdd", "OpFSub"}.apply(t, dir)
	change{"erfgelumul_gpu.spvasm", "OpReturn", "OpFrob"}.apply(t, dir)
	change{"silumul_gpu.spvasm", "%turns %most", "%turns %uint_1"}.apply(t, dir)
	// The threads' stores are spread over gigabytes, since any one address may happen to be mapped.
	change{"rmsnorm_gpu.spvasm", "OpReturn", `%own = OpLoad %uint %lane
		%far = OpBitReverse %uint %own
		%outside = OpAccessChain %_ptr_Workgroup_uint %shares_1 %far
		OpStore %outside %own
		OpReturn`}.apply(t, dir)
	wantLines(t, ab(), 1, "add_gpu.spvasm: refused: it is wrong in trial 0", `erfgelumul_gpu.spvasm: refused: .*erfgelumul_gpu.spvasm:\d+:.*OpFrob`,
		"rmsnorm_gpu.spvasm: refused: it crashed in its check: .*(SIGSEGV|segmentation)", "silumul_gpu.spvasm: right")
}

// BenchmarkAB races an unedited matmul and a slowed one, on the CPU and on the box's Vulkan device. Run it with -v.
func BenchmarkAB(b *testing.B) {
	run := func(b *testing.B, args ...string) string {
		cmd := exec.CommandContext(b.Context(), os.Args[0], append([]string{"kernels"}, args...)...)
		cmd.Env, cmd.Stderr = append(cmd.Environ(), asCrown+"=1", "CROWN_DEVICE=auto"), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	for target, slowing := range map[string]change{"amd64": spinning, "spirv": looping(abShader, "%out", "%thousand", 2)} {
		for name, want := range map[string]string{"unedited": ": no difference, ", "slowed": ": slower, "} {
			b.Run(target+"/"+name, func(b *testing.B) {
				dir := b.TempDir()
				variant, _, _ := strings.Cut(slowing.file, ".")
				if run(b, "dump", "--target", target, "--this-gpu", "--match", variant, "-o", dir); name == "slowed" {
					slowing.apply(b, dir)
				}
				for b.Loop() {
					out := run(b, "ab", "--override", dir, "--budget", "10s")
					if b.Log(out); strings.Count(out, want) != strings.Count(out, "\n") {
						b.Errorf("want %q in each line", want)
					}
				}
			})
		}
	}
}
