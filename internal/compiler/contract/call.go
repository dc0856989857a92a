package contract

import (
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
)

// Call is a kernel's arguments, as the interpreter takes them.
type Call struct {
	Buffers [][]byte
	Params  []uint32
}

// Fits checks that a kernel's arguments fit an [abi.Args].
func Fits(k *ir.Kernel) error {
	if len(k.Arguments()) > abi.MaxBuffers {
		return fmt.Errorf("kernel %s has more than %d buffers", k.Name, abi.MaxBuffers)
	}
	if len(k.Params) > abi.MaxParams || k.ScratchSize() > abi.ScratchBytes {
		return fmt.Errorf("kernel %s has %d parameters and %d bytes of scratch; the limits are %d and %d",
			k.Name, len(k.Params), k.ScratchSize(), abi.MaxParams, abi.ScratchBytes)
	}
	return nil
}

// WholeSteps checks that a variant which rounds extents up to these steps has none to round in a call, and so touches
// only what the description does.
func WholeSteps(k *ir.Kernel, steps map[string]int, params []uint32) error {
	if len(steps) == 0 {
		return nil
	}
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop || n.Loop.Kind != ir.Parallel {
			continue
		}
		switch step, extent := max(steps[n.Loop.Axis], 1), n.Args[0]; {
		case extent.KnownToCaller() && extent.In(params)%step != 0:
			return fmt.Errorf("it takes axis %s in steps of %d, and the extent is %d", n.Loop.Axis, step, extent.In(params))
		case !extent.KnownToCaller() && !extent.Affine().MultipleOf(step):
			return fmt.Errorf("it takes axis %s in steps of %d, and the extent varies", n.Loop.Axis, step)
		}
	}
	return nil
}

// Bind reads Go values as a slice for each of the kernel's buffers, then a number for each of its parameters.
// The call shares the slices' memory.
func Bind(k *ir.Kernel, args []any) (Call, error) {
	buffers := k.Arguments()
	names := make([]string, 0, abi.MaxBuffers+abi.MaxParams)
	for _, b := range buffers {
		names = append(names, b.Name)
	}
	for _, p := range k.Params {
		if p.Type != ir.Void {
			names = append(names, p.Name)
		}
	}
	if len(args) != len(names) {
		return Call{}, fmt.Errorf("the kernel takes %d arguments (%s), not %d", len(names), strings.Join(names, ", "), len(args))
	}
	c := Call{make([][]byte, len(buffers)), make([]uint32, len(k.Params))}
	for i, b := range buffers {
		v := reflect.ValueOf(args[i])
		if v.Kind() != reflect.Slice {
			return Call{}, fmt.Errorf("buffer %s is a %T, want a []%v", b.Name, args[i], Element(k, b))
		}
		if err := checkElements(k, b, v.Type()); err != nil {
			return Call{}, err
		}
		c.Buffers[i] = unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
	}
	numbers := args[len(buffers):]
	for i, p := range k.Params {
		if p.Type == ir.Void {
			continue
		}
		bits, err := param(p, numbers[0])
		if err != nil {
			return Call{}, err
		}
		c.Params[i], numbers = uint32(bits), numbers[1:]
		if p.Type == ir.Float64 {
			c.Params[i+1] = uint32(bits >> 32)
		}
	}
	return c, nil
}

// holders are the Go types that keep an element's bits, the usual one first. Bytes stand for any memory.
var holders = map[ir.Elem][]reflect.Type{
	ir.F32: types(float32(0)), ir.F64: types(float64(0)), ir.F16: types(uint16(0)), ir.BF16: types(uint16(0)),
	ir.I8: types(int8(0)), ir.U8: types(uint8(0)), ir.U16: types(uint16(0), int16(0)),
	ir.I32: types(int32(0), uint32(0)), ir.I64: types(uint64(0), int64(0)),
}

func types(values ...any) (all []reflect.Type) {
	for _, v := range values {
		all = append(all, reflect.TypeOf(v))
	}
	return all
}

// elems yields the element of each access to a buffer, after that of its shape.
func elems(k *ir.Kernel, b *ir.Buffer) iter.Seq[ir.Elem] {
	return func(yield func(ir.Elem) bool) {
		if b.Layout != nil && !yield(b.Layout.Elem) {
			return
		}
		for n := range ir.Walk(k.Body) {
			if n.Buffer == b && n.Elem != 0 && !yield(n.Elem) {
				return
			}
		}
	}
}

// Element returns the Go type of a buffer's elements, which is a byte if it has several kinds or none.
func Element(k *ir.Kernel, b *ir.Buffer) reflect.Type {
	var all []reflect.Type
	for e := range elems(k, b) {
		all = append(all, holders[e][0])
	}
	if all = slices.Compact(all); len(all) != 1 {
		return reflect.TypeFor[byte]()
	}
	return all[0]
}

// checkElements refuses a slice that holds none of its buffer's elements.
func checkElements(k *ir.Kernel, b *ir.Buffer, slice reflect.Type) error {
	kind, want := slice.Elem().Kind(), ir.Elem(0)
	for e := range elems(k, b) {
		if kind == reflect.Uint8 || slices.ContainsFunc(holders[e], func(t reflect.Type) bool { return t.Kind() == kind }) {
			return nil
		}
		want = e
	}
	if want == 0 { // the kernel never touches it
		return nil
	}
	return fmt.Errorf("buffer %s is a %v, but its elements are %v: want a []%v", b.Name, slice, want, holders[want][0])
}

// param returns a parameter's bits.
func param(p ir.Param, arg any) (uint64, error) {
	v := reflect.ValueOf(arg)
	if p.Type != ir.Int && v.CanInt() {
		v = reflect.ValueOf(float64(v.Int()))
	}
	switch {
	case p.Type == ir.Float && v.CanFloat():
		return uint64(math.Float32bits(float32(v.Float()))), nil
	case p.Type == ir.Float64 && v.CanFloat():
		return math.Float64bits(v.Float()), nil
	case p.Type != ir.Int:
		return 0, fmt.Errorf("parameter %s is a %T, want a float", p.Name, arg)
	case !v.CanInt():
		return 0, fmt.Errorf("parameter %s is a %T, want an int", p.Name, arg)
	case v.Int() < 0 || v.Int() > math.MaxInt32:
		return 0, fmt.Errorf("parameter %s is %d, want 0 to %d", p.Name, v.Int(), math.MaxInt32)
	default:
		return uint64(v.Int()), nil
	}
}
