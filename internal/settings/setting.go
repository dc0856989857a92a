// Package settings declares every setting once: its flag, variable, type, default and help.
//
// It is the only package that reads the environment. The command line and the documentation of settings are made
// from All.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Info is what there is to say about a setting, whatever its type.
type Info struct {
	Flag    string // without dashes; empty for a setting that is only a variable
	Short   string // another spelling of the flag, if any
	Env     string
	Type    string // such as "integer", "path" or "on|off"
	Default string // as documented: the same text on every machine
	Help    string
	Secret  bool // the value must not be shown
}

// Any is a Setting of any type.
type Any interface {
	// Describe returns the declaration.
	Describe() Info
	// Check reports whether text is a valid value for the flag.
	Check(text string) error
	// Show returns the value in force, fit for display, and whether the environment set it.
	Show() (text string, fromEnv bool, err error)
}

// A Setting is a value that a flag or a variable may change.
type Setting[T any] struct {
	Info
	parse    func(text string) (T, error)
	fallback func() (T, error) // computes a default that depends on the machine; nil if Info.Default is the value
}

var all []Any

// All returns every setting, in the order of declaration.
func All() []Any { return slices.Clone(all) }

// Value returns the variable's value, or the default if it is unset or empty.
func (s *Setting[T]) Value() (T, error) {
	if text := os.Getenv(s.Env); text != "" {
		return s.parseAs(s.Env, text)
	}
	if s.fallback != nil {
		return s.fallback()
	}
	return s.parse(s.Default)
}

// Parse returns the value of text given to the setting's flag.
func (s *Setting[T]) Parse(text string) (T, error) {
	if s.Flag == "" {
		return s.parseAs(s.Env, text)
	}
	return s.parseAs("--"+s.Flag, text)
}

func (s *Setting[T]) parseAs(source, text string) (T, error) {
	value, err := s.parse(text)
	if err != nil {
		return value, fmt.Errorf("%s is %q, but %w", source, text, err)
	}
	return value, nil
}

// Describe implements Any.
func (s *Setting[T]) Describe() Info { return s.Info }

// Check implements Any.
func (s *Setting[T]) Check(text string) error {
	_, err := s.Parse(text)
	return err
}

// Show implements Any.
func (s *Setting[T]) Show() (text string, fromEnv bool, err error) {
	fromEnv = os.Getenv(s.Env) != ""
	value, err := s.Value()
	switch {
	case err != nil:
		return "", fromEnv, err
	case s.Secret && fromEnv:
		return "(hidden)", true, nil
	}
	return fmt.Sprint(value), fromEnv, nil
}

func declare[T any](info Info, typeName string, parse func(string) (T, error)) *Setting[T] {
	info.Type = typeName
	s := &Setting[T]{Info: info, parse: parse}
	all = append(all, s)
	return s
}

func text(info Info) *Setting[string] {
	return declare(info, "text", func(text string) (string, error) { return strings.TrimSpace(text), nil })
}

// path declares a file or folder. Its default comes from fallback, or is Info.Default if that is nil.
func path(info Info, fallback func() (string, error)) *Setting[string] {
	s := declare(info, "path", func(text string) (string, error) { return text, nil })
	s.fallback = fallback
	return s
}

func choice(info Info, choices ...string) *Setting[string] {
	return declare(info, strings.Join(choices, "|"), func(text string) (string, error) {
		if word := strings.ToLower(strings.TrimSpace(text)); slices.Contains(choices, word) {
			return word, nil
		}
		return "", errors.New("must be one of " + strings.Join(choices, ", "))
	})
}

func integer(info Info, least int) *Setting[int] {
	return declare(info, "integer", func(text string) (int, error) { return parseInt(text, least, math.MaxInt32) })
}

// threadCount declares a number of threads. It takes llama.cpp's -1 as another spelling of 0.
func threadCount(info Info) *Setting[int] {
	return declare(info, "integer", func(text string) (int, error) {
		if text == "-1" {
			return 0, nil
		}
		return parseInt(text, 0, 4096)
	})
}

// limit declares a bound that may be 0. It gives that as -1, since a field of 0 takes its setting's value.
func limit(info Info, most int) *Setting[int] {
	return declare(info, "integer", func(text string) (int, error) {
		n, err := parseInt(text, -1, most)
		return cmp.Or(n, -1), err
	})
}

// layerCount declares a number of layers, which is -1 for "auto".
func layerCount(info Info) *Setting[int] {
	return declare(info, "integer|auto|all", func(text string) (int, error) {
		if n, ok := map[string]int{"auto": -1, "all": math.MaxInt32}[text]; ok {
			return n, nil
		}
		return parseInt(text, -1, math.MaxInt32)
	})
}

func parseInt(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
	}
	return n, nil
}
