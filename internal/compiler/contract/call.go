package contract

import (
	"fmt"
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

// Bind reads Go values as a slice for each of the kernel's buffers, then a number for each of its parameters.
// The call shares the slices' memory.
func Bind(k *ir.Kernel, args []any) (Call, error) {
	buffers := k.Arguments()
	if want := len(buffers) + len(k.Params); len(args) != want {
		var names []string
		for _, b := range buffers {
			names = append(names, b.Name)
		}
		for _, p := range k.Params {
			names = append(names, p.Name)
		}
		return Call{}, fmt.Errorf("the kernel takes %d arguments (%s), not %d", want, strings.Join(names, ", "), len(args))
	}
	c := Call{make([][]byte, len(buffers)), make([]uint32, len(k.Params))}
	for i, b := range buffers {
		v := reflect.ValueOf(args[i])
		if v.Kind() != reflect.Slice || !slices.Contains(elements, v.Type().Elem().Kind()) {
			return Call{}, fmt.Errorf("buffer %s is a %T, want a slice of float32 or of integers of up to 32 bits", b.Name, args[i])
		}
		if err := checkElements(k, b, v.Type()); err != nil {
			return Call{}, err
		}
		c.Buffers[i] = unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
		for j, other := range buffers[:i] {
			if (b.Access == ir.Output || other.Access == ir.Output) && overlap(c.Buffers[i], c.Buffers[j]) {
				return Call{}, fmt.Errorf("buffers %s and %s overlap, which only inputs may", other.Name, b.Name)
			}
		}
	}
	for i, p := range k.Params {
		var err error
		if c.Params[i], err = param(p, args[len(buffers)+i]); err != nil {
			return Call{}, err
		}
	}
	return c, nil
}

var elements = []reflect.Kind{reflect.Float32, reflect.Int32, reflect.Uint32, reflect.Int16, reflect.Uint16, reflect.Int8, reflect.Uint8}

// holders are the kinds of Go value that keep an element's bits. Bytes stand for any memory.
var holders = [...][]reflect.Kind{
	ir.F32: {reflect.Float32}, ir.I32: {reflect.Int32, reflect.Uint32}, ir.I8: {reflect.Int8}, ir.U8: {reflect.Uint8},
	ir.F16: {reflect.Uint16}, ir.BF16: {reflect.Uint16}, ir.U16: {reflect.Uint16, reflect.Int16},
}

// checkElements refuses a slice that holds none of the elements that the kernel reads from its buffer or writes to it.
func checkElements(k *ir.Kernel, b *ir.Buffer, slice reflect.Type) error {
	var want ir.Elem
	for n := range ir.Walk(k.Body) {
		if n.Buffer != b || int(n.Elem) >= len(holders) {
			continue
		}
		if kind := slice.Elem().Kind(); kind == reflect.Uint8 || slices.Contains(holders[n.Elem], kind) {
			return nil
		}
		want = n.Elem
	}
	if want == 0 {
		return nil
	}
	return fmt.Errorf("buffer %s is a %v, but its elements are %v: want a []%v", b.Name, slice, want, holders[want][0])
}

func overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return max(startA, startB) < min(startA+uintptr(len(a)), startB+uintptr(len(b)))
}

func param(p ir.Param, arg any) (uint32, error) {
	switch v := reflect.ValueOf(arg); {
	case p.Type == ir.Float && v.CanFloat():
		return math.Float32bits(float32(v.Float())), nil
	case p.Type == ir.Float && v.CanInt():
		return math.Float32bits(float32(v.Int())), nil
	case p.Type == ir.Float:
		return 0, fmt.Errorf("parameter %s is a %T, want a float", p.Name, arg)
	case !v.CanInt():
		return 0, fmt.Errorf("parameter %s is a %T, want an int", p.Name, arg)
	case v.Int() < 0 || v.Int() > math.MaxInt32:
		return 0, fmt.Errorf("parameter %s is %d, want 0 to %d", p.Name, v.Int(), math.MaxInt32)
	default:
		return uint32(v.Int()), nil
	}
}
