//go:build !linux || !(amd64 || arm64)

package native

import "time"

func startWatchdog(time.Duration) (stop func() (expired bool)) { return func() bool { return false } }

func catchIllegal() (restore func()) { return func() {} }
