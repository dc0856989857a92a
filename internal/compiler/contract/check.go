package contract

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/ir"
)

// Check checks a call in this process's memory, and returns it as a variant takes it.
func (b *Bounds) Check(c Call) (call launch.Call, _ error) {
	var sizes [len(call.Buffers)]int
	for i, data := range c.Buffers {
		call.Buffers[i], sizes[i] = unsafe.Pointer(unsafe.SliceData(data)), len(data)
	}
	for i, p := range c.Params {
		call.Params[i] = uint64(p)
	}
	v, err := b.run(c.Params, sizes[:], func(slot int) ([]byte, error) { return c.Buffers[slot], nil })
	if err != nil {
		return call, err
	}
	span := func(buf *ir.Buffer) launch.Span {
		return launch.SpanOf(c.Buffers[buf.Slot], v.poly(b.spans[buf.Slot][0]), v.poly(b.spans[buf.Slot][1]))
	}
	for x, y := range b.apart {
		if span(x).Overlaps(span(y)) {
			return call, errors.New(overlapping(x, y))
		}
	}
	call.Work, call.Shared, call.Depth = v.work(b.work), v.poly(b.shared), v.poly(b.depth)
	return call, nil
}

// Reach checks a call whose buffers are elsewhere and have these sizes, all but for their overlap. For each buffer it
// returns the first byte that may be touched and the one after the last. It reads only the buffers that it must scan.
func (b *Bounds) Reach(params []uint32, sizes []int, read func(slot int) ([]byte, error)) ([][2]int, error) {
	v, err := b.run(params, sizes, read)
	if err != nil {
		return nil, err
	}
	spans := make([][2]int, len(b.spans))
	for i, span := range b.spans {
		if start, end := v.poly(span[0]), v.poly(span[1]); start < end {
			spans[i] = [2]int{int(start), int(end)}
		}
	}
	return spans, nil
}

// apart yields the pairs of buffers that may not overlap.
func (b *Bounds) apart(yield func(x, y *ir.Buffer) bool) {
	for i, y := range b.kernel.Buffers {
		for _, x := range b.kernel.Buffers[:i] {
			if max(x.Access, y.Access) == ir.Output && !yield(x, y) {
				return
			}
		}
	}
}

func overlapping(x, y *ir.Buffer) string {
	return fmt.Sprintf("buffers %s and %s overlap, which only inputs may", x.Name, y.Name)
}

var scanners = map[ir.Elem]func(buffer []byte, start, end, stride int64) launch.Indexes{
	ir.I8: launch.Scan[int8], ir.U8: launch.Scan[uint8], ir.U16: launch.Scan[uint16], ir.I32: launch.Scan[int32],
}

// maxSum is the most that the terms of a sum may add up to, with room for the error of adding them as floats.
const maxSum = 1 << 62

func (b *Bounds) run(params []uint32, sizes []int, read func(slot int) ([]byte, error)) (values, error) {
	v := values{params, make([]launch.Indexes, b.scans)}
	for _, s := range b.steps {
		if s.scan != nil {
			data, err := read(s.scan.load.Buffer.Slot)
			if err != nil {
				return v, err
			}
			v.scans[s.scan.number] = scanners[s.scan.load.Elem](data, v.poly(s.scan.start), v.poly(s.scan.end), s.scan.stride)
			continue
		}
		value, limit := v.poly(s.value), s.limit
		if s.fault == tooShort {
			limit = int64(sizes[s.buffer.Slot])
		}
		if s.fault == overflows && v.magnitude(s.value) <= maxSum || s.fault != overflows && value <= limit {
			continue
		}
		var index string
		if s.blame != nil {
			index = v.scans[s.blame.scan.number].Find(s.blame.scan.load.Buffer.Name, v.atom(s.blame))
		}
		format, args := message(s, "bytes", any(index), any(value), any(limit))
		return v, fmt.Errorf(format, args...)
	}
	return v, nil
}

// message returns the format of a failed step's error, and those of the arguments that it takes.
func message[T any](s step, unit string, index, value, limit T) (format string, args []T) {
	needs := "these sizes need"
	if s.blame != nil {
		format, args, needs = "%s: ", []T{index}, "that needs"
	}
	switch s.fault {
	case outOfRange:
		return format + "that is outside the range that the description declares", args
	case badDivision:
		return format + "an address or extent may divide a negative number, or divide by zero", args
	case badShift:
		return format + "an address or extent may shift by a count outside 0 to 31", args
	case beforeStart:
		return format + "the kernel can reach byte -%d of " + s.buffer.Name + ", which is before its start", append(args, value)
	case tooShort:
		return format + "buffer " + s.buffer.Name + " has %d " + unit + ", and " + needs + " %d", append(args, limit, value)
	case scratchTooShort:
		return format + "scratch " + s.buffer.Name + " has %d bytes, and " + needs + " %d", append(args, limit, value)
	}
	if s.blame != nil {
		return format + "an address or extent may pass the limit of 2 GiB", args
	}
	return "an address or extent may pass the limit of 2 GiB: use smaller sizes", nil
}

// values works out the polynomials that do not vary, for one call.
type values struct {
	params []uint32
	scans  []launch.Indexes
}

func (v *values) poly(p poly) (total int64) {
	for _, t := range p {
		product := t.factor
		for _, a := range t.atoms {
			product *= v.atom(a)
		}
		total += product
	}
	return total
}

func (v *values) magnitude(p poly) (total float64) {
	for _, t := range p {
		product := float64(t.factor)
		for _, a := range t.atoms {
			product *= float64(v.atom(a))
		}
		total += math.Abs(product)
	}
	return total
}

func (v *values) atom(a *atom) int64 {
	switch a.op {
	case opParam:
		return int64(v.params[a.param])
	case opLeast:
		return v.scans[a.scan.number].Least
	case opGreatest:
		return v.scans[a.scan.number].Greatest
	}
	var args [4]int64
	for i, arg := range a.args {
		args[i] = v.poly(arg)
	}
	return operators[a.op].eval(args[0], args[1], args[2], args[3])
}

func (v *values) work(w loopWork) float64 {
	total := float64(w.ops)
	for _, inner := range w.inner {
		total += v.work(inner)
	}
	return float64(v.poly(w.extent)) * total
}

// operators gives the ops that a check works out, in Go's source and in the process.
var operators = [...]struct {
	source string
	eval   func(x, y, z, w int64) int64
}{
	opUnknown: {"int64(1 << 31)", func(_, _, _, _ int64) int64 { return 1 << 31 }},
	opMin:     {"min(%s, %s)", func(x, y, _, _ int64) int64 { return min(x, y) }},
	opMax:     {"max(%s, %s)", func(x, y, _, _ int64) int64 { return max(x, y) }},
	opIfLess:  {"launch.If(%s < %s, %s, %s)", func(x, y, z, w int64) int64 { return launch.If(x < y, z, w) }},
	opDiv:     {"((%s) / (%s))", func(x, y, _, _ int64) int64 { return x / max(y, 1) }},
	opRem:     {"((%s) %% (%s))", func(x, y, _, _ int64) int64 { return x % max(y, 1) }},
	opAnd:     {"((%s) & (%s))", func(x, y, _, _ int64) int64 { return x & y }},
	opOr:      {"((%s) | (%s))", func(x, y, _, _ int64) int64 { return x | y }},
	opXor:     {"((%s) ^ (%s))", func(x, y, _, _ int64) int64 { return x ^ y }},
	opPower:   {"(int64(1) << (%s))", func(x, _, _, _ int64) int64 { return 1 << uint64(x) }},
	opFill:    {"launch.Fill(%s)", func(x, _, _, _ int64) int64 { return launch.Fill(x) }},
}
