package engine

// Delta is the next piece of a reply. Its Text is never empty.
type Delta struct {
	Kind Kind
	Text string
	Call int // which, from 0, for a Name or Arguments
}

// Kind is a part of a reply.
type Kind uint8

// The parts. A call is one whole Name, then Arguments that join to a JSON object, unless the reply was cut short,
// or the call turned out malformed after they had begun. They then stay unfinished, and its whole text follows as Content.
const (
	Content Kind = iota
	Reasoning
	Name
	Arguments
)
