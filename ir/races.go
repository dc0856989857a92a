package ir

import "fmt"

// RunThreads is [Kernel.Run] for a GPU's lane program, whose lanes do not run in step. It is also an error if two
// lanes touch a byte, and one writes it, with no barrier between; if two workgroups do so at all; if any lane touches
// what has been posted since the last barrier; or if a workgroup reads scratch that it has not written.
// Drivers often give right answers in spite of these.
func (k *Kernel) RunThreads(buffers [][]byte, params []uint32) error {
	return k.run(buffers, params, &races{now: 1, groupStart: 1, bytes: map[*Buffer][]history{}})
}

// races remembers who last touched each byte that can be written. Time advances at barriers and between workgroups.
type races struct {
	now, groupStart int32
	bytes           map[*Buffer][]history
}

type history struct{ write, read touch }

// touch has time 0 if there has been none.
type touch struct{ time, lane int32 }

// These stand in for a touch's lane.
const (
	severalLanes = -1
	posted       = -2
)

func (r *races) barrier() {
	if r != nil {
		r.now++
	}
}

func (r *races) nextWorkgroup() {
	if r != nil {
		r.now++
		r.groupStart = r.now
	}
}

// access records one lane's load or store at a byte offset in a buffer of the given size.
func (r *races) access(n *Node, lane, at, size int) error {
	if n.Buffer.Access == Input {
		return nil
	}
	if r.bytes[n.Buffer] == nil {
		r.bytes[n.Buffer] = make([]history, size)
	}
	for i := at; i < at+n.Elem.Size(); i++ {
		if problem := r.record(&r.bytes[n.Buffer][i], n, touch{r.now, int32(lane)}); problem != "" {
			return fmt.Errorf("lane %d touches byte %d of %s, which %s", lane, i, n.Buffer.Name, problem)
		}
	}
	return nil
}

func (r *races) record(h *history, n *Node, t touch) (problem string) {
	private, stores := n.Buffer.Access == Scratch, n.Op.Stores()
	unordered := func(last touch) bool { return last.time == t.time && last.lane != t.lane }
	foreign := func(last touch) bool { return last.time > 0 && last.time < r.groupStart }
	switch {
	case h.write == touch{t.time, posted}:
		return "has been posted since the last barrier"
	case unordered(h.write):
		return "another lane has written since the last barrier"
	case stores && unordered(h.read):
		return "another lane has read since the last barrier"
	case private && !stores && h.write.time < r.groupStart:
		return "its workgroup has not written"
	case !private && (foreign(h.write) || stores && foreign(h.read)):
		return "another workgroup uses"
	case n.Op == OpPost:
		h.write = touch{t.time, posted}
	case stores:
		h.write = t
	case !private && foreign(h.read): // the older read still rules out a write
	case unordered(h.read):
		h.read.lane = severalLanes
	default:
		h.read = t
	}
	return ""
}
