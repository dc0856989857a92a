package dispatch

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/tune/sidecar"
)

func TestADefaultIsOfTheHighestInstructionSet(t *testing.T) {
	usable := isa.Usable()
	for n := range usable {
		table := ForCPU(usable[:n+1], 1)
		if len(table.Tunables) == 0 {
			t.Fatalf("%s has no tunables", usable[n])
		}
		for _, tunable := range table.Tunables {
			if best := tunable.Candidates[0]; tunable.Default.ISA != best.ISA || n > 0 && best.ISA == "portable" {
				t.Errorf("up to %s, %v has the default %s and the candidate %s", usable[n], tunable, tunable.Default.Name, best.Name)
			}
		}
	}
}

type oneDevice struct {
	Executor
	table *Table
}

func (d oneDevice) Tables() []*Table { return []*Table{d.table} }

func TestResolveOnAGPU(t *testing.T) {
	key := Key{Kernel: "MatMul", Format: "Q4_0", Class: abi.One}
	for name, c := range map[string]struct {
		options Options
		hash    string
		check   error
		want    Source
		emits   bool
	}{
		"crown":     {hash: "new", want: Crowned, emits: true},
		"changed":   {hash: "old", want: ByDefault, emits: true},
		"wrong":     {hash: "new", check: errors.New("wrong"), want: ByDefault, emits: true},
		"tune off":  {hash: "new", options: Options{Tune: "off"}, want: ByDefault},
		"later pin": {hash: "new", options: Options{Pin: "MatMul="}, want: Pinned},
	} {
		t.Run(name, func(t *testing.T) {
			var emitted []string
			emit := func(e gpu.Entry) (string, error) { emitted = append(emitted, e.Name()); return "new", nil }
			table := ForGPU(sidecar.Box{Device: "cuda"}, gpu.CUDA(80), gpu.Entries(), emit, func(gpu.Entry) error { return c.check }).Table
			table.Needs = func(k Key) bool { return k == key }
			tunable := table.Tunable(key)
			other, _, err := tunable.Variant(tunable.Space.Neighbours(tunable.Default.Name)[0])
			if err != nil {
				t.Fatal(err)
			}
			if c.want == Pinned {
				c.options.Pin += other.Name + ",matmul/q4_0=" + tunable.Default.Name
			}
			file := sidecar.File{Results: []sidecar.Results{{Box: table.Box, Crowns: map[string]sidecar.Crown{key.String(): {Variant: other.Name, Hash: c.hash}}}}}
			text, err := file.Encode()
			m := Tuning{Executor: oneDevice{table: table}, TuneFile: filepath.Join(t.TempDir(), "crown.tune.json")}
			if err := errors.Join(err, os.WriteFile(m.TuneFile, text, 0o666), Resolve(m, c.options, io.Discard)); err != nil {
				t.Fatal(err)
			}
			if tunable.Source != c.want || (tunable.Selected == other) != (c.want == Crowned) {
				t.Errorf("%s is selected, from the source %d", tunable.Selected.Name, tunable.Source)
			}
			if slices.Equal(emitted, []string{other.Name}) != c.emits {
				t.Errorf("it emitted %v", emitted)
			}
		})
	}
}
