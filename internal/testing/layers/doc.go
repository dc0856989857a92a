// Package layers has no code. Its tests keep the module's imports pointing one way, and keep formats and targets
// out of the layers that must not know them.
package layers
