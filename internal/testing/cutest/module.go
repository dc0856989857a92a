package cutest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/internal/testing/ptxsim"
)

type module struct{ *ptxsim.Kernel }

// A function lives as long as its module.
type function struct {
	*ptxsim.Kernel
	module uint64
}

func containsAny(s string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

func (c call) newModule(args []uint64) uint64 {
	require(args[1] == 0, "INVALID_VALUE", "the stand-in has no option but the error log")
	reject := func(code status, format string, args ...any) {
		c.result = cString("ptxas application ptx input; error   : " + fmt.Sprintf(format, args...) +
			"\nptxas fatal   : Ptx assembly aborted due to errors\n")
		fail(code)
	}
	text := goString(args[0])
	if containsAny(text, c.rejected) {
		reject("INVALID_PTX", "the test rejects this module")
	}
	m, err := ptxsim.Parse(text)
	// CUDA 11.n brought PTX 7.n, and later releases have kept that step, or nearly.
	switch newest := (c.version/1000-4)*10 + c.version%1000/10; {
	case err != nil:
		reject("INVALID_PTX", "%v", err)
	case m.Version > newest:
		reject("UNSUPPORTED_PTX_VERSION", "Unsupported .version %d.%d", m.Version/10, m.Version%10)
	case m.Target > c.gpu.sm:
		reject("INVALID_PTX", "the .target sm_%d is above the device's sm_%d", m.Target, c.gpu.sm)
	}
	return c.add(&module{m})
}

func (c call) function(args []uint64) uint64 {
	k := find[*module](c, args[0]).Kernel
	if k.Name != goString(args[1]) {
		fail("NOT_FOUND")
	}
	return c.add(&function{k, args[0]})
}
