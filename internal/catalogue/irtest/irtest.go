// Package irtest makes arguments for the kernel descriptions and runs them in the interpreter. It is the one place
// where tests and checks know the layout of a kernel's buffers. The binary has it too, through package verify, so it
// does not import testing.
package irtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/crown/crown/ir"
)

// T is told of a failure, and does not return from it. A test's own T will do; see also [Try].
type T interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

type failure struct{ error }

func (failure) Helper()                           {}
func (failure) Fatal(args ...any)                 { panic(failure{errors.New(fmt.Sprint(args...))}) }
func (failure) Fatalf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// Try calls f outside a test, and returns its failure.
func Try(f func(T)) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	f(failure{})
	return nil
}

// Args holds a call's arguments by their declared names: a []byte for a buffer, an int or a float64 for a parameter.
// It may hold more, such as what a buffer was made from.
type Args map[string]any

// Int returns an integer parameter.
func (a Args) Int(name string) int { return a[name].(int) }

// Float returns a float parameter, as the kernel sees it.
func (a Args) Float(name string) float64 { return float64(float32(a[name].(float64))) }

// Bytes returns a buffer.
func (a Args) Bytes(name string) []byte { return a[name].([]byte) }

// Floats decodes a buffer of float32.
func (a Args) Floats(name string) []float64 {
	var values []float64
	for _, bits := range a.Ints(name) {
		values = append(values, float64(math.Float32frombits(uint32(bits))))
	}
	return values
}

// Ints decodes a buffer of int32.
func (a Args) Ints(name string) []int {
	var values []int
	for data := a.Bytes(name); len(data) > 0; data = data[4:] {
		values = append(values, int(int32(binary.LittleEndian.Uint32(data))))
	}
	return values
}

// Floats encodes a buffer of float32.
func Floats(values ...float64) []byte {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
	}
	return data
}

// Ints encodes a buffer of int32.
func Ints(values ...int) []byte {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint32(data, uint32(v))
	}
	return data
}

// Poison returns a buffer that reads as NaN in every float type.
func Poison(size int) []byte { return bytes.Repeat([]byte{0xff}, size) }

// Build builds a description that must be right.
func Build(t T, describe func(*ir.Builder)) *ir.Kernel {
	t.Helper()
	k, err := ir.Build("test", describe)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

// Bind puts the arguments in the kernel's order. It copies the outputs, so that a is left as it is, and after holds
// those copies.
func (a Args) Bind(t T, k *ir.Kernel) (buffers [][]byte, params []uint32, after Args) {
	t.Helper()
	after = maps.Clone(a)
	for _, buf := range k.Arguments() {
		data, ok := a[buf.Name].([]byte)
		if !ok {
			t.Fatalf("no argument for buffer %s", buf.Name)
		}
		if buf.Access == ir.Output {
			data = bytes.Clone(data)
			after[buf.Name] = data
		}
		buffers = append(buffers, data)
	}
	for _, p := range k.Params {
		if a[p.Name] == nil {
			t.Fatalf("no argument for parameter %s", p.Name)
		}
	}
	return buffers, a.params(k), after
}

// params has 0 for a parameter that is missing.
func (a Args) params(k *ir.Kernel) []uint32 {
	params := make([]uint32, len(k.Params))
	for i, p := range k.Params {
		switch v := a[p.Name].(type) {
		case int:
			params[i] = uint32(v)
		case float64:
			params[i] = math.Float32bits(float32(v))
		}
	}
	return params
}

// Run interprets a call that must succeed, and returns the arguments as it leaves them.
func Run(t T, k *ir.Kernel, a Args) Args {
	t.Helper()
	buffers, params, after := a.Bind(t, k)
	if err := k.Run(buffers, params); err != nil {
		t.Fatal(err)
	}
	return after
}
