package vktest

import "github.com/ebitengine/purego"

// preload loads a library, and those that it needs, for good.
func preload(path string) error {
	_, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	return err
}
