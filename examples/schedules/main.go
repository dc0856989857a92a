// Search finds which of many vectors is most like a query, with a kernel of its own that it tunes for this CPU.
package main

//go:generate go run ./gen

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/crown/crown/tune"

	"example.com/search/cosine"
	"example.com/search/kernels"
)

const count, width = 512, 384

func main() {
	log.SetFlags(0)
	if err := search(os.Stdout, tune.Options{Budget: 2 * time.Second, Log: os.Stderr}); err != nil {
		log.Fatal(err)
	}
}

func search(out io.Writer, o tune.Options) error {
	source := rand.NewPCG(1, 2)
	vectors, query, scores := random(source, count*width), random(source, width), make([]float32, count)

	// The arguments are the description's buffers, then its parameters.
	winner, err := tune.Variants(context.Background(), cosine.Describe, kernels.Variants(), o,
		vectors, query, scores, count, width/cosine.Chunk)
	if err != nil {
		return err
	}
	if err := winner.Run(vectors, query, scores, count, width/cosine.Chunk); err != nil {
		return err
	}

	// The race held each variant to the description. Only other code can show that the description is right.
	if err := check(vectors, query, scores); err != nil {
		return err
	}
	checksum := crc32.NewIEEE()
	if err := binary.Write(checksum, binary.LittleEndian, scores); err != nil {
		return err
	}
	best := slices.Max(scores)
	fmt.Fprintf(out, "vector %d is the nearest, at %.4f\n", slices.Index(scores, best), best)
	fmt.Fprintf(out, "all %d scores agree with plain Go, and their checksum is %08x\n", count, checksum.Sum32())
	return nil
}

// check compares the scores with plain Go's, in float64.
func check(vectors, query, scores []float32) error {
	dot := func(x, y []float32) (sum float64) {
		for i := range x {
			sum += float64(x[i]) * float64(y[i])
		}
		return sum
	}
	for v, got := range scores {
		vector := vectors[v*len(query):][:len(query)]
		want := dot(vector, query) / max(math.Sqrt(dot(vector, vector)*dot(query, query)), 1e-30)
		if near := math.Abs(float64(got)-want) < 1e-6; !near {
			return fmt.Errorf("vector %d scores %g, and in plain Go %g", v, got, want)
		}
	}
	return nil
}

// random returns n values from -1 up to 1.
func random(source rand.Source, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(int32(source.Uint64())>>8) / (1 << 23)
	}
	return values
}
