package tune

import (
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
)

func TestEachProductWithExpertsIsRacedInAPassThatUsesIt(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it compiles a whole model on lavapipe; `make test-full` runs it")
	}
	vktest.Setenv(t)
	t.Setenv("CROWN_HOME", t.TempDir())
	m, err := runtime.Open(t.Context(), "random:tiny-mixtral:Q4_0", runtime.Options{Device: "vulkan", Context: 40, TuneFile: newPath(t)})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	sequence, err := m.NewSequence()
	must(t, err)
	defer sequence.Close()
	tuner := tuner{session: newSession(Options{}), Tuning: m.Tuning()}
	passer, raced := &passer{Tuning: m.Tuning(), model: m, sequence: sequence}, []string(nil)
	for _, p := range tuner.phases(m.Context()) {
		tunables, _, _ := tuner.wanted(&p)
		for _, c := range slices.DeleteFunc(tunables, func(c *dispatch.Tunable) bool { return c.Kernel == "MatMul" || !strings.HasPrefix(c.Kernel, "MatMul") }) {
			whole, err := passer.pass(t.Context(), p.tokens)
			must(t, err)
			s, err := tuner.kernelSearch(t.Context(), c, whole)
			must(t, err)
			if s == nil || s.minor {
				t.Errorf("%v has no search of its own in a pass of %d tokens", c, p.tokens)
			}
			raced = append(raced, c.Kernel)
		}
	}
	slices.Sort(raced)
	if !slices.Equal(raced, []string{"MatMulExperts", "MatMulGrouped", "MatMulGroupedMany"}) {
		t.Errorf("the phases race %v", raced)
	}
}
