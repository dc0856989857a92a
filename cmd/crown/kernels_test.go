package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/testing/testenv"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/tune/sidecar"
)

func list(t *testing.T, flags ...string) (all []listed) {
	t.Helper()
	must(t, json.Unmarshal([]byte(crown(t, append([]string{"kernels", "list", "--json"}, flags...)...).stdout), &all))
	return all
}

func TestTuneCrownsWhatListMarksAndRunUses(t *testing.T) {
	isolate(t)
	path := filepath.Join(t.TempDir(), "elsewhere.json")
	o := crown(t, "tune", "-m", tiny, "-c", "64", "--tune-file", path, "--tune", "require")
	wantText(t, o.stderr+o.stdout, "the crowns are in "+path, decodeKey)
	f, err := sidecar.Read(path)
	must(t, err)
	crowns, marked := f.Results[0].Crowns, 0
	for _, v := range list(t, "--tune-file", path) {
		for _, slot := range v.Slots {
			marked++
			if c := crowns[slot]; c.Variant != v.Name || c.Schedule != v.Schedule || !v.Crowned || !v.Usable {
				t.Errorf("%+v is listed, and the crown is %+v", v, crowns[slot])
			}
		}
	}
	if marked != len(crowns) || slices.ContainsFunc(list(t), func(v listed) bool { return v.Crowned }) {
		t.Errorf("%d of %d crowns are marked, or some are without their sidecar", marked, len(crowns))
	}
	wantText(t, crown(t, "kernels", "list", "--tune-file", path).stdout, "crowned for MatMul/Q4_0/")
	for policy, n := range map[string]int{"require": marked, "auto": marked, "use": marked, "off": 0} {
		log := crown(t, "run", "-m", tiny, "-n", "0", "--tune", policy, "--tune-file", path).stderr
		if !strings.Contains(log, fmt.Sprintf(", %d of ", n)) || strings.Count(log, "\n") != 1 {
			t.Errorf("%s: %q", policy, log)
		}
	}
}

// searchedSchedule is in the space of [decodeKey] on AVX2, and too slow to be a default.
const searchedSchedule = "row: tile(8) lanes(8); prefetch w +4096"

// searchedOnly returns the name of its variant, which the binary lacks.
func searchedOnly(t *testing.T) string {
	const name = "matmul_q4_0_avx2_64x1p4_rowstreams1"
	if _, linked := override.Linked(name); linked {
		t.Fatalf("the binary has %s", name)
	}
	return name
}

// crowning returns a sidecar in which a variant has the crown of [decodeKey].
func crowning(t *testing.T, name string) string {
	e, _ := catalogue.Named(name)
	src, err := e.Emit(nil)
	must(t, err)
	r := plantedResults(t)
	r.Crowns[decodeKey] = sidecar.Crown{Variant: name, ISA: e.ISA.Name, Schedule: e.Schedule.String(), Hash: src.Hash()}
	return sidecarOf(t, r)
}

func TestListCheckAndDumpHaveASearchedVariant(t *testing.T) {
	onlyAVX2(t)
	name := searchedOnly(t)
	part, path := name[:len(name)-1], crowning(t, name)
	all := list(t, "--tune-file", path)
	if v := all[len(all)-1]; v.Name != name || v.Schedule != searchedSchedule || !v.Usable || !slices.Equal(v.Slots, []string{decodeKey}) {
		t.Errorf("got %+v", v)
	}
	for _, flags := range [][]string{{"--match", name}, {"--match", part, "--tune-file", path}} {
		wantText(t, crown(t, append([]string{"kernels", "check"}, flags...)...).stdout, "avx2: 1 of 1 variants")
		dir := t.TempDir()
		dumped(t, dir, append(flags, "--target", "amd64")...)
		text := readFile(t, filepath.Join(dir, name+".s"))
		if wantText(t, text, "w: pointer to input", name+": "+searchedSchedule); !strings.HasPrefix(text, "// The argument block") {
			t.Errorf("the dump starts with %.100q", text)
		}
	}
	wantFailure(t, 1, "no variant's name contains", "kernels", "check", "--match", part)
	wantFailure(t, 1, "no variant's name contains", "kernels", "dump", "--target", "amd64", "--match", part, "-o", t.TempDir())
	wantFailure(t, 1, "no variant's name contains", "kernels", "dump", "--target", "amd64", "--match", name, "-m", "random:tiny-llama:Q8_0", "-o", t.TempDir())
	wantText(t, dumpOf(t, "arm64", "matmul_q4_0_neon_16x1p4.s"), "prefetch w +4096")
}

func TestCheckAndDumpHaveAGPUsSearchedVariant(t *testing.T) {
	cuda().run(t, "searched", func(t *testing.T) {
		device, err := gpus.Choose("cuda")
		must(t, err)
		base, _ := device.Target.Base("add_gpu")
		space, err := device.Target.Space(base, abi.Any)
		must(t, err)
		e := space.Neighbours(base)[0]
		shader, err := e.Emit(device.Target, nil)
		must(t, err)
		path := sidecarOf(t, sidecar.Results{Box: device.Box, Crowns: map[string]sidecar.Crown{"Add": {Variant: e.Name(), Hash: shader.Hash}}})
		for _, flags := range [][]string{{"--match", e.Name()}, {"--match", "add_gpu_", "--tune-file", path}} {
			wantText(t, crown(t, append([]string{"kernels", "check", "--device", "cuda"}, flags...)...).stdout, ": 1 of 1 variants")
			dir := t.TempDir()
			dumped(t, dir, append(flags, "--target", "ptx", "--this-gpu")...)
			wantSame(t, "the dump", readFile(t, filepath.Join(dir, e.Name()+".ptx")), string(shader.Code))
		}
	})
}

func TestPinTakesASchedule(t *testing.T) {
	onlyAVX2(t)
	want, pin := crown(t, logitsOn("cpu")...).stdout, decodeKey+"="+searchedSchedule+",SiLU=column: tile(2) lanes(8)"
	wantSame(t, "the logits", crown(t, logitsOn("cpu", "--pin", pin)...).stdout, want)
	wantText(t, crown(t, "tune", "show", "--pin", pin, "--tune-file", sidecarOf(t, plantedResults(t))).stdout, "--pin gives it to "+searchedOnly(t))
	for schedule, reason := range map[string]string{
		"row: tile(3) lanes(8)": "row tile is 3, and must be one of", "row: tile(2) lanes(8); moon: tile(2)": "the nearest schedule is", "row: frob": `no role "frob"`,
	} {
		wantFailure(t, 1, reason, logitsOn("cpu", "--pin", decodeKey+"="+schedule)...)
	}
}

func TestATuneFromScratchNeedsNoGoAndCrownsWhatTheBinaryLacks(t *testing.T) {
	needAssembly(t)
	t.Setenv("PATH", "")
	const tokens = "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23"
	logits := func(policy string) outcome {
		return crown(t, "logits", "-m", tiny, "-c", "32", "--tokens", tokens, "-o", "-", "--tune", policy)
	}
	var crowns []status.Entry
	searched := func(e status.Entry) bool { _, linked := override.Linked(e.Winner); return !linked }
	for tunes := 0; !slices.ContainsFunc(crowns, searched); tunes++ { // A whole pass may take a tiny model's small gains back.
		if tunes == 20 {
			t.Fatalf("the binary has all of %+v", crowns)
		}
		crown(t, "tune", "--from-scratch", "-m", tiny, "-c", "32")
		crowns = shown(t)[0].Crowns
	}
	o := logits("require")
	wantText(t, o.stderr, fmt.Sprintf(", %d of ", len(crowns)))
	wantSame(t, "the logits", o.stdout, logits("off").stdout)
}

func TestTuneNeedsNoModel(t *testing.T) {
	home := isolate(t)
	o := crown(t, "tune", "--budget", "1ms", "-ub", "1", "-c", "32", "-t", "2")
	wantText(t, o.stdout, "1 searches in", "_K/one", "undecided after 1 rounds", "no time is left for random:llama-3.2-1b:Q4_0")
	if _, err := os.Stat(filepath.Join(home, "crown.tune.json")); err == nil {
		t.Error("a race of one round was saved")
	}
	if testenv.Full() {
		crown(t, "tune", "-ub", "1", "-c", "32", "--budget", "10m")
		wantText(t, readFile(t, filepath.Join(home, "crown.tune.json")), "Q6_K/one", "Q4_0/one", "Q8_0/one")
	}
}

func TestOnlyATuneFailsForWantOfASidecar(t *testing.T) {
	isolate(t)
	damaged := writeFile(t, `{"version": 1, "resu`)
	wantText(t, crown(t, "kernels", "list", "--tune-file", damaged).stderr, "not a whole sidecar")
	wantText(t, crown(t, "run", "-m", tiny, "-n", "0", "--tune-file", damaged).stderr, "using defaults")

	t.Setenv("CROWN_HOME", damaged) // in which nothing can be made
	wantText(t, crown(t, "run", "-m", tiny, "-ub", "1", "--tune", "auto", "--raw", "-p", "a", "-n", "1").stderr, "the crowns were not saved")
	if o := callWith(t.Context(), nil, "tune", "-m", tiny, "-ub", "1"); o.status != 1 {
		t.Errorf("got %+v", o)
	}
}

func TestListAndCheckFollowTheCeiling(t *testing.T) {
	isolate(t)
	all, portable := list(t, "--isa", "portable"), 0
	for _, v := range all {
		if v.Usable != (v.ISA == "portable") {
			t.Errorf("got %+v", v)
		} else if v.Usable {
			portable++
		}
	}
	if len(all) != len(kernelsgen.Variants()) {
		t.Errorf("%d variants are listed", len(all))
	}
	want := fmt.Sprintf("portable: %d of %[1]d variants equal the interpreter\n", portable)
	_, report, _ := strings.Cut(crown(t, "kernels", "check", "--isa", "portable", "--device", "cpu").stdout, " with portable\n")
	wantSame(t, "check", report, want)
}

// dumped returns a dump's files.
func dumped(t *testing.T, dir string, flags ...string) (paths []string) {
	t.Helper()
	o := crown(t, append([]string{"kernels", "dump", "-o", dir}, flags...)...)
	paths, _ = filepath.Glob(filepath.Join(dir, "*"))
	wantText(t, o.stderr, fmt.Sprintf("wrote %d files", len(paths)))
	return paths
}

func TestDump(t *testing.T) {
	isolate(t)
	for target, want := range map[string][2]string{
		"ir": {".ir", "kernel"}, "go": {".go", "func "}, "amd64": {".s", "TEXT"}, "arm64": {".s", "TEXT"}, "spirv": {".spv", "\x03\x02\x23\x07"},
	} {
		paths := dumped(t, t.TempDir(), "--target", target, "--match", "rmsnorm")
		if i := slices.IndexFunc(paths, func(path string) bool { return filepath.Ext(path) == want[0] }); i < 0 {
			t.Errorf("%s: got %v", target, paths)
		} else {
			wantText(t, readFile(t, paths[i]), want[1])
		}
	}
	names := strings.Join(dumped(t, t.TempDir(), "--target", "ir", "-m", tiny), " ")
	if wantText(t, names, "matmul_q4_0"); strings.Contains(names, "q5_0") {
		t.Errorf("a model without Q5_0 gives %s", names)
	}
}

func TestDumpKeepsAnEdit(t *testing.T) {
	isolate(t)
	dir, flags := t.TempDir(), []string{"--target", "go", "--match", "rmsnorm"}
	plain := dumped(t, dir, flags...)
	if all := dumped(t, dir, append(flags, "--passes")...); len(all) <= len(plain) {
		t.Errorf("--passes gives only %v", all)
	}
	must(t, os.WriteFile(plain[0], []byte("edited"), 0o666))
	wantFailure(t, 1, "exists and differs", append([]string{"kernels", "dump", "-o", dir}, flags...)...)
	wantSame(t, "the edit", readFile(t, plain[0]), "edited")
}
