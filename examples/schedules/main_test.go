package main

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/tune"

	"example.com/search/cosine"
	"example.com/search/kernels"
)

func TestEveryCPUGivesTheSameBits(t *testing.T) {
	var out, log strings.Builder
	if err := search(&out, tune.Options{Budget: time.Millisecond, Log: &log}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "checksum is 0c7479f4") || strings.Contains(log.String(), "refused") {
		t.Error(log.String(), out.String())
	}
}

func TestTheWinnerTakesOtherSizes(t *testing.T) {
	source := rand.NewPCG(3, 4)
	vectors, query := random(source, 8*3*cosine.Chunk), random(source, 3*cosine.Chunk)
	clear(vectors[:len(query)])
	winner, err := tune.Variants(t.Context(), cosine.Describe, kernels.Variants(), tune.Options{Budget: time.Millisecond},
		vectors, query, make([]float32, 8), 8, 3)
	if err != nil {
		t.Fatal(err)
	}
	for n := 1; n <= 8; n++ {
		for chunks := 1; chunks <= 3; chunks++ {
			query, scores := query[:chunks*cosine.Chunk], make([]float32, n)
			if err := winner.Run(vectors, query, scores, n, chunks); err != nil {
				t.Fatal(err)
			}
			if err := check(vectors, query, scores); err != nil {
				t.Error(err)
			}
			if scores[n-1] += 1e-5; check(vectors, query, scores) == nil {
				t.Error("a wrong score passes")
			}
		}
	}
}
