//go:build !nogpu

package bridge

import (
	"cmp"
	"fmt"
	"sync"
	"syscall"

	"github.com/ebitengine/purego/objc"

	"github.com/crown/crown/internal/sys/dylib"
)

// macOS is the real [Runtime].
type macOS struct {
	sender
	copyAllDevices, pushPool, popPool uintptr
}

var system = sync.OnceValues(func() (Runtime, error) {
	var failure error
	open := func(path string) uintptr {
		library, err := dylib.Open(path)
		failure = cmp.Or(failure, err)
		return library
	}
	symbol := func(library uintptr, name string) (address uintptr) {
		if failure == nil {
			address, failure = dylib.Symbol(library, name)
		}
		return address
	}
	framework := func(name string) uintptr { return open("/System/Library/Frameworks/" + name + ".framework/" + name) }

	framework("Foundation")
	framework("CoreGraphics") // Without it, Metal may show no device to a program that has no window.
	metal, libobjc := framework("Metal"), open("/usr/lib/libobjc.A.dylib")
	send, r := symbol(libobjc, "objc_msgSend"), &macOS{
		copyAllDevices: symbol(metal, "MTLCopyAllDevices"),
		pushPool:       symbol(libobjc, "objc_autoreleasePoolPush"),
		popPool:        symbol(libobjc, "objc_autoreleasePoolPop"),
	}
	if failure != nil {
		return nil, fmt.Errorf("cannot load Metal: %w", failure)
	}
	r.sender = newSender(send)
	return r, nil
})

// Version asks the kernel, because Foundation's answer is in the user's language.
func (*macOS) Version() string {
	version, _ := syscall.Sysctl("kern.osproductversion") // Every macOS that runs Go has both.
	build, _ := syscall.Sysctl("kern.osversion")
	return fmt.Sprintf("macOS %s (%s)", version, build)
}

func (r *macOS) CopyAllDevices() ID         { return ID(dylib.Call(r.copyAllDevices)) }
func (r *macOS) PushPool() uintptr          { return dylib.Call(r.pushPool) }
func (r *macOS) PopPool(pool uintptr)       { dylib.Call(r.popPool, pool) }
func (*macOS) Class(name string) ID         { return ID(objc.GetClass(name)) }
func (*macOS) Selector(name string) uintptr { return uintptr(objc.RegisterName(name)) }
