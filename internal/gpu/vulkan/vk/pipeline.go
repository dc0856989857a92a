package vk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"
)

// Pipeline is a compiled shader.
type Pipeline struct {
	objects
	handle, layout, setLayout handle
	buffers, params           int
}

// NewPipeline compiles a shader whose entry point is "main", which takes so many storage buffers in descriptor set 0
// and so many words of push constants. If it uses subgroups, they are as [Adapter.Shuffles] says. Drivers trust the
// code, so validate any that comes from outside.
func (d *Device) NewPipeline(code []byte, buffers, params int) (*Pipeline, error) {
	const magic, headerBytes = 0x07230203, 20
	p, words := &Pipeline{objects: objects{device: d}, buffers: buffers, params: params}, make([]uint32, len(code)/4)
	switch _, err := binary.Decode(code, binary.LittleEndian, words); {
	case err != nil || len(code) < headerBytes || len(code)%4 != 0 || words[0] != magic:
		p.err = errors.New("it is not a SPIR-V binary")
	case buffers < 1 || buffers > d.Adapter.Bindings:
		p.err = fmt.Errorf("it takes %d buffers, but the device allows 1 to %d", buffers, d.Adapter.Bindings)
	case params < 0 || 4*params > d.Adapter.PushBytes:
		p.err = fmt.Errorf("it takes %d parameters, but the device allows 0 to %d", params, d.Adapter.PushBytes/4)
	case usesSubgroups(words) && !d.Adapter.Shuffles:
		p.err = errors.New("it uses subgroups, but the device cannot promise their size")
	default:
		p.compile(words)
	}
	return finish(p, &p.objects, "compiling a shader")
}

func (p *Pipeline) compile(words []uint32) {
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
			baseOutStructure: typed(structureTypePipelineShaderStageCreateInfo), Stage: shaderStageComputeBit, Module: module, PName: cString("main"),
		},
	}
	if usesSubgroups(words) {
		p.device.Adapter.fixSubgroups(&info.Stage)
	}
	p.try("vkCreateComputePipelines", p.device.handle, p.device.cache, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&p.handle)))
	p.own(p.handle, "vkDestroyPipeline")
}

// UseCache makes later pipelines go through a cache, which starts with what [Device.Cache] once returned, or empty.
// Drivers trust those bytes.
func (d *Device) UseCache(data []byte) error {
	if d.cache != 0 {
		return errors.New("the device already has a cache of pipelines")
	}
	info := pipelineCacheCreateInfo{baseOutStructure: typed(structureTypePipelineCacheCreateInfo), InitialDataSize: uintptr(len(data))}
	if len(data) > 0 {
		info.PInitialData = unsafe.Pointer(&data[0])
	}
	return d.api.try("vkCreatePipelineCache", d.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.cache)))
}

// Cache returns the contents of the cache that [Device.UseCache] made.
func (d *Device) Cache() ([]byte, error) {
	if d.cache == 0 {
		return nil, errors.New("the device has no cache of pipelines")
	}
	var size uintptr
	if err := d.api.try("vkGetPipelineCacheData", d.handle, d.cache, uintptr(unsafe.Pointer(&size)), 0); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	err := d.api.try("vkGetPipelineCacheData", d.handle, d.cache, uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&data[0])))
	return data[:size], err
}
