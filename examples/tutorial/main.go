// Nearest finds which of many vectors is nearest to a query, with a kernel of its own.
package main

//go:generate go run ./gen

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/crown/crown/runtime/device"
	"github.com/crown/crown/tune"

	"example.com/nearest/describe"
	"example.com/nearest/kernels"
)

const count, n = 1000, 385

func main() {
	log.SetFlags(0)
	budget := flag.Duration("tune", 0, "search for this long, unless nearest.tune.json has a winner")
	on := flag.String("device", "", "run on cuda, metal or vulkan")
	flag.Parse()
	if err := nearest(context.Background(), *budget, *on); err != nil {
		log.Fatal(err)
	}
}

func nearest(ctx context.Context, budget time.Duration, on string) (err error) {
	source := rand.NewPCG(1, 2)
	vectors, query, out := random(source, count*n), random(source, n), make([]float32, count)
	if budget > 0 {
		options := tune.Options{Budget: budget, Sidecar: "nearest.tune.json", Log: os.Stderr}
		_, err := tune.Kernel(ctx, kernels.DistancesKernel, describe.Distances, options, vectors, query, out, count, n)
		if err != nil {
			return err
		}
	}
	if on == "" {
		err = kernels.Distances(vectors, query, out, count, n)
	} else {
		err = onDevice(on, vectors, query, out)
	}
	if err != nil {
		return err
	}
	least := slices.Min(out)
	fmt.Printf("vector %d is the nearest, at %.2f\n", slices.Index(out, least), least)
	return nil
}

func onDevice(name string, vectors, query, out []float32) error {
	d, err := device.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = d.Close() }()
	k, err := d.Compile("Distances", describe.Distances)
	if err != nil {
		return err
	}
	defer func() { _ = k.Close() }()
	var buffers [3]*device.Buffer[float32]
	for i, data := range [][]float32{vectors, query, out} {
		buffers[i], err = device.Upload(d, data)
		if err != nil {
			return err
		}
		defer func() { _ = buffers[i].Close() }()
	}
	if err := k.Run(buffers[0], buffers[1], buffers[2], count, n); err != nil {
		return err
	}
	return buffers[2].Download(out)
}

// random returns values from -1 up to 1.
func random(source rand.Source, length int) []float32 {
	values := make([]float32, length)
	for i := range values {
		values[i] = float32(int32(source.Uint64())>>8) / (1 << 23)
	}
	return values
}
