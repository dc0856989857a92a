package main

import (
	"path/filepath"
	"testing"
)

func TestDoctorsFlags(t *testing.T) {
	isolate(t)
	t.Setenv(asCrown, "1")
	wantFailure(t, 2, "are for --bench", "doctor", "--device", "cpu")
	wantFailure(t, 2, "must name a file", "doctor", "--bench", "-o", "-")
	wantFailure(t, 2, "more than 0", "doctor", "--bench", "--budget", "0")
	wantFailure(t, 1, "got no job", "doctor", "child")
	report := filepath.Join(t.TempDir(), "report")
	o := callWith(t.Context(), nil, "doctor", "--bench", "--device", "vulkan99", "-o", report)
	if o.status != 1 {
		t.Errorf("got %+v for a device that is not there", o)
	}
	wantSame(t, "the report", readFile(t, report), o.stdout)
	wantText(t, o.stdout, "device: FAILED")
}

func TestARandomModelCanHaveFewerLayers(t *testing.T) {
	isolate(t)
	logits := func(model string) []string { return []string{"logits", "-m", model, "--tokens", "1", "-o", "-"} }
	whole := crown(t, logits(tiny)...).stdout
	wantSame(t, "both layers", crown(t, logits("random:tiny-llama@2:Q4_0")...).stdout, whole)
	if crown(t, logits("random:tiny-llama@1:Q4_0")...).stdout == whole {
		t.Error("one layer gives the logits of two")
	}
	for _, layers := range []string{"0", "3", "", "x"} {
		wantFailure(t, 1, "has 2 layers", logits("random:tiny-llama@"+layers)...)
	}
}
