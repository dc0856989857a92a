package vk

import (
	"errors"
	"fmt"
	"time"
	"unsafe"
)

// Dispatch is one call of a shader. Without a pipeline it zeroes its one buffer, or copies its first to its second.
type Dispatch struct {
	Pipeline   *Pipeline
	Buffers    []Range
	Params     []uint32
	Workgroups [3]int

	// Overlap lets it start before the earlier dispatches have ended. Without it, it sees all that they wrote.
	Overlap bool
}

func (c Dispatch) check(d *Device) error {
	p := c.Pipeline
	if n := len(c.Buffers); p == nil && (n == 1 || n == 2) && c.Workgroups == [3]int{} {
		return checkTransfer(d, c.Buffers)
	}
	if p == nil || p.device != d || p.made == nil {
		return errors.New("its pipeline is not an open one of this device")
	}
	if len(c.Buffers) != p.buffers || len(c.Params) != p.params {
		return fmt.Errorf("it has %d buffers and %d parameters, but its shader takes %d and %d", len(c.Buffers), len(c.Params), p.buffers, p.params)
	}
	for i, r := range c.Buffers {
		if err := r.check(d, true); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	for i, n := range c.Workgroups {
		if most := d.Adapter.Workgroups[i]; n < 1 || n > most {
			return fmt.Errorf("it has %d workgroups along %c, but the device allows 1 to %d", n, "xyz"[i], most)
		}
	}
	return nil
}

func checkTransfer(d *Device, ranges []Range) error {
	for _, r := range ranges {
		if err := r.check(d, false); err != nil {
			return err
		}
	}
	switch from, to := ranges[0], ranges[len(ranges)-1]; {
	case from.Size != to.Size:
		return fmt.Errorf("it copies %d bytes into %d", from.Size, to.Size)
	case len(ranges) == 2 && from.Buffer == to.Buffer && max(from.Offset, to.Offset)-min(from.Offset, to.Offset) < to.Size:
		return fmt.Errorf("the %d bytes at %d overlap their copy at %d", from.Size, from.Offset, to.Offset)
	}
	return nil
}

// Commands is a recorded list of dispatches.
type Commands struct {
	objects
	handle handle
	stamps handle // a pool of timestamps, if they were asked for
	count  int    // of dispatches
	ran    bool   // the last run came to its end
}

// Record prepares dispatches to be run in order, as one submission.
func (d *Device) Record(dispatches ...Dispatch) (*Commands, error) {
	return d.record(dispatches, false)
}

// RecordTimed is [Device.Record] for commands that have [Commands.Times].
func (d *Device) RecordTimed(dispatches ...Dispatch) (*Commands, error) {
	if d.Adapter.tickBits == 0 {
		return nil, fmt.Errorf("%s has no timestamps", d.Adapter.Name)
	}
	return d.record(dispatches, true)
}

func (d *Device) record(dispatches []Dispatch, timed bool) (*Commands, error) {
	if len(dispatches) == 0 {
		return nil, errors.New("there are no dispatches to record")
	}
	bindings := 0
	for i, dispatch := range dispatches {
		if err := dispatch.check(d); err != nil {
			return nil, fmt.Errorf("dispatch %d: %w", i, err)
		}
		bindings += len(dispatch.Buffers)
	}
	c := &Commands{objects: objects{device: d}, count: len(dispatches)}
	sets := c.create("vkCreateDescriptorPool", "vkDestroyDescriptorPool", unsafe.Pointer(&descriptorPoolCreateInfo{
		baseOutStructure: typed(structureTypeDescriptorPoolCreateInfo), MaxSets: uint32(len(dispatches)),
		PoolSizeCount: 1, PPoolSizes: &descriptorPoolSize{descriptorTypeStorageBuffer, uint32(bindings)},
	}))
	pool := c.create("vkCreateCommandPool", "vkDestroyCommandPool", unsafe.Pointer(&commandPoolCreateInfo{
		baseOutStructure: typed(structureTypeCommandPoolCreateInfo), QueueFamilyIndex: d.Adapter.family,
	}))
	c.try("vkAllocateCommandBuffers", d.handle, uintptr(unsafe.Pointer(&commandBufferAllocateInfo{
		baseOutStructure: typed(structureTypeCommandBufferAllocateInfo), CommandPool: pool, CommandBufferCount: 1,
	})), uintptr(unsafe.Pointer(&c.handle)))
	c.try("vkBeginCommandBuffer", c.handle, uintptr(unsafe.Pointer(&commandBufferBeginInfo{baseOutStructure: typed(structureTypeCommandBufferBeginInfo)})))
	if timed {
		c.stamps = c.create("vkCreateQueryPool", "vkDestroyQueryPool", unsafe.Pointer(&queryPoolCreateInfo{
			baseOutStructure: typed(structureTypeQueryPoolCreateInfo), QueryType: queryTypeTimestamp, QueryCount: uint32(c.count + 1),
		}))
	}
	if timed && c.err == nil {
		d.api.do("vkCmdResetQueryPool", c.handle, c.stamps, 0, uintptr(c.count+1))
	}
	c.stamp(0)
	for i, dispatch := range dispatches {
		c.record(dispatch, sets)
		c.stamp(i + 1)
	}
	if c.err == nil {
		c.barrier(pipelineStageHostBit, accessHostReadBit)
	}
	c.try("vkEndCommandBuffer", c.handle)
	return finish(c, &c.objects, "recording commands")
}

// stamp notes the time at which all that came before has ended.
func (c *Commands) stamp(i int) {
	if c.stamps != 0 && c.err == nil {
		c.device.api.do("vkCmdWriteTimestamp", c.handle, pipelineStageBottomOfPipeBit, c.stamps, uintptr(i))
	}
}

const (
	stages   = pipelineStageComputeShaderBit | pipelineStageTransferBit
	writing  = accessShaderWriteBit | accessTransferWriteBit
	anyUsage = writing | accessShaderReadBit | accessTransferReadBit
)

func (c *Commands) transfer(ranges []Range) {
	from, to := ranges[0], ranges[len(ranges)-1]
	if len(ranges) == 1 {
		c.device.api.do("vkCmdFillBuffer", c.handle, to.Buffer.handle, uintptr(to.Offset), uintptr(to.Size), 0)
		return
	}
	region := bufferCopy{uint64(from.Offset), uint64(to.Offset), uint64(to.Size)}
	c.device.api.do("vkCmdCopyBuffer", c.handle, from.Buffer.handle, to.Buffer.handle, 1, uintptr(unsafe.Pointer(&region)))
}

func (c *Commands) record(dispatch Dispatch, sets handle) {
	d, p := c.device, dispatch.Pipeline
	if c.err != nil {
		return
	}
	if !dispatch.Overlap {
		c.barrier(stages, anyUsage)
	}
	if p == nil {
		c.transfer(dispatch.Buffers)
		return
	}
	var set handle
	c.try("vkAllocateDescriptorSets", d.handle, uintptr(unsafe.Pointer(&descriptorSetAllocateInfo{
		baseOutStructure: typed(structureTypeDescriptorSetAllocateInfo), DescriptorPool: sets, DescriptorSetCount: 1, PSetLayouts: &p.setLayout,
	})), uintptr(unsafe.Pointer(&set)))
	if c.err != nil {
		return
	}
	writes := make([]writeDescriptorSet, len(dispatch.Buffers))
	for i, r := range dispatch.Buffers {
		writes[i] = writeDescriptorSet{
			baseOutStructure: typed(structureTypeWriteDescriptorSet), DstSet: set, DstBinding: uint32(i), DescriptorCount: 1,
			DescriptorType: descriptorTypeStorageBuffer, PBufferInfo: &descriptorBufferInfo{r.Buffer.handle, uint64(r.Offset), wholeWords(r.Size)},
		}
	}
	d.api.do("vkUpdateDescriptorSets", d.handle, uintptr(len(writes)), uintptr(unsafe.Pointer(&writes[0])), 0, 0)

	d.api.do("vkCmdBindPipeline", c.handle, pipelineBindPointCompute, p.handle)
	d.api.do("vkCmdBindDescriptorSets", c.handle, pipelineBindPointCompute, p.layout, 0, 1, uintptr(unsafe.Pointer(&set)), 0, 0)
	if p.params > 0 {
		d.api.do("vkCmdPushConstants", c.handle, p.layout, shaderStageComputeBit, 0, uintptr(4*p.params), uintptr(unsafe.Pointer(&dispatch.Params[0])))
	}
	size := dispatch.Workgroups
	d.api.do("vkCmdDispatch", c.handle, uintptr(size[0]), uintptr(size[1]), uintptr(size[2]))
}

// barrier makes what has been written so far visible to a later stage.
func (c *Commands) barrier(stage uintptr, access uint32) {
	barrier := memoryBarrier{typed(structureTypeMemoryBarrier), writing, access}
	c.device.api.do("vkCmdPipelineBarrier", c.handle, stages, stage, 0, 1, uintptr(unsafe.Pointer(&barrier)), 0, 0, 0, 0)
}

// Run submits the commands and waits for their end. Their pipelines and buffers must still be open.
func (c *Commands) Run() error {
	if c.made == nil {
		return errors.New("the commands are closed")
	}
	d := c.device
	submit := submitInfo{baseOutStructure: typed(structureTypeSubmitInfo), CommandBufferCount: 1, PCommandBuffers: &c.handle}
	err := d.api.try("vkQueueSubmit", d.queue, 1, uintptr(unsafe.Pointer(&submit)), 0)
	if err == nil {
		err = d.api.try("vkQueueWaitIdle", d.queue)
	}
	c.ran = err == nil
	return err
}

// Times returns, for each dispatch of the last run, how long after the one before it ended.
func (c *Commands) Times() ([]time.Duration, error) {
	if c.stamps == 0 || c.made == nil {
		return nil, errors.New("the commands are closed, or were not recorded with times")
	}
	if !c.ran { // The driver would wait for ever.
		return nil, errors.New("the commands have not run to their end")
	}
	d, ticks := c.device, make([]uint64, c.count+1)
	err := d.api.try("vkGetQueryPoolResults", d.handle, c.stamps, 0, uintptr(len(ticks)),
		uintptr(8*len(ticks)), uintptr(unsafe.Pointer(&ticks[0])), 8, queryResult64Bit|queryResultWaitBit)
	times := make([]time.Duration, c.count)
	for i := range times {
		times[i] = time.Duration(float64((ticks[i+1]-ticks[i])&(1<<d.Adapter.tickBits-1)) * d.Adapter.tick)
	}
	return times, err
}
