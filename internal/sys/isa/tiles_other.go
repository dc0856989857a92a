//go:build !linux || !amd64

package isa

import "errors"

func permitTiles() error { return errors.New("only Linux on amd64 can use AMX") }
