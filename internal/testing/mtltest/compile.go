package mtltest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/crown/crown/internal/testing/mslsim"
)

// options is an MTLCompileOptions. Its zero value is Metal's default, with everything fast.
type options struct {
	safe, precise bool
	language      int
}

func (c call) options() *options { return c.self.state.(*options) }

var optionsClassMethods = map[string]method{
	"new": {"@", func(c call) any { return c.owned("MTLCompileOptions", &options{}) }},
}

var optionsMethods = map[string]method{
	"setLanguageVersion:": {"vq", func(c call) any {
		needs, ok := map[int]int{0x20003: 11, 0x20004: 12, 0x30000: 13, 0x30001: 14}[c.int(0)]
		require(ok && needs <= c.macOS, "the language version %#x under macOS %d", c.int(0), c.macOS)
		c.options().language = c.int(0)
		return nil
	}},
	"setFastMathEnabled:": {"vB", func(c call) any {
		if c.macOS < since["setMathMode:"] { // Later it is deprecated, and not to be counted on.
			c.options().safe, c.options().precise = c.int(0) == 0, c.int(0) == 0
		}
		return nil
	}},
	"setMathMode:": {"vq", func(c call) any {
		const safe = 0
		c.options().safe = c.int(0) == safe
		return nil
	}},
	"setMathFloatingPointFunctions:": {"vq", func(c call) any {
		const precise = 1
		c.options().precise = c.int(0) == precise
		return nil
	}},
}

// A log has a warning before any error, and quotes the source, as the real compiler's does.
const warning = "program_source:1:1: warning: unused variable 'x' [-Wunused-variable]\n    int x;\n        ^\n"

var kernelName = regexp.MustCompile(`\bkernel\s+void\s+(\w+)`)

func newLibrary(c call) any {
	const domain, compileFailure, compileWarning = "MTLLibraryErrorDomain", 3, 4
	require(c.args[1].ID() != 0, "fast math left on, for want of options")
	source, o := c.text(0), c.object(1, "MTLCompileOptions").state.(*options)
	require(o.safe && o.precise, "fast math left on")
	require(o.language != 0, "the language version left to the linker")
	refuse := func(why string) any {
		c.setError(2, failure{domain, compileFailure, warning + why + "\n    }\n    ^\n"})
		return nil
	}
	if name := kernelName.FindStringSubmatch(source); name != nil && c.uncompiled.matches(name[1]) {
		return refuse("program_source:2:1: error: an injected failure in " + name[1])
	}
	kernel, err := mslsim.Compile(c.t, source)
	if err != nil {
		return refuse(fmt.Sprint("program_source: error: ", strings.Join(strings.Fields(err.Error()), " ")))
	}
	c.counts.Compiled++
	c.setError(2, failure{domain, compileWarning, warning})
	return c.owned("MTLLibrary", kernel)
}

var libraryMethods = map[string]method{
	"newFunctionWithName:": {"@@", func(c call) any {
		if kernel := c.self.state.(*mslsim.Kernel); kernel.Name == c.text(0) {
			return c.owned("MTLFunction", kernel)
		}
		return nil
	}},
}

var functionMethods = map[string]method{
	"functionType": {"q", func(call) any { return 3 }}, // MTLFunctionTypeKernel
}

type pipeline struct {
	*mslsim.Kernel
	threads, width int
}

func newPipeline(c call) any {
	kernel := c.object(0, "MTLFunction").state.(*mslsim.Kernel)
	return c.owned("MTLComputePipelineState", &pipeline{kernel, min(kernel.MaxThreads, c.maxThreads), c.gpu().width})
}

var pipelineMethods = map[string]method{
	"maxTotalThreadsPerThreadgroup": {"q", func(c call) any { return c.self.state.(*pipeline).threads }},
	"threadExecutionWidth":          {"q", func(c call) any { return c.self.state.(*pipeline).width }},
}
