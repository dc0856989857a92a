package gpu_test

import (
	"context"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
)

// The first graph looks a token up in a table, and the second also projects that row by the table and by a matrix of its own.
func TestGraphsThatNameOneMatrixHoldItOnce(t *testing.T) {
	const width, matrixBytes = 256, 4 * 256 * 256
	identity := func(name string) *graph.Matrix {
		m := &graph.Matrix{Name: name, Rows: width, Columns: width, Data: make([]byte, matrixBytes)}
		m.Format, _ = quant.Lookup("F32")
		for i := range width {
			m.Data[4*i*(width+1)+3] = 0x40 // a 2 on the diagonal
		}
		return m
	}
	table, own := identity("table"), identity("own")
	first, second := new(graph.Graph), new(graph.Graph)
	first.Logits = first.Select(first.Embed(table))
	second.Logits = second.Project(second.Project(second.Select(second.Embed(table)), graph.Linear{Matrix: table}), graph.Linear{Matrix: own})

	check := func(t *testing.T, load func(context.Context, *graph.Graph, graph.Placement) (graph.Executor, error), free func() int) {
		repacked, empty := 0, free()
		p := graph.Placement{
			Tokens: 1, Selected: 1, Context: 32, Layout: graph.Layout{Pages: 1}, ISAs: isa.Usable(), Threads: 1, BatchThreads: 1,
			Release: func([]byte) { repacked++ },
		}
		wantRow := func(d graph.Executor, value float32) {
			t.Helper()
			must(0, d.Forward(&graph.Batch{Tokens: []int32{7}, Positions: []int32{0}, Runs: []graph.Run{{To: 1}}, Selected: []int32{0}}))
			want := make([]float32, width)
			want[7] = value
			if !slices.Equal(d.Logits(0), want) {
				t.Errorf("the row starts %v, want only %v at 7", d.Logits(0)[:8], value)
			}
		}
		a, b := must(load(t.Context(), first, p)), must(load(t.Context(), second, p))
		if held := (empty - free()) / matrixBytes; held != 2 || repacked != 2 {
			t.Errorf("the device holds %d matrices and has repacked %d, want 2", held, repacked)
		}
		wantRow(a, 2)
		must(0, a.Close())
		wantRow(b, 8)
		must(0, b.Close())
		if free() != empty {
			t.Errorf("%d bytes are still held", empty-free())
		}
	}
	t.Run("cpu", func(t *testing.T) {
		host := cpu.Open(1 << 30)
		defer host.Close()
		check(t, host.Load, func() int { return host.Room(new(graph.Graph), graph.Placement{}) })
	})
	t.Run("vulkan", func(t *testing.T) {
		vktest.Setenv(t, vktest.Discrete)
		dev := gpu.Open(must(gpus.Open("vulkan", "")))
		defer func() { _ = dev.Close() }()
		check(t, dev.Load, dev.Free)
	})
}
