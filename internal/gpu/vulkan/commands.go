package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
)

// A recording is a command buffer.
type recording struct {
	objects
	handle handle
	stamps handle // a pool of timestamps, if they were asked for
	count  int    // of steps
	ran    bool   // its last submission met no error
}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	if timed && d.tickBits == 0 {
		return nil, fmt.Errorf("%s has no timestamps", d.Name)
	}
	if err := d.limits.Check(d, steps); err != nil {
		return nil, err
	}
	pipelines, bindings := make([]*pipeline, len(steps)), 0
	for i, s := range steps {
		bindings += len(s.Ranges)
		if s.Kernel == nil {
			continue
		}
		var err error
		if pipelines[i], err = d.pipeline(s); err != nil {
			return nil, fmt.Errorf("variant %s: %w", s.Kernel.Name, err)
		}
	}
	r := &recording{objects: objects{driver: d}, count: len(steps)}
	sets := r.create("vkCreateDescriptorPool", "vkDestroyDescriptorPool", unsafe.Pointer(&descriptorPoolCreateInfo{
		baseOutStructure: typed(structureTypeDescriptorPoolCreateInfo), MaxSets: uint32(len(steps)),
		PoolSizeCount: 1, PPoolSizes: &descriptorPoolSize{descriptorTypeStorageBuffer, uint32(bindings)},
	}))
	pool := r.create("vkCreateCommandPool", "vkDestroyCommandPool", unsafe.Pointer(&commandPoolCreateInfo{
		baseOutStructure: typed(structureTypeCommandPoolCreateInfo), QueueFamilyIndex: d.family,
	}))
	r.try("vkAllocateCommandBuffers", d.device, uintptr(unsafe.Pointer(&commandBufferAllocateInfo{
		baseOutStructure: typed(structureTypeCommandBufferAllocateInfo), CommandPool: pool, CommandBufferCount: 1,
	})), uintptr(unsafe.Pointer(&r.handle)))
	r.try("vkBeginCommandBuffer", r.handle, uintptr(unsafe.Pointer(&commandBufferBeginInfo{baseOutStructure: typed(structureTypeCommandBufferBeginInfo)})))
	if timed {
		r.stamps = r.create("vkCreateQueryPool", "vkDestroyQueryPool", unsafe.Pointer(&queryPoolCreateInfo{
			baseOutStructure: typed(structureTypeQueryPoolCreateInfo), QueryType: queryTypeTimestamp, QueryCount: uint32(r.count + 1),
		}))
	}
	if timed && r.err == nil {
		d.api.do("vkCmdResetQueryPool", r.handle, r.stamps, 0, uintptr(r.count+1))
	}
	r.stamp(0)
	for i, s := range steps {
		r.record(s, pipelines[i], sets)
		r.stamp(i + 1)
	}
	if r.err == nil {
		r.barrier(pipelineStageHostBit, accessHostReadBit)
	}
	r.try("vkEndCommandBuffer", r.handle)
	if err := r.finish("recording commands"); err != nil {
		return nil, err
	}
	return r, nil
}

// stamp notes the time at which all that came before has ended.
func (r *recording) stamp(i int) {
	if r.stamps != 0 && r.err == nil {
		r.driver.api.do("vkCmdWriteTimestamp", r.handle, pipelineStageBottomOfPipeBit, r.stamps, uintptr(i))
	}
}

const (
	stages   = pipelineStageComputeShaderBit | pipelineStageTransferBit
	writing  = accessShaderWriteBit | accessTransferWriteBit
	anyUsage = writing | accessShaderReadBit | accessTransferReadBit
)

func (r *recording) transfer(ranges []hal.Range) {
	from, to := ranges[0], ranges[len(ranges)-1]
	if len(ranges) == 1 {
		r.driver.api.do("vkCmdFillBuffer", r.handle, bufferOf(to), uintptr(to.Offset), uintptr(to.Size), 0)
		return
	}
	region := bufferCopy{uint64(from.Offset), uint64(to.Offset), uint64(to.Size)}
	r.driver.api.do("vkCmdCopyBuffer", r.handle, bufferOf(from), bufferOf(to), 1, uintptr(unsafe.Pointer(&region)))
}

func (r *recording) record(s hal.Step, p *pipeline, sets handle) {
	d := r.driver
	if r.err != nil {
		return
	}
	if s.Wait {
		r.barrier(stages, anyUsage)
	}
	if p == nil {
		r.transfer(s.Ranges)
		return
	}
	var set handle
	r.try("vkAllocateDescriptorSets", d.device, uintptr(unsafe.Pointer(&descriptorSetAllocateInfo{
		baseOutStructure: typed(structureTypeDescriptorSetAllocateInfo), DescriptorPool: sets, DescriptorSetCount: 1, PSetLayouts: &p.setLayout,
	})), uintptr(unsafe.Pointer(&set)))
	if r.err != nil {
		return
	}
	writes := make([]writeDescriptorSet, len(s.Ranges))
	for i, part := range s.Ranges {
		writes[i] = writeDescriptorSet{
			baseOutStructure: typed(structureTypeWriteDescriptorSet), DstSet: set, DstBinding: uint32(i), DescriptorCount: 1,
			DescriptorType: descriptorTypeStorageBuffer, PBufferInfo: &descriptorBufferInfo{bufferOf(part), uint64(part.Offset), wholeWords(part.Size)},
		}
	}
	d.api.do("vkUpdateDescriptorSets", d.device, uintptr(len(writes)), uintptr(unsafe.Pointer(&writes[0])), 0, 0)

	d.api.do("vkCmdBindPipeline", r.handle, pipelineBindPointCompute, p.handle)
	d.api.do("vkCmdBindDescriptorSets", r.handle, pipelineBindPointCompute, p.layout, 0, 1, uintptr(unsafe.Pointer(&set)), 0, 0)
	if p.params > 0 {
		d.api.do("vkCmdPushConstants", r.handle, p.layout, shaderStageComputeBit, 0, uintptr(4*p.params), uintptr(unsafe.Pointer(&s.Params[0])))
	}
	d.api.do("vkCmdDispatch", r.handle, uintptr(s.Grid[0]), uintptr(s.Grid[1]), uintptr(s.Grid[2]))
}

// barrier makes what has been written so far visible to a later stage.
func (r *recording) barrier(stage uintptr, access uint32) {
	barrier := memoryBarrier{typed(structureTypeMemoryBarrier), writing, access}
	r.driver.api.do("vkCmdPipelineBarrier", r.handle, stages, stage, 0, 1, uintptr(unsafe.Pointer(&barrier)), 0, 0, 0, 0)
}

// Queue submits the commands. Their buffers must still be open.
func (r *recording) Queue() error { return r.submit(false) }

func (r *recording) Run() error { return r.submit(true) }

func (r *recording) submit(wait bool) error {
	if r.made == nil {
		return errors.New("the commands are closed")
	}
	d := r.driver
	submit := submitInfo{baseOutStructure: typed(structureTypeSubmitInfo), CommandBufferCount: 1, PCommandBuffers: &r.handle}
	err := d.api.try("vkQueueSubmit", d.queue, 1, uintptr(unsafe.Pointer(&submit)), 0)
	if err != nil || wait {
		err = cmp.Or(err, d.api.try("vkQueueWaitIdle", d.queue))
	}
	r.ran = err == nil
	return err
}

// Times returns, for each step of the last run, how long after the one before it ended.
func (r *recording) Times() ([]time.Duration, error) {
	if r.stamps == 0 || r.made == nil {
		return nil, errors.New("the commands are closed, or were not recorded with times")
	}
	if !r.ran { // The driver would wait for ever.
		return nil, errors.New("the commands have not run to their end")
	}
	d, ticks := r.driver, make([]uint64, r.count+1)
	err := d.api.try("vkGetQueryPoolResults", d.device, r.stamps, 0, uintptr(len(ticks)),
		uintptr(8*len(ticks)), uintptr(unsafe.Pointer(&ticks[0])), 8, queryResult64Bit|queryResultWaitBit)
	times := make([]time.Duration, r.count)
	for i := range times {
		times[i] = time.Duration(float64((ticks[i+1]-ticks[i])&(1<<d.tickBits-1)) * d.tick)
	}
	return times, err
}
