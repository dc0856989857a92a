package dispatch

import (
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/tune/sidecar"
)

func TestAShippedCrownIsAGPUsDefault(t *testing.T) {
	target, usual := gpu.CUDA(80), shippedGPU
	defer func() { shippedGPU = usual }()
	base, _ := target.Named("add_gpu")
	for lanes, want := range map[int]string{64: "add_gpu_columnlanes64", 1 << 20: "add_gpu"} {
		shippedGPU = func(sidecar.Box) map[string]sidecar.Crown {
			return map[string]sidecar.Crown{"Add": {Schedule: base.Schedule.With("column", codegen.Lanes, lanes).String()}}
		}
		add := ForGPU(sidecar.Box{}, target, nil, nil, nil).Add(base, abi.Any)
		if add.Default.Name != want || add.Selected != add.Default {
			t.Errorf("with %d lanes the default is %s, want %s", lanes, add.Default.Name, want)
		}
	}
}
