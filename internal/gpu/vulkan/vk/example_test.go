package vk_test

import (
	"fmt"
	"log"

	"github.com/crown/crown/internal/gpu/vulkan/vk"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func Example() {
	instance := must(vk.Open())
	defer instance.Close()
	adapters := must(instance.Adapters())
	if len(adapters) == 0 {
		return
	}
	device := must(adapters[0].Open())
	defer device.Close()

	pipeline := must(device.NewPipeline(must(scaleAndStep()), 1, 2))
	defer pipeline.Close()
	x := must(device.NewBuffer(4))
	defer x.Close()
	copy(x.Bytes, []byte{4, 0, 0, 0})

	commands := must(device.Record(vk.Dispatch{
		Pipeline: pipeline, Buffers: []vk.Range{x.All()}, Params: []uint32{1, 10}, Workgroups: [3]int{1, 1, 1},
	}))
	defer commands.Close()
	if err := commands.Run(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(x.Bytes[0])
}
