package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestDeviceNames(t *testing.T) {
	for text, want := range map[string]string{
		"CUDA": "cuda []", "none": "cpu []", "Vulkan0": "vulkan [0]", "MTL0": "metal [0]", "CUDA10, cuda2": "cuda [10 2]",
		"cuda0,cuda0": "must name cuda0 only once", "cuda0,vulkan1": "must name GPUs of one API",
		"cuda-1": "must be one of", "cuda01": "must be one of", "cuda0,": "must be one of", "cpu0": "must be one of", "cuda,cuda1": "must be one of",
	} {
		name, err := Device.Parse(text)
		kind, indexes := SplitDevice(name)
		if got := fmt.Sprintln(kind, indexes, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzDeviceNames(f *testing.F) {
	for _, text := range []string{"auto", "CUDA1,CUDA0", "MTL0", "cuda99999999999999999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := Device.Parse(text)
		if again, _ := Device.Parse(name); err == nil && again != name {
			t.Errorf("%q is %q, and that is %q", text, name, again)
		}
	})
}
