package recode

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

func TestAWeightThatIsNotFiniteIsRefusedEvenInATensorThatKeepsItsType(t *testing.T) {
	single := func(x float64) []byte { return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(x))) }
	halfNaN, halfInfinity := []byte{0x00, 0x7e}, []byte{0x00, 0x7c}
	for _, c := range []struct {
		tensor    gguf.Tensor
		start     []byte // a weight, or a block's scale
		mix, want string
	}{
		{tensor(t, "blk.0.ffn_norm.weight", gguf.F32, 256), single(math.NaN()), "Q8_0", "damaged"},
		{tensor(t, "blk.0.ffn_up.weight", gguf.F16, 256, 2), halfInfinity, "F16", "damaged"},
		{tensor(t, "blk.0.ffn_up.weight", gguf.Q8_0, 256, 2), halfNaN, "Q8_0", "damaged"},
		{tensor(t, "blk.0.ffn_up.weight", gguf.F32, 256, 2), single(1e5), "F16", "too large"},
	} {
		copy(c.tensor.Data, c.start)
		job := newJob(t, c.mix)
		text := fmt.Sprint(job.File(t.Context(), save(t, c.tensor)))
		if _, err := os.Stat(job.Out); err == nil || !strings.Contains(text, c.tensor.Name) || !strings.Contains(text, c.want) {
			t.Errorf("%v to %s: got %s, want no file and an error with the tensor and %q", c.tensor.Type, c.mix, text, c.want)
		}
	}
}
