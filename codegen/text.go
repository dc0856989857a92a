package codegen

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// plainLoops is the text of a schedule that asks for nothing.
const plainLoops = "loops"

func words(fields []field) (all []string) {
	for _, f := range fields {
		switch n := f.get(); {
		case n == f.least:
		case f.flag != nil:
			all = append(all, string(f.role))
		default:
			all = append(all, fmt.Sprintf("%s(%d)", f.role, n))
		}
	}
	return all
}

// String lists the roles that the split gives.
func (s Split) String() string { return strings.Join(words(s.fields()), " ") }

// String lists the axes in the order of their names, as in "row: tile(2) lanes(8); token: tile(4); prefetch w +2048; block(64)".
// A schedule that asks for nothing is "loops".
func (s Schedule) String() string {
	var parts []string
	for _, axis := range slices.Sorted(maps.Keys(s.Axes)) {
		if split := s.Axes[axis].String(); split != "" {
			parts = append(parts, axis+": "+split)
		}
	}
	for _, buffer := range slices.Sorted(maps.Keys(s.Prefetch)) {
		parts = append(parts, fmt.Sprintf("prefetch %s +%d", buffer, s.Prefetch[buffer]))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Sizes)) {
		parts = append(parts, fmt.Sprintf("%s = %d", name, s.Sizes[name]))
	}
	parts = append(parts, words(s.fields())...)
	if len(parts) == 0 {
		return plainLoops
	}
	return strings.Join(parts, "; ")
}

var (
	axisText     = regexp.MustCompile(`^(\w+)\s*:(.*)$`)
	prefetchText = regexp.MustCompile(`^prefetch\s+(\w+)\s+\+(\d{1,9})$`)
	sizeText     = regexp.MustCompile(`^(\w+)\s*=\s*([1-9]\d{0,8})$`)
	roleText     = regexp.MustCompile(`^([a-z]+)(?:\((\d{1,9})\))?$`)
)

// ParseSchedule is the inverse of [Schedule.String]. It takes the parts in any order. Whether they suit a kernel is for
// [Space.Check] or [Lower] to say.
func ParseSchedule(text string) (s Schedule, err error) {
	const longest = 1 << 10
	if len(text) > longest {
		return s, fmt.Errorf("a schedule has %d bytes, and the most is %d", len(text), longest)
	}
	if strings.TrimSpace(text) == plainLoops {
		return s, nil
	}
	for part := range strings.SplitSeq(text, ";") {
		part = strings.TrimSpace(part)
		fetch, size, axis := prefetchText.FindStringSubmatch(part), sizeText.FindStringSubmatch(part), axisText.FindStringSubmatch(part)
		switch {
		case fetch != nil:
			s = s.With(fetch[1], Prefetch, number(fetch[2]))
		case size != nil:
			s = s.With(size[1], Size, number(size[2]))
		case axis != nil:
			split := s.Axes[axis[1]]
			err = parseRoles(split.fields(), axis[2])
			s.Axes = with(s.Axes, axis[1], split)
		default:
			err = parseRoles(s.fields(), part)
		}
		if err != nil {
			return Schedule{}, fmt.Errorf("the schedule's part %.60q: %w", part, err)
		}
	}
	return s, nil
}

// number reads the digits that a pattern has matched, which always fit. It is 0 if there are none.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func parseRoles(fields []field, text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it gives no role")
	}
	for word := range strings.FieldsSeq(text) {
		m := roleText.FindStringSubmatch(word)
		if m == nil {
			return fmt.Errorf("%.30q is not a role, such as tile(4)", word)
		}
		n := number(m[2])
		switch f := find(fields, Role(m[1])); {
		case f.role == "":
			return fmt.Errorf("it can have no role %.30q", m[1])
		case f.get() != f.least:
			return fmt.Errorf("it gives %s twice", f.role)
		case f.flag != nil && m[2] != "":
			return fmt.Errorf("%s takes no number", f.role)
		case f.flag != nil:
			f.set(1)
		case n == 0:
			return fmt.Errorf("%s takes a positive number, as in %[1]s(4)", f.role)
		default:
			f.set(n)
		}
	}
	return nil
}
