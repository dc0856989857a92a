package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/tune/sidecar"
)

const decodeKey = "MatMul/Q4_0/one"

// plantedResults hold on this CPU: a crown for the slot's default, and a knob.
func plantedResults(t *testing.T) sidecar.Results {
	m, err := runtime.Open(t.Context(), tiny, runtime.Options{Context: 32, Tune: "off"})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	r := sidecar.Results{Box: m.Tuning().Box, Crowns: map[string]sidecar.Crown{}, Refused: map[string]string{}}
	for _, c := range m.Tuning().Tunables() {
		if v := c.Default; c.String() == decodeKey {
			r.Crowns[decodeKey] = sidecar.Crown{Variant: v.Name, ISA: v.ISA, Schedule: v.Schedule, Hash: v.Hash, Race: sidecar.Race{
				Noise: 0.012, Noisy: true, Default: "slow", Model: "raced.gguf", PassGain: 1.37, Bytes: 900, MACs: 1600,
				Tried: 57, Trace: []sidecar.Step{{Tried: 1, Best: 200}, {Tried: 9, Best: 100}},
				Timings: map[string]int64{v.Name: 100, "near": 125, "slow": 200},
			}}
		}
	}
	r.Knobs = map[string]sidecar.Knob{"micro-batch": {Value: 128, CPUs: cores.Logical()}}
	return r
}

func sidecarOf(t *testing.T, results ...sidecar.Results) string {
	text, err := (&sidecar.File{Results: results}).Encode()
	must(t, err)
	return writeFile(t, string(text))
}

func shown(t *testing.T, flags ...string) (all []status.Section) {
	t.Helper()
	must(t, json.Unmarshal([]byte(crown(t, append([]string{"tune", "show", "--json"}, flags...)...).stdout), &all))
	return all
}

func editCrown(change func(*sidecar.Crown)) func(*sidecar.Results) {
	return func(r *sidecar.Results) {
		c := r.Crowns[decodeKey]
		change(&c)
		r.Crowns[decodeKey] = c
	}
}

func TestShowExplainsACrown(t *testing.T) {
	home := isolate(t)
	wantText(t, crown(t, "tune", "show").stdout, "does not exist", "no crowns, so the defaults serve; run `crown tune`")
	r := plantedResults(t)
	other := list(t)[0]
	r.Refused = map[string]string{other.Name: other.Hash, "retired": "00"}
	text := strings.Join(strings.Fields(crown(t, "tune", "--tune-file", sidecarOf(t, r), "show").stdout), " ")
	wantText(t, text, decodeKey+" used "+r.Crowns[decodeKey].Variant+" 57 2.00× 1.25× 1.2% noisy 1.37× raced.gguf", "micro-batch used 128 0 - -",
		"tunable schedule "+decodeKey+" "+r.Crowns[decodeKey].Schedule,
		other.Name+" was refused: it gave wrong results", "retired was refused, which no longer holds")
	if e, c := shown(t, "--tune-file", sidecarOf(t, r))[0].Crowns[0], r.Crowns[decodeKey]; e.Schedule != c.Schedule || e.ISA != c.ISA || e.Tried != 57 {
		t.Errorf("got %+v, want %+v", e, c)
	}
	if left, _ := filepath.Glob(filepath.Join(home, "*.json*")); len(left) > 0 {
		t.Errorf("show wrote %v", left)
	}
}

func TestShowAgreesWithTheRuntime(t *testing.T) {
	isolate(t)
	type edit = func(*sidecar.Results)
	type change struct {
		edit                edit
		options             runtime.Options
		crown, knob, reason string // the causes
	}
	setKnob := func(value, cpus int) edit {
		return func(r *sidecar.Results) { r.Knobs["micro-batch"] = sidecar.Knob{Value: value, CPUs: cpus} }
	}
	crownFor := func(is func(listed) bool) edit {
		all := list(t)
		v := all[slices.IndexFunc(all, is)]
		return editCrown(func(c *sidecar.Crown) { *c = sidecar.Crown{Variant: v.Name, Hash: v.Hash} })
	}
	none, held := func(*sidecar.Results) {}, plantedResults(t).Crowns[decodeKey]
	changes := []change{
		{edit: none},
		{edit: func(r *sidecar.Results) { r.Box.Model = "Other" }, crown: "processor", knob: "processor", reason: "another processor: Other"},
		{edit: func(r *sidecar.Results) { r.Box.Driver = "7" }, crown: "driver", knob: "driver", reason: "another driver: 7"},
		{edit: func(r *sidecar.Results) { r.Box.Features = nil }, crown: "features", knob: "features", reason: "other features: none"},
		{edit: func(r *sidecar.Results) { r.Box.Features = []string{"mmx"} }, crown: "isa", knob: "isa", reason: "mmx, which this box lacks"},
		{edit: func(r *sidecar.Results) { r.Box.Device = "abacus" }, crown: "device", knob: "device", reason: "no device named abacus"},
		{edit: editCrown(func(c *sidecar.Crown) { c.Hash = "00" }), crown: "changed", reason: "its hash was 00, and is " + held.Hash},
		{edit: editCrown(func(c *sidecar.Crown) { *c = sidecar.Crown{Variant: "retired"} }), crown: "gone", reason: "no variant retired"},
		{edit: editCrown(func(c *sidecar.Crown) { c.ISA, c.Schedule = "", "" }), reason: held.Schedule}, // as in version 1
		{edit: func(r *sidecar.Results) { r.Knobs = map[string]sidecar.Knob{"chunk-bytes/one": {}} }, knob: "retired", reason: "part of each matmul's schedule"},
		{edit: crownFor(func(v listed) bool { return v.Format == "Q8_0" && v.Usable }), crown: "unfit", reason: "is not among its candidates"},
		{edit: func(r *sidecar.Results) { r.Crowns = map[string]sidecar.Crown{"Add/one": held} }, crown: "unknown", reason: "no such tunable"},
		{edit: func(r *sidecar.Results) { r.Crowns = map[string]sidecar.Crown{"Weigh/many": held} }, crown: "retired", reason: "now a part of Attend"},
		{edit: setKnob(128, 999), knob: "cpus", reason: "another number of CPUs: 999"},
		{edit: setKnob(129, cores.Logical()), knob: "unfit", reason: "[128 256 512]"},
		{edit: none, options: runtime.Options{Tune: "off"}, crown: "option", knob: "option", reason: "--tune is off"},
		{edit: none, options: runtime.Options{Pin: "matmul=" + held.Variant}, crown: "option", reason: "--pin gives"},
		{edit: none, options: runtime.Options{MicroBatch: 512}, knob: "option", reason: "--ubatch-size"},
	}
	if len(isa.Usable()) > 1 {
		portable, onlyPortable := runtime.Options{ISA: "portable"}, func(r *sidecar.Results) { r.Box.Features = []string{"portable"} }
		changes = append(changes,
			change{none, portable, "ceiling", "ceiling", "which --isa leaves out; raise --isa, or run `crown tune --isa portable`"},
			change{onlyPortable, portable, "ceiling", "", held.Variant + " needs"},
			change{onlyPortable, runtime.Options{}, "features", "features", "or give --isa portable"},
			change{edit: crownFor(func(v listed) bool { return strings.HasPrefix(v.Name, "matmul_q4_0_port") }), crown: "unfit"})
	}
	for _, c := range changes {
		r, o := plantedResults(t), c.options
		c.edit(&r)
		o.TuneFile, o.Context = sidecarOf(t, r), 512
		flags := []string{"--tune-file", o.TuneFile, "--isa", o.ISA, "--pin", o.Pin, "-ub", strconv.Itoa(o.MicroBatch), "--tune", cmp.Or(o.Tune, "use")}
		sections := slices.DeleteFunc(shown(t, flags...), status.Section.Empty)
		if s := sections[0]; len(sections) != 1 || s.Crowns[0].Cause != c.crown || s.Knobs[0].Cause != c.knob {
			t.Errorf("got %+v, want %+v", sections, c)
		}
		wantText(t, crown(t, append([]string{"tune", "show"}, flags...)...).stdout, c.reason)

		m, err := runtime.Open(t.Context(), tiny, o)
		must(t, err)
		crowned, knobbed := m.Tuning().Crowned() == 1, false
		for _, k := range m.Tuning().Knobs() {
			knobbed = knobbed || *k.Value != k.Default
		}
		must(t, m.Close())
		if s := sections[0]; crowned != (s.Crowns[0].State == dispatch.Used) || knobbed != (s.Knobs[0].State == dispatch.Used) {
			t.Errorf("of %+v the runtime took the crown: %v, and the knob: %v", s, crowned, knobbed)
		}
	}
	r := plantedResults(t)
	if all := shown(t, "--tune-file", sidecarOf(t, sidecar.Results{Box: r.Box}, r)); !all[0].Empty() || all[1].Cause != "repeated" {
		t.Errorf("a box that is there twice gives %+v", all)
	}
}

func TestARealTuneFitsTheSchemaAndTheReport(t *testing.T) {
	path := filepath.Join(isolate(t), "crown.tune.json")
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(testenv.Root(), "tune", "sidecar", "schema.json"))
	must(t, err)
	t.Chdir(t.TempDir())
	wantFailure(t, 1, "run `crown tune`", "tune", "report")
	crown(t, "tune", "-m", tiny, "-ub", "1", "-c", "32")
	before := readFile(t, path)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(before))
	must(t, err)
	must(t, schema.Validate(value))

	wantFailure(t, 1, "would replace the input", "tune", "report", "-o", path)
	wantFailure(t, 2, "no use for --model", "tune", "report", "-m", tiny)
	crown(t, "tune", "report")
	page, s := html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(readFile(t, "crown.tune.html"), "")), shown(t)[0]
	for _, e := range slices.Concat(s.Crowns, s.Knobs) {
		if wantText(t, page, e.Name, e.Winner, e.Schedule); e.State != dispatch.Used || e.OverDefault == 0 {
			t.Errorf("got %+v", e)
		}
	}
	if wantText(t, page, "Roofline", "candidates tried"); strings.Contains(page, "measured now") != (len(isa.Usable()) > 1) {
		t.Errorf("with %v the page is %s", isa.Usable(), page)
	}
	wantSame(t, "the sidecar", readFile(t, path), before)
}

func TestASidecarCannotSteerTheTerminal(t *testing.T) {
	isolate(t)
	const wild = "x\x1b[2J\r\t\a\x7f\u009b\u202e\nforged"
	r := plantedResults(t)
	race := sidecar.Race{Default: wild, Model: wild, Timings: map[string]int64{wild: 1}}
	r.Crowns["MatMul/Q4_0/few"] = sidecar.Crown{Variant: r.Crowns[decodeKey].Variant, Hash: wild, Race: race}
	r.Crowns[wild], r.Knobs[wild], r.Refused[wild] = sidecar.Crown{Variant: wild, ISA: wild, Schedule: wild, Race: race}, sidecar.Knob{Race: race}, wild
	editCrown(func(c *sidecar.Crown) { c.Race = race })(&r)
	foreign := sidecar.Results{Box: sidecar.Box{Device: "cpu", Model: wild, Features: []string{wild}, Driver: wild}, Crowns: r.Crowns}
	path := sidecarOf(t, r, foreign, sidecar.Results{Box: sidecar.Box{Device: wild}})
	for _, args := range [][]string{
		{"show", "--tune-file", path}, {"show", "--json", "--tune-file", path}, {"report", "-o", "-", "--tune-file", path},
		{"import", path}, {"import", sidecarOf(t, foreign)},
	} {
		o := callWith(t.Context(), nil, append([]string{"tune"}, args...)...)
		text := o.stdout + o.stderr
		wantText(t, text, "forged")
		if strings.ContainsAny(text, "\x1b\r\t\a\x7f\u009b\u202e") || args[0] != "report" && strings.Contains(text, "\nforged") {
			t.Errorf("%q: %q", args, text)
		}
	}
}

func TestHostileSchedulesAreRefused(t *testing.T) {
	needAssembly(t)
	want, sound, huge := crown(t, logitsOn("cpu")...).stdout, plantedResults(t), strings.Repeat("x", 2<<20)
	held := sound.Crowns[decodeKey]
	with := func(change func(*sidecar.Crown)) map[string]sidecar.Crown {
		c := held
		change(&c)
		return map[string]sidecar.Crown{decodeKey: c}
	}
	scheduled := func(text string) map[string]sidecar.Crown { return with(func(c *sidecar.Crown) { c.Schedule = text }) }
	crowd := func(n int) map[string]sidecar.Crown {
		crowns := scheduled("?")
		for i := range n {
			crowns[fmt.Sprint("MatMul/Q4_0/one/", i)] = sidecar.Crown{Variant: held.Variant, ISA: held.ISA, Schedule: held.Schedule}
		}
		return crowns
	}
	for reason, crowns := range map[string]map[string]sidecar.Crown{
		"row tile is 999999999, and must be one of": scheduled("row: tile(999999999) lanes(999999999)"),
		"is not a role":           scheduled("row: tile(99999999999999999999)"),
		"takes a positive number": scheduled("row: tile(0)"),
		"the kernel cannot vary":  scheduled(held.Schedule + "; galaxy: unroll(1000000)"),
		"2097152 bytes":           scheduled(huge),
		"x1b[2J":                  scheduled("row: \x1b[2J\x00\u202e"),
		"its schedule is that of": with(func(c *sidecar.Crown) { c.Variant = huge }),
		"its hash was xxx":        with(func(c *sidecar.Crown) { c.Hash = huge }),
		"needs xxx":               with(func(c *sidecar.Crown) { c.ISA = huge }),
		"no variant matmul_q4_0_": with(func(c *sidecar.Crown) { c.Schedule, c.Variant = "", "matmul_q4_0_"+c.ISA+"_999x99p9_group999999999" }),
		"the schedule's part":     crowd(2000),
		"and the most is 10000":   crowd(10_000),
	} {
		text, err := json.Marshal(sidecar.File{Version: sidecar.Version, Results: []sidecar.Results{{Box: sound.Box, Crowns: crowns}}})
		must(t, err)
		path := writeFile(t, string(text))
		for _, args := range [][]string{{"tune", "show"}, {"tune", "report", "-o", "-"}, {"tune", "export"}, {"tune", "import", path}, logitsOn("cpu")} {
			if args[1] != "import" {
				args = append(args, "--tune-file", path)
			}
			o := callWith(t.Context(), nil, args...)
			said, fails := html.UnescapeString(o.stdout+o.stderr), args[1] == "import" || args[1] == "export" || len(crowns) > 10_000
			if args[0] == "logits" {
				said, fails = o.stderr, false
				wantText(t, said, "using defaults")
				wantSame(t, "the logits", o.stdout, want)
			}
			if !strings.Contains(said, reason) || (o.status == 1) != fails || len(said) > 20_000+1000*len(crowns) || strings.ContainsAny(said, "\x1b\x00\u202e") {
				t.Errorf("%q: want %q, and got status %d and %d bytes: %.1000q", args, reason, o.status, len(said), said)
			}
		}
	}
}

// needAssembly isolates a test of variants that are compiled in the process.
func needAssembly(t *testing.T) {
	isolate(t)
	if len(isa.Usable()) == 1 || native.Available() != nil {
		t.Skip("only the binary's variants can run here")
	}
}

func TestImportTakesWhatHoldsAndKeepsTheRest(t *testing.T) {
	home := isolate(t)
	path := filepath.Join(home, "crown.tune.json")
	theirs, elsewhere := plantedResults(t), plantedResults(t)
	held := theirs.Crowns[decodeKey]
	elsewhere.Box.Model = "Other"
	wantFailure(t, 1, fmt.Sprintf("it is from [%v], and this box is [%v]", elsewhere.Box, theirs.Box), "tune", "import", sidecarOf(t, elsewhere))
	wantFailure(t, 1, "no crown or knob", "tune", "import", sidecarOf(t))
	wantFailure(t, 1, "not a whole sidecar", "tune", "import", writeFile(t, `{"version": 1, "resu`))
	wantFailure(t, 1, "version 3", "tune", "import", writeFile(t, `{"version": 3}`))
	wantFailure(t, 2, "is missing", "tune", "import")
	if left, _ := filepath.Glob(path + "*"); len(left) > 0 {
		t.Errorf("failures left %v", left)
	}

	kept := sidecar.Crown{Variant: "kept"}
	ours := sidecar.Results{Box: theirs.Box, Crowns: map[string]sidecar.Crown{decodeKey: {Variant: "older"}, "Attend/many": kept}}
	must(t, os.Rename(sidecarOf(t, elsewhere, ours), path))
	theirs.Crowns["Attend/many"] = sidecar.Crown{Variant: held.Variant, Hash: "00"}
	theirs.Knobs["threads/one"] = sidecar.Knob{Value: 1, CPUs: 999}
	wrong := list(t)[0]
	theirs.Refused = map[string]string{wrong.Name: wrong.Hash, "retired": "00"}
	foreign := sidecar.Results{Box: sidecar.Box{Device: "cpu", Model: "Third"}, Crowns: theirs.Crowns}
	from := sidecarOf(t, foreign, theirs)
	before := readFile(t, from)
	wantText(t, crown(t, "tune", "import", from).stdout, "took cpu "+decodeKey+": "+held.Variant+", which replaces our older",
		"took cpu micro-batch: 128\n", "took a refusal: "+wrong.Name, "left cpu Attend/many: the code of", "left the refusal of retired",
		"left cpu threads/one: raced with another number of CPUs", "left all of cpu: Third")
	ours.Crowns[decodeKey], ours.Knobs, ours.Refused = held, elsewhere.Knobs, map[string]string{wrong.Name: wrong.Hash}
	wantSame(t, "our sidecar", readFile(t, path), readFile(t, sidecarOf(t, elsewhere, ours)))
	wantSame(t, "theirs", readFile(t, from), before)
	wantText(t, crown(t, "run", "-m", tiny, "-n", "0").stderr, ", 1 of ")

	again := crown(t, "tune", "import", from)
	wantText(t, again.stdout+again.stderr, "already had cpu "+decodeKey, "took 0 into")
	wantFailure(t, 1, "would replace the input", "tune", "import", path)
}

func TestImportLeavesACrownThatEitherBoxRefused(t *testing.T) {
	isolate(t)
	plain, refusing := plantedResults(t), plantedResults(t)
	held := plain.Crowns[decodeKey]
	refusing.Refused[held.Variant] = held.Hash
	for where, files := range map[string][2]string{
		"there": {sidecarOf(t, refusing), sidecarOf(t)},
		"here":  {sidecarOf(t, plain), sidecarOf(t, sidecar.Results{Box: plain.Box, Refused: refusing.Refused})},
	} {
		wantText(t, crown(t, "tune", "import", files[0], "--tune-file", files[1]).stdout, "gave wrong results "+where)
		if got := shown(t, "--tune-file", files[1])[0]; len(got.Crowns) > 0 || len(got.Knobs) != 1 {
			t.Errorf("%s: got %+v", where, got)
		}
	}
}

func TestImportFailsIfItsOnlyCrownWasRefused(t *testing.T) {
	path, r := filepath.Join(isolate(t), "crown.tune.json"), plantedResults(t)
	held := r.Crowns[decodeKey]
	r.Knobs, r.Refused[held.Variant] = nil, held.Hash
	wantFailure(t, 1, "nothing in it holds here ("+held.Variant+" gave wrong results there)", "tune", "import", sidecarOf(t, r))
	if left, _ := filepath.Glob(path + "*"); len(left) > 0 {
		t.Errorf("the failure left %v", left)
	}
}

func TestExportHasWhatHoldsAndNothingPrivate(t *testing.T) {
	path := filepath.Join(isolate(t), "crown.tune.json")
	wantFailure(t, 1, "run `crown tune`", "tune", "export")
	const private = "/home/me/secret.gguf"
	r, want := plantedResults(t), plantedResults(t)
	held := r.Crowns[decodeKey]
	race := sidecar.Race{Tried: 30, Default: private, Model: private, Timings: map[string]int64{held.Variant: 1, "128": 2, private: 3, "matmul" + private: 4}}
	editCrown(func(c *sidecar.Crown) { c.ISA, c.Schedule, c.Race = "", "", race })(&r) // as in version 1
	r.Crowns[private], r.Refused[private] = held, held.Hash
	r.Crowns["MatMul/Q8_0/one"] = sidecar.Crown{Variant: private, ISA: held.ISA, Schedule: held.Schedule, Hash: held.Hash}
	r.Knobs = map[string]sidecar.Knob{"micro-batch": {Value: 128, CPUs: cores.Logical(), Race: race}, private: {}}
	must(t, os.Rename(sidecarOf(t, sidecar.Results{Box: sidecar.Box{Device: "cpu", Model: private}, Crowns: r.Crowns}, r), path))
	before := readFile(t, path)

	editCrown(func(c *sidecar.Crown) { c.Race = sidecar.Race{Tried: 30, Timings: map[string]int64{held.Variant: 1}} })(&want)
	want.Knobs["micro-batch"] = sidecar.Knob{Value: 128, CPUs: cores.Logical(), Race: sidecar.Race{Tried: 30, Timings: map[string]int64{"128": 2}}}
	o := crown(t, "tune", "export", "--tune", "off")
	wantSame(t, "the export", o.stdout, readFile(t, sidecarOf(t, want)))
	wantText(t, o.stderr, "left cpu MatMul/Q8_0/one", "left all of cpu", "exported 2 ")

	output, model := filepath.Join(t.TempDir(), "mine.json"), rewrite(t, func(*gguf.File) {})
	for range 2 {
		crown(t, "tune", "export", "-o", output)
	}
	wantText(t, crown(t, "tune", "import", output, "--tune-file", sidecarOf(t)).stderr, "took 2 ")
	weights := readFile(t, model)
	wantFailure(t, 1, "replaces only an earlier one", "tune", "export", "-o", model)
	wantFailure(t, 1, "would replace the input", "tune", "export", "-o", path)
	wantFailure(t, 1, "would replace the input", "tune", "export", "-o", path, "--tune-file", output)
	if readFile(t, path) != before || readFile(t, model) != weights {
		t.Error("an export changed the sidecar or the model")
	}
}

func TestListAndShowOnAGPU(t *testing.T) {
	const name = "matmul_q4_0_gpu_floats"
	var r sidecar.Results
	cuda().run(t, "sound", func(t *testing.T) {
		all := list(t, "--device", "auto")
		v := all[slices.IndexFunc(all, func(v listed) bool { return v.Name == name })]
		if v.ISA != "ptx" || !v.Usable || v.Crowned || len(all) <= len(list(t)) {
			t.Errorf("got %+v among %d", v, len(all))
		}
		r = sidecar.Results{Box: shown(t, "--device", "auto")[1].Box, Crowns: map[string]sidecar.Crown{decodeKey: {Variant: name, Hash: v.Hash}}}
		wantText(t, crown(t, "tune", "import", sidecarOf(t, r), "--device", "auto").stdout, "took cuda "+decodeKey)
		wantText(t, crown(t, "kernels", "list", "--device", "cuda").stdout, v.Hash+"  crowned for "+decodeKey)
		wantText(t, crown(t, logitsOn("cuda")...).stderr, ", 1 of ")
		wantText(t, crown(t, "tune", "show").stdout, "all set aside: --device is cpu")
	})
	cuda(cutest.Drop(name)).run(t, "wrong", func(t *testing.T) {
		t.Setenv("CROWN_TUNE_FILE", sidecarOf(t, r))
		wantText(t, crown(t, "tune", "show", "--device", "cuda").stdout, "is stale: it fails its check", "run `crown tune --device cuda`")
		wantText(t, crown(t, logitsOn("cuda")...).stderr, ", 0 of ")
	})
}

func TestListLeavesOutASoftwareGPUUnlessItIsNamed(t *testing.T) {
	isolate(t)
	if o := onLavapipe(t, nil, "kernels", "list", "--device", "auto"); o.status != 0 || strings.Contains(o.stdout, "_gpu") {
		t.Errorf("%+v", o)
	}
	wantText(t, onLavapipe(t, nil, "kernels", "list", "--device", "vulkan").stdout, "matmul_q4_0_gpu_dots")
	wantText(t, onLavapipe(t, nil, "tune", "show", "--device", "auto").stdout, "used only with --device vulkan")
}
