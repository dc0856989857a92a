package runtime_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/crown/crown/runtime"
)

// footprint is the process's addresses and resident memory, in MiB.
func footprint(t *testing.T) (reserved, resident int) {
	text, err := os.ReadFile("/proc/self/statm")
	must(t, err)
	_, err = fmt.Sscan(string(text), &reserved, &resident)
	must(t, err)
	return reserved * os.Getpagesize() >> 20, resident * os.Getpagesize() >> 20
}

func TestAShortTextTakesLittleOfALongContextsMemory(t *testing.T) {
	path := longModel(t)
	t.Setenv("CROWN_MEMORY", "64G")
	for _, o := range []runtime.Options{
		{Threads: 2},                 // 4 GiB
		{Threads: 2, Context: 32768}, // 1 GiB, which may have huge pages
		{Threads: 2, Sequences: 4},
	} {
		reserved, resident := footprint(t)
		m := openModel(t, path, o)
		for range max(o.Sequences, 1) {
			must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: newSequence(t, m), Tokens: randomTokens(1, 40)}}, nil))
		}
		if nowReserved, nowResident := footprint(t); nowReserved-reserved > 768 || nowResident-resident > 128 || m.Context() < 32768 {
			t.Errorf("a context of %d reserves %d MiB, and %d are resident", m.Context(), nowReserved-reserved, nowResident-resident)
		}
		must(t, m.Close())
	}
}
