// Package bridge makes the raw calls into Objective-C, with no cgo. It is all of the Metal binding that needs a Mac,
// and all that a test replaces.
package bridge

import (
	"sync/atomic"
	"unsafe"
)

// Runtime is the Objective-C runtime, with Foundation and Metal loaded.
type Runtime interface {
	// Version names the operating system, and with it the GPU's driver and compiler.
	Version() string
	// CopyAllDevices is MTLCopyAllDevices, whose array the caller releases.
	CopyAllDevices() ID
	// PushPool starts an autorelease pool, which belongs to the OS thread.
	PushPool() uintptr
	// PopPool ends one, on the same thread.
	PopPool(pool uintptr)
	// Class is objc_getClass.
	Class(name string) ID
	// Selector is sel_registerName.
	Selector(name string) uintptr
	// Send is objc_msgSend. It may change the message.
	Send(m *Message) Value
}

var replacement atomic.Pointer[Runtime]

// Load returns this process's runtime.
func Load() (Runtime, error) {
	if r := replacement.Load(); r != nil {
		return *r, nil
	}
	return system()
}

// Replace makes [Load] return r until restore is called.
func Replace(r Runtime) (restore func()) {
	before := replacement.Swap(&r)
	return func() { replacement.Store(before) }
}

// ID is an object's address. Nil is 0.
type ID uintptr

// Kind is a C type, as far as a call must tell them apart.
type Kind byte

// The kinds. Each is a letter, so that a signature can be a string.
const (
	Void     Kind = 'v'
	Object   Kind = '@'
	Selector Kind = ':'
	Integer  Kind = 'q' // NSInteger, NSUInteger, uint64_t, and enumerations of those
	Byte     Kind = 'C' // uint8_t, as an argument
	Bool     Kind = 'B' // BOOL
	Pointer  Kind = '^'
	Double   Kind = 'd' // as the result of a message with no arguments; its word holds its bits
	Range    Kind = 'R' // NSRange, as an argument: location and length
	Size     Kind = 'S' // MTLSize, as an argument: width, height and depth
)

// Value is an argument or a result.
type Value struct {
	Kind    Kind
	Words   [3]uintptr
	Pointer unsafe.Pointer // for that kind; not a word, so that the collector sees it
}

// Word makes a value of a kind that is one number.
func Word[T ~int | ~uintptr](kind Kind, n T) Value {
	return Value{Kind: kind, Words: [3]uintptr{uintptr(n)}}
}

// PointerTo makes a value of an address, which the callee may use until it returns.
func PointerTo[T any](p *T) Value { return Value{Kind: Pointer, Pointer: unsafe.Pointer(p)} }

// ID is the value as an object.
func (v Value) ID() ID { return ID(v.Words[0]) }

// Int is the value as a number.
func (v Value) Int() int { return int(v.Words[0]) }

// Message is one call of a method. One that is used again costs no allocation.
type Message struct {
	To       ID
	Selector uintptr
	Args     []Value
	Result   Kind

	words []uintptr
}
