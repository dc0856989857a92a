// Package device has no code. Its folders hold what runs a model's kernels: cpu, and gpu over the drivers vulkan, cuda
// and metal.
//
// Their few functions take and return Crown's internal types. A program chooses a device through the Device field of
// the runtime's Options, and does not call them.
package device
