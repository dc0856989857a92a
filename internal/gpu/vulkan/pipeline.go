package vulkan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
)

// A pipeline is a compiled shader.
type pipeline struct {
	objects
	handle, layout, setLayout handle
	buffers, params           int
}

// pipeline returns a step's shader, whose entry point is "main". It takes the step's ranges as storage buffers in
// descriptor set 0, and its parameters as push constants. Drivers trust the code, so validate any that comes from outside.
func (d *driver) pipeline(s hal.Step) (p *pipeline, err error) {
	if p = d.pipelines[s.Kernel.Hash]; p == nil {
		if p, err = d.newPipeline(s.Kernel.Code, len(s.Ranges), len(s.Params)); err != nil {
			return nil, err
		}
		d.pipelines[s.Kernel.Hash] = p
	}
	if len(s.Ranges) != p.buffers || len(s.Params) != p.params {
		return nil, fmt.Errorf("it has %d buffers and %d parameters, but its shader takes %d and %d", len(s.Ranges), len(s.Params), p.buffers, p.params)
	}
	return p, nil
}

func (d *driver) newPipeline(code []byte, buffers, params int) (*pipeline, error) {
	const magic, headerBytes = 0x07230203, 20
	p, words := &pipeline{objects: objects{driver: d}, buffers: buffers, params: params}, make([]uint32, len(code)/4)
	switch _, err := binary.Decode(code, binary.LittleEndian, words); {
	case err != nil || len(code) < headerBytes || len(code)%4 != 0 || words[0] != magic:
		p.err = errors.New("it is not a SPIR-V binary")
	case buffers < 1 || buffers > d.bindings:
		p.err = fmt.Errorf("it takes %d buffers, but the device allows 1 to %d", buffers, d.bindings)
	case 4*params > d.pushBytes:
		p.err = fmt.Errorf("it takes %d parameters, but the device allows 0 to %d", params, d.pushBytes/4)
	case usesSubgroups(words) && !d.Shuffles:
		p.err = errors.New("it uses subgroups, but the device cannot promise their size")
	default:
		p.compile(words)
	}
	return p, p.finish("compiling a shader")
}

func (p *pipeline) compile(words []uint32) {
	bindings := make([]descriptorSetLayoutBinding, p.buffers)
	for i := range bindings {
		bindings[i] = descriptorSetLayoutBinding{
			Binding: uint32(i), DescriptorType: descriptorTypeStorageBuffer, DescriptorCount: 1, StageFlags: shaderStageComputeBit,
		}
	}
	p.setLayout = p.create("vkCreateDescriptorSetLayout", "vkDestroyDescriptorSetLayout", unsafe.Pointer(&descriptorSetLayoutCreateInfo{
		baseOutStructure: typed(structureTypeDescriptorSetLayoutCreateInfo), BindingCount: uint32(p.buffers), PBindings: &bindings[0],
	}))
	p.layout = p.create("vkCreatePipelineLayout", "vkDestroyPipelineLayout", unsafe.Pointer(&pipelineLayoutCreateInfo{
		baseOutStructure: typed(structureTypePipelineLayoutCreateInfo), SetLayoutCount: 1, PSetLayouts: &p.setLayout,
		PushConstantRangeCount: uint32(min(p.params, 1)),
		PPushConstantRanges:    &pushConstantRange{StageFlags: shaderStageComputeBit, Size: uint32(4 * p.params)},
	}))
	module := p.create("vkCreateShaderModule", "vkDestroyShaderModule", unsafe.Pointer(&shaderModuleCreateInfo{
		baseOutStructure: typed(structureTypeShaderModuleCreateInfo), CodeSize: uintptr(4 * len(words)), PCode: &words[0],
	}))
	info := computePipelineCreateInfo{
		baseOutStructure: typed(structureTypeComputePipelineCreateInfo), Layout: p.layout,
		Stage: pipelineShaderStageCreateInfo{
			baseOutStructure: typed(structureTypePipelineShaderStageCreateInfo), Stage: shaderStageComputeBit, Module: module, PName: dylib.CString("main"),
		},
	}
	if usesSubgroups(words) {
		p.driver.fixSubgroups(&info.Stage)
	}
	p.try("vkCreateComputePipelines", p.driver.device, p.driver.cache.handle, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&p.handle)))
	p.own(p.handle, "vkDestroyPipeline")
}

func (d *driver) Release(k *hal.Kernel) {
	if p := d.pipelines[k.Hash]; p != nil {
		p.Close()
		delete(d.pipelines, k.Hash)
	}
}
