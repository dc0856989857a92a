package runtime

import "github.com/crown/crown/runtime/internal/graph"

// A lane is a part of an embedding model's KV cache, which callers take in turn. Long texts have one of their own, so that
// short ones can run between their passes.
type lane struct {
	pages, states int
	busy          chan struct{} // is full while it is taken
}

// embeddingPages is the pages for a pass of short texts, and those for a text that is too long for them, if one can be.
func embeddingPages(p graph.Placement) (short, long int) {
	short, long = 4*graph.PagesFor(p.Tokens), graph.PagesFor(p.Context)
	if long <= short {
		return short, 0
	}
	return short, long
}

func embeddingLanes(p graph.Placement) []lane {
	short, long := lane{busy: make(chan struct{}, 1)}, lane{busy: make(chan struct{}, 1)}
	short.pages, long.pages = embeddingPages(p)
	short.states = p.States
	if long.pages == 0 {
		return []lane{short}
	}
	long.states = min(p.States, 1)
	short.states -= long.states
	return []lane{short, long}
}

func (m *Model) laneFor(text []int32) lane {
	if graph.PagesFor(len(text)) > m.lanes[0].pages {
		return m.lanes[1]
	}
	return m.lanes[0]
}
