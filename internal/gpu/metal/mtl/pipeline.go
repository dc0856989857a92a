package mtl

import (
	"errors"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/gpu/metal/mtl/bridge"
)

const (
	language2_4          = 2<<16 + 4 // MTLLanguageVersion2_4, the newest that macOS 12 has
	mathModeSafe         = 0         // MTLMathModeSafe
	mathFunctionsPrecise = 1         // MTLMathFloatingPointFunctionsPrecise
	functionTypeKernel   = 3         // MTLFunctionTypeKernel
)

// Pipeline is a compiled kernel.
type Pipeline struct {
	MaxThreads int // in a threadgroup; a kernel that needs many registers gets fewer than the GPU allows
	Width      int // threads in a simdgroup

	device *Device
	id     id
}

// NewPipeline compiles the named kernel from source, with fast math off. macOS keeps the result for the next process.
func (d *Device) NewPipeline(source, name string) (*Pipeline, error) {
	o := d.objc
	defer o.enter().leave()
	if d.device == 0 {
		return nil, errClosed
	}
	sourceText, nameText := o.newText(source), o.newText(name)
	if sourceText == 0 || nameText == 0 {
		return nil, errors.New("its source is not UTF-8 text")
	}
	options := o.newCompileOptions()
	defer o.release(&options)

	failure := new(id) // A warning sets it too, so only a nil result means that the call failed.
	library := o.object(d.device, "newLibraryWithSource:options:error:", object(sourceText), object(options), bridge.PointerTo(failure))
	if library == 0 {
		return nil, fmt.Errorf("the Metal compiler refuses it: %s", firstError(o.describe(*failure)))
	}
	defer o.release(&library)

	function := o.object(library, "newFunctionWithName:", object(nameText))
	defer o.release(&function)
	if function == 0 || o.integer(function, "functionType") != functionTypeKernel {
		return nil, fmt.Errorf("its source has no kernel named %q", name)
	}
	*failure = 0
	state := o.object(d.device, "newComputePipelineStateWithFunction:error:", object(function), bridge.PointerTo(failure))
	if state == 0 {
		return nil, fmt.Errorf("it cannot be compiled for this GPU: %s", firstError(o.describe(*failure)))
	}
	return &Pipeline{o.integer(state, "maxTotalThreadsPerThreadgroup"), o.integer(state, "threadExecutionWidth"), d, state}, nil
}

// newCompileOptions fixes the language's version, whose default follows the SDK that the program's linker names.
func (o *objc) newCompileOptions() id {
	options := o.object(o.Class("MTLCompileOptions"), "new")
	o.do(options, "setLanguageVersion:", integer(language2_4))
	setIfKnown := func(setter string, v bridge.Value) {
		if o.is(options, "respondsToSelector:", bridge.Word(bridge.Selector, o.selector(setter))) {
			o.do(options, setter, v)
		}
	}
	// macOS 15 deprecates the first of these, and splits it into the other two.
	setIfKnown("setFastMathEnabled:", bridge.Word(bridge.Bool, 0))
	setIfKnown("setMathMode:", integer(mathModeSafe))
	setIfKnown("setMathFloatingPointFunctions:", integer(mathFunctionsPrecise))
	return options
}

// describe returns an NSError's message.
func (o *objc) describe(failure id) string {
	if failure == 0 {
		return "no reason was given"
	}
	return o.text(failure, "localizedDescription")
}

// firstError cuts a compiler's log, with its warnings and quoted source, down to one line.
func firstError(log string) string {
	var found []string
	for line := range strings.Lines(log) {
		if strings.Contains(line, " error: ") {
			found = append(found, oneLine(line))
		}
	}
	switch len(found) {
	case 0:
		return oneLine(log)
	case 1:
		return found[0]
	}
	return fmt.Sprintf("%s (and %d more)", found[0], len(found)-1)
}

// Close frees the pipeline.
func (p *Pipeline) Close() {
	defer p.device.objc.enter().leave()
	p.device.objc.release(&p.id)
}
