// Package layers has no code. Its tests keep the module's imports pointing one way, and its tree in shape.
package layers
