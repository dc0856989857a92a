package hal_test

import (
	"bytes"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir/quant"
)

// edited returns a kernel with its disassembly changed by pairs of a pattern and its replacement.
func edited(t *testing.T, k *hal.Kernel, edits ...string) *hal.Kernel {
	t.Helper()
	through := func(in []byte, tool string, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
		cmd.Stdin = bytes.NewReader(in)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", tool, err)
		}
		return out
	}
	text := through(k.Code, "spirv-dis", "-")
	for i := 0; i < len(edits); i += 2 {
		pattern := regexp.MustCompile(edits[i])
		if !pattern.Match(text) {
			t.Fatalf("%s has no %s", k.Name, edits[i])
		}
		text = pattern.ReplaceAll(text, []byte(edits[i+1]))
	}
	changed := *k
	changed.Code, changed.Hash = through(text, "spirv-as", "--target-env", "spv1.3", "-o", "-", "-"), k.Hash+strings.Join(edits, "")
	return &changed
}

// onTheWorstDriver unpacks a subnormal f16 as zero, among other things.
func onTheWorstDriver(k *hal.Kernel) *hal.Kernel {
	changed := *k
	changed.Code, changed.Hash = vktest.Worst(k.Code), k.Hash+" at its worst"
	return &changed
}

func TestSubnormalScalesOnADriverThatFlushesThem(t *testing.T) {
	vktest.Setenv(t)
	driver, err := gpus.Open("vulkan", "")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = driver.Close() }()
	target, tried := driver.Info().Target, 0
	format, _ := quant.Lookup("Q6_K")
	for _, e := range target.Entries(format) {
		if e.Kernel.Name != "Embed" && (e.Kernel.Name != "MatMul" || e.Default == 0) {
			continue
		}
		k, err := hal.Emit(target, e)
		if err != nil {
			t.Fatal(err)
		}
		if err := hal.CheckAtStart(driver, onTheWorstDriver(k)); err != nil {
			t.Error(err)
		}
		// With no magnitude counting as subnormal, every scale goes through the driver's own conversion.
		trusting := onTheWorstDriver(edited(t, k, `%uint = OpTypeInt 32 0`, "$0\n%none = OpConstant %uint 0", `(OpSLessThan %bool %\w+) %uint_1024`, "$1 %none"))
		if err := hal.CheckAtStart(driver, trusting); err == nil || !strings.Contains(err.Error(), "wrongly") {
			t.Errorf("%s loses its subnormal scales, and the start-up check says %v", k.Name, err)
		}
		tried++
	}
	if tried < 2 {
		t.Errorf("only %d kernels were tried", tried)
	}
}
