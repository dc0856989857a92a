package mmap

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
)

// views holds a view for each open *File, so that an address can be traced to a path.
var views sync.Map

type view struct {
	path  string
	info  os.FileInfo // when it was mapped
	start uintptr
}

func viewAt(address uintptr) (view, bool) {
	for _, value := range views.Range {
		if v := value.(view); address-v.start < uintptr(v.info.Size()) {
			return v, true
		}
	}
	return view{}, false
}

func viewsOf(paths []string) (found []view) {
	for _, value := range views.Range {
		if v := value.(view); slices.Contains(paths, v.path) {
			found = append(found, v)
		}
	}
	return found
}

// present returns what is at the view's path now, and whether that is the mapped file. The mapping of a file that was deleted
// or renamed over keeps the old contents.
func (v view) present() (now os.FileInfo, same bool) {
	now, err := os.Stat(v.path)
	return now, err == nil && os.SameFile(now, v.info)
}

// Current reports whether the paths still name the files that were mapped from them.
func Current(paths []string) bool {
	return !slices.ContainsFunc(viewsOf(paths), func(v view) bool {
		_, same := v.present()
		return !same
	})
}

func (v view) lost() error {
	return fmt.Errorf("%s shrank while it was in use, or its disk failed: let whatever writes it finish, and start again", v.path)
}

// Guard calls f, and returns an error that names the file if f reads a page that an open [File] no longer has.
// It covers only this goroutine, and there also frameless assembly, wherever that was loaded: Go blames a fault at
// an address that it does not know on the caller. Any other panic goes on. It allocates nothing.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = explain(p)
		}
	}()
	return f()
}

func explain(p any) error {
	if fault, ok := p.(interface{ Addr() uintptr }); ok {
		if v, ok := viewAt(fault.Addr()); ok {
			return v.lost()
		}
	}
	panic(p)
}

// Reading is [Guard] for work on the open files at paths, which also fails if one was cut or written to. Not every
// read past the end faults: the rest of the last page reads as zeros, and a system call reports only a bad address.
func Reading(paths []string, f func() error) error {
	err := Guard(f)
	for _, v := range viewsOf(paths) {
		switch now, same := v.present(); {
		case same && now.Size() < v.info.Size():
			return v.lost()
		case same && !now.ModTime().Equal(v.info.ModTime()):
			return fmt.Errorf("%s was written to while it was being read: let whatever writes it finish, and start again", v.path)
		}
	}
	return err
}
