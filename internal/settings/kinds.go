package settings

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Switch is the type of a setting whose flag takes no value.
const Switch = "on|off"

// toggle declares a [Switch]. Its value is a word, so that a field that is off differs from one that is not set.
func toggle(info Info) *Setting[string] {
	return declare(info, Switch, func(text string) (string, error) {
		switch strings.ToLower(strings.TrimSpace(text)) {
		case "on", "true", "1":
			return "on", nil
		case "off", "false", "0":
			return "off", nil
		}
		return "", errors.New("must be on or off")
	})
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?)?$`)

// size declares a number of bytes. K, M, G and T are powers of 1024.
func size(info Info) *Setting[int] {
	return declare(info, "size", func(text string) (int, error) {
		if parts := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text))); parts != nil {
			n, err := strconv.ParseFloat(parts[1], 64)
			if n *= float64(int(1) << (10 * strings.Index(" KMGT", parts[2]))); err == nil && n < 1<<50 && (n == 0 || n >= 1) {
				return int(n), nil
			}
		}
		return 0, errors.New("must be a size such as 1500M or 2G")
	})
}
