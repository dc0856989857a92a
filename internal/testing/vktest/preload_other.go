//go:build !linux

package vktest

import "errors"

func preload(string) error { return errors.ErrUnsupported }
