// Package otherhost holds one test: that a dumped shader and its launch notes are all that another program needs to run
// it. That program is written on github.com/vulkan-go/vulkan, which needs cgo, and calls none of Crown's Vulkan code.
package otherhost
