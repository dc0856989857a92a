package runtime

import (
	"fmt"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/graph"
)

// planStream decides whether the CPU's experts stay on disk. A model that has none runs as usual, so that one setting can serve
// a program that opens several.
func (m *Model) planStream(file *gguf.File, g *graph.Graph) {
	switch o := m.options; {
	case o.MoEStream != "on":
	case !g.HasExperts():
		fmt.Fprintf(o.Log, "%s has no experts, so --moe-stream changes nothing\n", file.Path)
	default:
		m.placement.Stream = &graph.Stream{Cache: o.MoEStreamCache << 20, Log: o.Log, Traffic: new(dispatch.Traffic)}
	}
}

// traffic is nil unless experts are streamed.
func (m *Model) traffic() *dispatch.Traffic {
	if m.placement.Stream == nil {
		return nil
	}
	return m.placement.Stream.Traffic
}
