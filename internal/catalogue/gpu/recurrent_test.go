package gpu_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func TestRecurrentKernelsHaveSpaces(t *testing.T) {
	device := gpu.CUDA(80)
	for name, choices := range map[string][]string{
		"deltabatch_128_gpu": {"columnlanes", "columntile", "depthlanes", "depth8", "celllanes", "celltile"},
		"convolvebatch_gpu":  {"channellanes", "channeltile", "timelanes", "timetile"},
	} {
		e, _ := device.Named(name)
		neighbours := spaceOf(t, device, e, abi.Any).Neighbours(e)
		for _, choice := range choices {
			if !slices.ContainsFunc(neighbours, func(e gpu.Entry) bool { return strings.Contains(e.Tag, choice) }) {
				t.Errorf("no neighbour of %s varies %s", name, choice)
			}
		}
	}
}

func TestRandomRecurrentSchedulesAreRight(t *testing.T) {
	beds, walks := []string{"sm_80"}, 2
	if testenv.Full() {
		beds, walks = []string{"sm_80", "lavapipe8", "apple7"}, 4
	}
	for i, name := range beds {
		bed, random := bedNamed(name), rand.New(rand.NewPCG(uint64(i), 1))
		bed.sms = nil // A searched variant may spill.
		var all []candidate
		for _, name := range slices.Repeat([]string{"deltabatch_32_gpu", "deltabatch_96_gpu", "convolvebatch_gpu"}, walks) {
			base, _ := bed.device.Named(name)
			c := newCandidate(t, walk(t, bed.device, base, random, func(gpu.Entry) bool { return true }), bed.device)
			c.trials = []trial{draw(t, c.Entry, 1+len(all))}
			all = append(all, c)
		}
		bed.check(t, all)
	}
}

func TestTheDeltaRuleLeavesItsStateAloneBetweenTokens(t *testing.T) {
	k, err := gpu.Delta(128).Lower(gpu.CUDA(80).GPU, nil)
	if err != nil {
		t.Fatal(err)
	}
	found := false
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop || n.Loop.Axis != "time" {
			continue
		}
		found = true
		for inner := range ir.Walk(n.Loop.Body) {
			if inner.Buffer != nil && inner.Buffer.Name == "state" {
				t.Fatalf("each token has a %v of the state in device memory", inner.Op)
			}
		}
	}
	if !found {
		t.Error("there is no loop over tokens")
	}
}
