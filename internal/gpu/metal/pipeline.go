package metal

import (
	"errors"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/bridge"
)

const (
	language2_4          = 2<<16 + 4 // MTLLanguageVersion2_4, the newest that macOS 12 has
	mathModeSafe         = 0         // MTLMathModeSafe
	mathFunctionsPrecise = 1         // MTLMathFloatingPointFunctionsPrecise
	functionTypeKernel   = 3         // MTLFunctionTypeKernel
)

// A pipeline is a compiled kernel.
type pipeline struct {
	id         id
	maxThreads int // in a threadgroup; a kernel that needs many registers gets fewer than the GPU allows
	width      int // threads in a simdgroup
}

// pipeline also checks the two things that Metal settles only as it compiles each kernel.
func (d *driver) pipeline(k *hal.Kernel) (_ id, err error) {
	p, ok := d.pipelines[k.Hash]
	if !ok {
		if p, err = d.compile(string(k.Code), k.Program.Name); err != nil {
			return 0, err
		}
		d.pipelines[k.Hash] = p
	}
	switch lanes, width := k.Program.Lanes, k.Program.Subgroup; {
	case lanes < 1 || p.maxThreads < lanes:
		return 0, fmt.Errorf("it needs threadgroups of %d threads, and this GPU allows it %d", lanes, p.maxThreads)
	case width != 0 && p.width != width:
		return 0, fmt.Errorf("it needs simdgroups of %d threads, and this GPU gives it %d", width, p.width)
	}
	return p.id, nil
}

func (d *driver) Release(k *hal.Kernel) {
	defer d.objc.enter().leave()
	if p, ok := d.pipelines[k.Hash]; ok {
		d.objc.release(&p.id)
		delete(d.pipelines, k.Hash)
	}
}

// compile builds the named kernel from source, with fast math off.
func (d *driver) compile(source, name string) (pipeline, error) {
	o := d.objc
	if d.device == 0 {
		return pipeline{}, errClosed
	}
	sourceText, nameText := o.newText(source), o.newText(name)
	if sourceText == 0 || nameText == 0 {
		return pipeline{}, errors.New("its source is not UTF-8 text")
	}
	options := o.newCompileOptions()
	defer o.release(&options)

	failure := new(id) // A warning sets it too, so only a nil result means that the call failed.
	library := o.object(d.device, "newLibraryWithSource:options:error:", object(sourceText), object(options), bridge.PointerTo(failure))
	if library == 0 {
		return pipeline{}, fmt.Errorf("the Metal compiler refuses it: %s", firstError(o.describe(*failure)))
	}
	defer o.release(&library)

	function := o.object(library, "newFunctionWithName:", object(nameText))
	defer o.release(&function)
	if function == 0 || o.integer(function, "functionType") != functionTypeKernel {
		return pipeline{}, fmt.Errorf("its source has no kernel named %q", name)
	}
	*failure = 0
	state := o.object(d.device, "newComputePipelineStateWithFunction:error:", object(function), bridge.PointerTo(failure))
	if state == 0 {
		return pipeline{}, fmt.Errorf("it cannot be compiled for this GPU: %s", firstError(o.describe(*failure)))
	}
	return pipeline{state, o.integer(state, "maxTotalThreadsPerThreadgroup"), o.integer(state, "threadExecutionWidth")}, nil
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
