// Package gallery describes some everyday kernels as plain loops, with no schedule and no padding. Package kernels, below it,
// is what `go generate` makes of them.
package gallery

//go:generate go run ./gen
