package settings

import (
	"fmt"
	"math"
	"slices"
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

func TestShares(t *testing.T) {
	for text, want := range map[string]string{
		"3,1": "[3 1]", "0/0.5/0": "[0 0.5]", "0,0": "[] <nil>", "1,,1": "must be", "-1,2": "must be", "NaN": "must be", "Inf": "must be", "1e99": "must be",
	} {
		_, err := TensorSplit.Parse(text)
		if got := fmt.Sprint(Shares(text), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzShares(f *testing.F) {
	for _, text := range []string{"3,1", "0/1e-50", "inf,0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s := Shares(text); s != nil && !(slices.Min(s) >= 0 && s[len(s)-1] > 0 && slices.Max(s) <= math.MaxFloat32) {
			t.Errorf("%q is %v", text, s)
		}
	})
}
