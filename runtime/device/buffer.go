package device

import (
	"errors"
	"reflect"

	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/runtime/internal/exec"
)

// Element is what a buffer can hold. A kernel's F16 and BF16 are kept as uint16, and bytes may stand for any element.
type Element interface {
	~float32 | ~float64 | ~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64
}

// Buffer is an array of up to 2 GiB in a device's memory. It is safe for concurrent use.
type Buffer[T Element] compute.Buffer

// Alloc returns a buffer of n zeros, which the caller must close.
func Alloc[T Element](d *Device, n int) (*Buffer[T], error) {
	on, err := (*exec.Device)(d).Compute()
	if err != nil {
		return nil, err
	}
	b, err := on.Alloc(reflect.TypeFor[T](), n)
	return (*Buffer[T])(b), err
}

// Upload returns a buffer with a copy of data, which the caller must close.
func Upload[T Element](d *Device, data []T) (*Buffer[T], error) {
	b, err := Alloc[T](d, len(data))
	if err != nil {
		return nil, err
	}
	if err := b.Upload(data); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Len is how many elements the buffer has.
func (b *Buffer[T]) Len() int { return (*compute.Buffer)(b).Len() }

// Upload copies data to the start of the buffer. It is an error if data is the longer.
func (b *Buffer[T]) Upload(data []T) error { return (*compute.Buffer)(b).Write(launch.Bytes(data)) }

// Download fills data from the start of the buffer. It is an error if data is the longer.
func (b *Buffer[T]) Download(data []T) error { return (*compute.Buffer)(b).Read(launch.Bytes(data)) }

// Close frees the buffer's memory. A second call does nothing.
func (b *Buffer[T]) Close() error { return (*compute.Buffer)(b).Close() }
