package settings

import (
	"errors"
	"fmt"
	"math"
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

// place declares a position in a list, or "auto". Its value is text, so that a field of 0 differs from one that is not set.
func place(info Info) *Setting[string] {
	return declare(info, "integer|auto", func(text string) (string, error) {
		if text == "auto" {
			return text, nil
		}
		n, err := parseInt(text, 0, 9999)
		return strconv.Itoa(n), err
	})
}

// proportions declares a list that [Shares] takes apart.
func proportions(info Info) *Setting[string] {
	return declare(info, "text", func(text string) (string, error) {
		_, err := parseShares(text)
		return text, err
	})
}

// Shares takes a value of [TensorSplit] apart. It leaves out the zeros at the end, so all zeros are no list, as in llama.cpp.
func Shares(text string) []float64 {
	shares, _ := parseShares(text)
	return shares
}

func parseShares(text string) (shares []float64, _ error) {
	if text == "" {
		return nil, nil
	}
	var all []float64
	for field := range strings.SplitSeq(strings.ReplaceAll(text, "/", ","), ",") {
		share, err := strconv.ParseFloat(strings.TrimSpace(field), 32)
		if err != nil || !(share >= 0 && share <= math.MaxFloat32) {
			return nil, errors.New("must be a share of 0 or more for each GPU, with commas between, such as 3,1")
		}
		all = append(all, share)
		if share > 0 {
			shares = all
		}
	}
	return shares, nil
}
