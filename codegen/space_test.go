package codegen_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func mustParse(t *testing.T, text string) codegen.Schedule {
	t.Helper()
	s, err := codegen.ParseSchedule(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAScheduleParsesAsItPrints(t *testing.T) {
	const text = "block: dequantize matrix stage(4) unroll(8); row: grid adjacent inner streams(2) tile(3) lanes(8) sums(2); " +
		"prefetch w +1024; blocks = 8; compensate; staged; block(64)"
	want := codegen.Schedule{
		Axes: splits{
			"block": {Dequantize: true, Matrix: true, Stage: 4, Unroll: 8},
			"row":   {Grid: true, Adjacent: true, Inner: true, Streams: 2, Tile: 3, Lanes: 8, Sums: 2},
		},
		Prefetch: map[string]int{"w": 1024}, Sizes: map[string]int{"blocks": 8}, Compensate: true, Staged: true, Block: 64,
	}
	if got := mustParse(t, text); want.String() != text || got.String() != text || got.Axes["row"] != want.Axes["row"] {
		t.Errorf("got {%v}, want {%v}", got, want)
	}
	if got := mustParse(t, " staged ;token :tile(4)  ; row: lanes(8) tile(1)").String(); got != "row: lanes(8); token: tile(4); staged" {
		t.Errorf("got %q", got)
	}
}

func TestBadSchedulesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"": "gives no role", "row:": "gives no role", "row: tile": "positive number", "row: tile(0)": "positive number", "row: tile(-1)": "not a role",
		"row: tile(2) tile(4)": "twice", "row: grid(2)": "no number", "row: staged": `no role "staged"`, "tile(2)": `no role "tile"`,
		"row: tile(99999999999999999999)": "not a role", "prefetch w": "no role", strings.Repeat("x", 2000): "the most is 1024",
	} {
		if _, err := codegen.ParseSchedule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

var vnni = codegen.Target{Lanes: 4, Dot: codegen.DotQuads}

// matMulSpace has a tile of up to 32 rows and 4 tokens.
func matMulSpace(t *testing.T, format string, tokens int) (*kernels.Kernel, *codegen.Space, codegen.Use) {
	f, _ := quant.Lookup(format)
	use := codegen.Use{
		Steps: map[string][]int{"row": {16, 32}, "token": {1, 2, 4}}, Sizes: map[string]int{"rows": 64, "tokens": tokens, "blocks": 8},
		Streamed: []string{"w"}, Panel: quant.PanelRows,
	}
	k := kernels.MatMul(f)
	return k, codegen.SpaceOf(irtest.IR(t, k), mustParse(t, "row: tile(4) lanes(4)"), vnni, 32, use), use
}

func TestASpaceFollowsFromTheDescription(t *testing.T) {
	_, space, _ := matMulSpace(t, "Q4_K", 8)
	var got []string
	for _, c := range space.Choices {
		got = append(got, c.Subject+" "+string(c.Role))
	}
	if want := []string{"group unroll", "min unroll", "row tile", "row streams", "row inner", "token tile", "weight sums", "w prefetch"}; !slices.Equal(got, want) {
		t.Errorf("the choices are %q, want %q", got, want)
	}
	for text, want := range map[string]string{
		"row: tile(4) lanes(4); token: tile(1000000)": "token tile is 1000000", "row: tile(4) lanes(4); block: unroll(2)": "cannot vary",
		"row: tile(4)": "lacks one that it needs", "row: streams(4) tile(8) lanes(4)": "128 at a step",
		"row: tile(8) lanes(4); token: tile(4); group: unroll(8)": "writes out",
	} {
		if err := space.Check(mustParse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%s}: got %v, want %q", text, err, want)
		}
	}
}

func TestAnyWalkInASpaceKeepsTheBitsAndItsTag(t *testing.T) {
	for seed := range seeds(12) {
		source := irtest.NewSource(seed)
		k, space, _ := matMulSpace(t, irtest.Pick(source, "Q4_0", "Q8_0", "Q4_K", "F16"), 8)
		s := space.Base
		for range 8 {
			s = irtest.Pick(source, space.Neighbours(s)...)
		}
		if back, ok := space.ParseTag(space.Tag(s, space.Base), space.Base); !ok || back.String() != s.String() || space.Check(s) != nil {
			t.Errorf("{%v} has the tag %s, which gives {%v}; %v", s, space.Tag(s, space.Base), back, space.Check(s))
		}
		source.Steps = emit.Steps(s)
		wantSameBits(t, irtest.IR(t, k), s, vnni, irtest.Draw(t, k, source))
	}
}

func TestInterchangeSwapsTwoLoops(t *testing.T) {
	k, space, _ := matMulSpace(t, "Q4_0", 8)
	var order []string
	for n := range ir.Walk(mustLower(t, irtest.IR(t, k), space.Base.With("row", codegen.Inner, 1), vnni).Body) {
		if n.Op == ir.OpLoop {
			order = append(order, n.Loop.Axis)
		}
	}
	if !slices.Equal(order, []string{"token", "row", "block"}) {
		t.Errorf("the loops are %v", order)
	}
	if _, err := codegen.Lower(irtest.IR(t, k), space.Base.With("token", codegen.Inner, 1), vnni, nil); err == nil || !strings.Contains(err.Error(), "cannot go inward") {
		t.Errorf("an axis went inside a fold: %v", err)
	}
}

func TestSumsShortenTheChainOfDots(t *testing.T) {
	k, space, _ := matMulSpace(t, "Q4_0", 1)
	for sums, want := range map[int]int{1: 8, 2: 4, 4: 2} {
		chain, longest := map[*ir.Node]int{}, 0
		for n := range ir.Walk(mustLower(t, irtest.IR(t, k), space.Base.With("weight", codegen.Sums, sums), vnni).Body) {
			if n.Op == ir.OpDot4 {
				chain[n] = chain[n.Args[2]] + 1
				longest = max(longest, chain[n])
			}
		}
		if longest != want {
			t.Errorf("with %d sums the longest chain has %d dots, want %d", sums, longest, want)
		}
	}
}

func TestTheCostModelKnowsReuseRegistersAndMemory(t *testing.T) {
	for _, c := range []struct {
		why               string
		tokens, registers int
		better, worse     string
	}{
		{"tokens share a tile's weights", 120, 32, "token: tile(4)", "token: tile(1)"},
		{"a tile must fit the registers", 120, 12, "token: tile(1)", "token: tile(4)"},
		{"padding is wasted", 1, 32, "token: tile(1)", "token: tile(2)"},
		{"decoding waits for memory", 1, 32, "prefetch w +2048", "token: tile(1)"},
	} {
		k, space, use := matMulSpace(t, "Q8_0", c.tokens)
		model, err := codegen.NewModel(irtest.IR(t, k), space.Base, vnni, c.registers, use)
		if err != nil {
			t.Fatal(err)
		}
		cost := func(text string) float64 { return model.Cost(mustParse(t, space.Base.String()+"; "+text)) }
		if cost(c.better) >= cost(c.worse) {
			t.Errorf("%s, but {%s} costs %.0f and {%s} %.0f", c.why, c.better, cost(c.better), c.worse, cost(c.worse))
		}
	}
}

func TestASizeBecomesAConstant(t *testing.T) {
	k, space, _ := matMulSpace(t, "Q4_0", 1)
	source := irtest.NewSource(0)
	source.Steps, source.Largest = emit.Steps(space.Base), true
	args := irtest.Draw(t, k, source)
	blocks := args.Int("blocks")
	unrolled := space.Base.With("block", codegen.Unroll, blocks)
	for n := range ir.Walk(wantSameBits(t, irtest.IR(t, k), unrolled.With("blocks", codegen.Size, blocks), vnni, args).Body) {
		if n.Op == ir.OpLoop && n.Loop.Axis == "block" {
			t.Error("the blocks are still a loop")
		}
	}
	for want, s := range map[string]codegen.Schedule{"not known to be a multiple": unrolled, "sets width to 3": space.Base.With("width", codegen.Size, 3)} {
		if _, err := codegen.Lower(irtest.IR(t, k), s, vnni, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("{%v}: got %v, want %q", s, err, want)
		}
	}
}
