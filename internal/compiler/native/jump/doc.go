// Package jump calls a kernel's machine code at an address.
package jump

//go:generate go run ./jumpgen
