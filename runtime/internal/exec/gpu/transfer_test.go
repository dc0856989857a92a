package gpu_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func TestPagesHaveTheCPUsLayoutThoughHeadsAreSplit(t *testing.T) {
	cutest.Install(t)
	driver := must(gpus.Open("cuda", ""))
	defer func() { _ = driver.Close() }()
	g := must(arch.Load(must(synth.Build(synth.Tiny("llama"), "F16", 1)), 0)).Graph
	const pages = 400 // which is more than the staging buffer holds
	p := graph.Placement{Tokens: 64, Selected: 1, Context: 96, Layout: graph.Layout{Pages: pages}, ISAs: isa.Usable(), Threads: 1, BatchThreads: 1, Release: func([]byte) {}}
	reference := onCPU(t, g, p)
	d := must(gpu.Open(&awkward{Driver: driver, target: driver.Info().Target, bindingBytes: pages * 6000}).Load(t.Context(), g, p))
	defer func() { _ = d.Close() }()
	size := d.ElementBytes(graph.Pages)
	move := func(d graph.Executor, toDevice bool, indexes []int32, data []byte) []byte {
		must(0, d.Transfer(graph.Transfer{ToDevice: toDevice, Indexes: indexes, Data: slices.Collect(slices.Chunk(data, size))}))
		return data
	}
	logits := func(d graph.Executor, b *graph.Batch) []float32 {
		must(0, d.Forward(b))
		return d.Logits(0)
	}

	s, b := kv.New(p.Layout, nil, nil).NewSequence(p.Context), &graph.Batch{Selected: []int32{0}}
	var tokens []int32
	for i := range int32(65) {
		tokens = append(tokens, 3*i)
	}
	s.Append(b, tokens[:64])
	logits(reference, b)
	move(d, true, []int32{0, 1}, move(reference, false, []int32{0, 1}, make([]byte, 2*size)))
	b = &graph.Batch{Selected: []int32{0}}
	s.Append(b, tokens[64:])
	if distance := squaredError(logits(d, b), logits(reference, b)); !(distance <= 5e-4) {
		t.Errorf("after the CPU's pages, the normalized squared error is %.2g", distance)
	}

	var indexes []int32
	for i := range int32(pages) {
		indexes = append(indexes, (i+150)%pages)
	}
	noise := make([]byte, pages*size)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	move(d, true, indexes, noise)
	if !bytes.Equal(move(d, false, indexes, make([]byte, len(noise))), noise) || !bytes.Equal(move(d, false, indexes[399:], make([]byte, size)), noise[399*size:]) {
		t.Error("other bytes have come back")
	}
}
