package catalogue

import (
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/tune/sidecar"
)

func TestAGPUsDefaultsGoByItsModel(t *testing.T) {
	e, _ := gpu.Named("add_gpu_columnlanes64")
	results := func(model, variant string) sidecar.Results {
		crown := sidecar.Crown{Variant: variant, Schedule: e.Schedule.String()}
		return sidecar.Results{Box: sidecar.Box{Device: "cuda", Model: model, Driver: "old"}, Crowns: map[string]sidecar.Crown{"Add": crown}}
	}
	shipped := []sidecar.Results{results("A", e.Name())}
	if crownsOn(shipped, sidecar.Box{Device: "cuda", Model: "A", Driver: "new"}) == nil || crownsOn(shipped, sidecar.Box{Device: "vulkan", Model: "A"}) != nil {
		t.Error("the crowns do not go by the API and the model alone")
	}
	if err := checkGPU(results("B", e.Name()), shipped); err != nil {
		t.Error(err)
	}
	for _, bad := range []sidecar.Results{results("A", e.Name()), results("B", "gone_gpu"), results("B", "add_gpu")} {
		if checkGPU(bad, shipped) == nil {
			t.Errorf("%+v passes", bad)
		}
	}
}
