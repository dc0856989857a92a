package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// deviceName declares a choice of device. Its value has one spelling, which [SplitDevice] takes apart. It also takes
// llama.cpp's: any case, "none" for the CPU, and MTL0 for metal0.
func deviceName(info Info) *Setting[string] {
	kinds := []string{"auto", "cpu", "vulkan", "cuda", "metal"}
	return declare(info, strings.Join(kinds, "|")+"|cuda0,cuda1", func(text string) (string, error) {
		text = strings.ToLower(strings.TrimSpace(text))
		if text == "none" {
			return "cpu", nil
		}
		if slices.Contains(kinds, text) {
			return text, nil
		}
		var names []string
		for name := range strings.SplitSeq(text, ",") {
			name = strings.Replace(strings.TrimSpace(name), "mtl", "metal", 1)
			switch parts := indexedGPU.FindStringSubmatch(name); {
			case parts == nil:
				return "", fmt.Errorf("must be one of %s, or GPUs by index, such as cuda1 or cuda0,cuda1", strings.Join(kinds, ", "))
			case slices.Contains(names, name):
				return "", fmt.Errorf("must name %s only once", name)
			case len(names) > 0 && !strings.HasPrefix(names[0], parts[1]):
				return "", errors.New("must name GPUs of one API")
			}
			names = append(names, name)
		}
		return strings.Join(names, ","), nil
	})
}

var indexedGPU = regexp.MustCompile(`^(vulkan|cuda|metal)(0|[1-9]\d{0,3})$`)

// SplitDevice takes a value of [Device] apart: "cuda1,cuda0" is of the kind "cuda", and "cuda" has no indexes.
func SplitDevice(device string) (kind string, indexes []int) {
	for name := range strings.SplitSeq(device, ",") {
		parts := indexedGPU.FindStringSubmatch(name)
		if parts == nil {
			return device, nil
		}
		index, _ := strconv.Atoi(parts[2]) // which is a few digits
		kind, indexes = parts[1], append(indexes, index)
	}
	return kind, indexes
}
