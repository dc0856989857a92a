package main

import (
	"regexp"
	"testing"
)

func TestStreamingExperts(t *testing.T) {
	isolate(t)
	const model = "random:tiny-qwen3moe:Q4_0"
	report := regexp.MustCompile(`experts: [\d.]+% were in the cache, .* [1-9][\d.]* MiB were read\n$`)
	run := []string{"run", "-m", model, "--raw", "-p", "a", "-n", "4", "--temp", "0"}
	resident := crown(t, run...)
	for _, flags := range [][]string{{"--moe-stream"}, {"--moe-stream-cache", "1"}} {
		if o := crown(t, append(run, flags...)...); o.stdout != resident.stdout || !report.MatchString(o.stderr) {
			t.Errorf("%q: got %+v, want %q and a report", flags, o, resident.stdout)
		}
	}
	t.Setenv("CROWN_MOE_STREAM", "1")
	if o := crown(t, "bench", "-m", model, "-p", "8", "-n", "2", "-r", "1", "--isa", "portable"); !report.MatchString(o.stderr) {
		t.Errorf("bench has no report: %+v", o)
	}
	if o := crown(t, append(run, "--moe-stream=false")...); report.MatchString(o.stderr) {
		t.Errorf("the flag does not overrule the variable: %+v", o)
	}
	wantFailure(t, 2, "must be a size", append(run, "--moe-stream-cache=lots")...)
}
