package compute

import (
	"errors"
	"fmt"
	"math"
	"reflect"
)

// Buffer is an array in a device's memory.
type Buffer struct {
	device  *Device
	element reflect.Type
	length  int

	memory memory // nil once it is closed
	stamp  uint64 // of its contents; no other buffer on the device has had the same
}

// mostBytes is what a kernel's 32-bit offsets reach.
const mostBytes = math.MaxInt32

// Alloc returns a buffer of n zeros of a numeric type.
func (d *Device) Alloc(element reflect.Type, n int) (*Buffer, error) {
	if most := mostBytes / int(element.Size()); n < 0 || n > most {
		return nil, fmt.Errorf("a buffer of %v cannot have %d elements: want 0 to %d, which is 2 GiB", element, n, most)
	}
	if !d.owner.Retain() {
		return nil, ErrClosed
	}
	b := &Buffer{device: d, element: element, length: n}
	m, err := d.backend.alloc(b.size())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("a buffer of %d %v: %w", n, element, err), d.owner.Release())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	b.memory = m
	b.touch()
	return b, nil
}

// Len is how many elements the buffer has.
func (b *Buffer) Len() int {
	if b == nil {
		return 0
	}
	return b.length
}

func (b *Buffer) size() int { return b.length * int(b.element.Size()) }

// touch notes that the contents change.
func (b *Buffer) touch() {
	b.device.writes++
	b.stamp = b.device.writes
	b.memory.changed()
}

// Write copies data to the start of the buffer.
func (b *Buffer) Write(data []byte) error {
	return b.transfer(data, func() error {
		b.touch()
		return b.memory.write(data)
	})
}

// Read fills data from the start of the buffer.
func (b *Buffer) Read(data []byte) error {
	return b.transfer(data, func() error { return b.memory.read(data) })
}

func (b *Buffer) transfer(data []byte, do func() error) error {
	if b == nil || b.device == nil {
		return errors.New("the buffer was never allocated")
	}
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	switch {
	case b.memory == nil:
		return errors.New("the buffer is closed")
	case len(data) > b.size():
		return fmt.Errorf("the slice has %d elements, and the buffer only %d", len(data)/int(b.element.Size()), b.length)
	}
	return do()
}

// Close frees the memory. A second call does nothing.
func (b *Buffer) Close() error {
	if b == nil || b.device == nil {
		return nil
	}
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	if b.memory == nil {
		return nil
	}
	b.memory.free()
	b.memory = nil
	return b.device.owner.Release()
}

// asBuffer recognizes the public types, which are defined as [Buffer].
func asBuffer(arg any) *Buffer {
	v, want := reflect.ValueOf(arg), reflect.TypeFor[*Buffer]()
	if !v.IsValid() || !v.CanConvert(want) {
		return nil
	}
	return v.Convert(want).Interface().(*Buffer)
}
