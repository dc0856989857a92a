package gpu_test

import (
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/testing/sass"
	"github.com/crown/crown/ir/kernels"
)

func TestDecodeAttentionLoadsSixteenBytesAtATime(t *testing.T) {
	for _, dim := range []int{64, 128} {
		e, _ := gpu.Attention(kernels.Heads{Dim: dim, Group: 4}, false)
		shader, err := e.Emit(gpu.CUDA(80), nil)
		if err != nil {
			t.Fatal(err)
		}
		k := sass.Assemble(t, shader.Code, 90)
		if wide, halves := k.Code.Count("LDG.128"), k.Code.Count("LDG.U16"); wide < 16 || halves > 0 || k.Code.Count("LDG.64") > 0 || k.Spills > 0 {
			t.Errorf("%s has %d loads of 16 bytes, %d of 2, and spills %d bytes", e.Name(), wide, halves, k.Spills)
		}
	}
}

func TestAttentionOfOtherShapes(t *testing.T) {
	for i, h := range []kernels.Heads{
		{Dim: 96, Group: 1}, {Dim: 128, Group: 8, Keys: kernels.Q8, Values: kernels.Q8}, {Dim: 32, Group: 18}, {Dim: 256, Group: 3, Keys: kernels.Q4, Values: kernels.Q4},
	} {
		bed := bedNamed([]string{"baseline", "sm_80"}[i%2])
		e, _ := gpu.Attention(h, false)
		c := newCandidate(t, e, bed.device)
		c.trials = []trial{draw(t, e, 2)}
		t.Run(e.Name(), func(t *testing.T) { bed.check(t, []candidate{c}) })
	}
}

func TestAttentionFitsTheLeastSharedMemory(t *testing.T) {
	for _, h := range []kernels.Heads{{Dim: 32, Group: 1}, {Dim: 64, Group: 2}, {Dim: 64, Group: 8}, {Dim: 160, Group: 5}, {Dim: 512, Group: 4}, {Dim: 64, Group: 24}} {
		for _, prompt := range []bool{false, true} {
			e, _ := gpu.Attention(h, prompt)
			if k, err := e.Lower(gpu.Baseline().GPU, nil); err != nil || k.Workspace() > 0 {
				t.Errorf("%s does not fit: %v", e.Name(), err)
			}
		}
	}
}
