package runtime

import (
	"fmt"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/graph"
)

// planStream decides whether the experts stay on disk. A model that has none runs as usual, so that one setting can serve
// a program that opens several.
func (m *Model) planStream(file *gguf.File, g *graph.Graph) error {
	o := m.options
	switch {
	case o.MoEStream != "on":
	case !g.HasExperts():
		fmt.Fprintf(o.Log, "%s has no experts, so --moe-stream changes nothing\n", file.Path)
	case o.Device != "auto" && o.Device != "cpu":
		return fmt.Errorf("experts are streamed only on the CPU: leave out --device %s, or --moe-stream", o.Device)
	default:
		if o.Device == "auto" && o.GPULayers > 0 {
			fmt.Fprintln(o.Log, "experts are streamed only on the CPU, so -ngl changes nothing")
		}
		m.placement.Stream = &graph.Stream{Cache: o.MoEStreamCache << 20, Log: o.Log, Traffic: new(dispatch.Traffic)}
	}
	return nil
}

// traffic is nil unless experts are streamed.
func (m *Model) traffic() *dispatch.Traffic {
	if m.placement.Stream == nil {
		return nil
	}
	return m.placement.Stream.Traffic
}
