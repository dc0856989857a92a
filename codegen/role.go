package codegen

import "maps"

// Role names one of a schedule's fields. Printing, parsing and searching go by it, and so treat all fields alike.
type Role string

// The roles of an axis, in the order in which they print; see [Split].
const (
	Dequantize Role = "dequantize"
	Matrix     Role = "matrix"
	Floats     Role = "floats"
	Double     Role = "double"
	Grid       Role = "grid"
	Adjacent   Role = "adjacent"
	Inner      Role = "inner"
	Major      Role = "major"
	Streams    Role = "streams"
	Slices     Role = "slices"
	Stage      Role = "stage"
	Unroll     Role = "unroll"
	Tile       Role = "tile"
	Lanes      Role = "lanes"
	Sums       Role = "sums"
)

// The roles of a buffer, of a size and of the whole; see [Schedule].
const (
	Prefetch   Role = "prefetch"
	Size       Role = "size"
	Compensate Role = "compensate"
	Staged     Role = "staged"
	Block      Role = "block"
)

// A field is where a role is kept: in a flag, or in a count whose zero value means least.
type field struct {
	role  Role
	flag  *bool
	count *int
	least int
}

func (s *Split) fields() []field {
	flag := func(role Role, at *bool) field { return field{role: role, flag: at} }
	count := func(role Role, at *int) field { return field{role: role, count: at, least: 1} }
	return []field{
		flag(Dequantize, &s.Dequantize), flag(Matrix, &s.Matrix), flag(Double, &s.Double), flag(Floats, &s.Floats),
		flag(Grid, &s.Grid), flag(Adjacent, &s.Adjacent), flag(Inner, &s.Inner), flag(Major, &s.Major),
		count(Streams, &s.Streams), count(Slices, &s.Slices), count(Stage, &s.Stage),
		count(Unroll, &s.Unroll), count(Tile, &s.Tile), count(Lanes, &s.Lanes), count(Sums, &s.Sums),
	}
}

func (s *Schedule) fields() []field {
	return []field{{role: Compensate, flag: &s.Compensate}, {role: Staged, flag: &s.Staged}, {role: Block, count: &s.Block}}
}

// find returns a role's field, or if there is none, one that stands for nothing.
func find(fields []field, role Role) field {
	for _, f := range fields {
		if f.role == role {
			return f
		}
	}
	return field{count: new(int)}
}

func (f field) get() int {
	switch {
	case f.flag == nil:
		return max(*f.count, f.least)
	case *f.flag:
		return 1
	}
	return 0
}

func (f field) set(n int) {
	switch {
	case f.flag != nil:
		*f.flag = n != 0
	case n == f.least:
		*f.count = 0
	default:
		*f.count = n
	}
}

// Get returns a role's value: 0 or 1 for a flag. The subject is an axis, a buffer for [Prefetch], a parameter for
// [Size], or empty for the whole.
func (s Schedule) Get(subject string, role Role) int {
	switch split := s.Axes[subject]; {
	case role == Prefetch:
		return s.Prefetch[subject]
	case role == Size:
		return s.Sizes[subject]
	case subject == "":
		return find(s.fields(), role).get()
	default:
		return find(split.fields(), role).get()
	}
}

// With returns a copy in which a role has another value. Its arguments are as for [Schedule.Get].
func (s Schedule) With(subject string, role Role, n int) Schedule {
	switch split := s.Axes[subject]; {
	case role == Prefetch:
		s.Prefetch = with(s.Prefetch, subject, n)
	case role == Size:
		s.Sizes = with(s.Sizes, subject, n)
	case subject == "":
		find(s.fields(), role).set(n)
	default:
		find(split.fields(), role).set(n)
		s.Axes = with(s.Axes, subject, split)
	}
	return s
}

// with copies a map, which keeps no zero value.
func with[T comparable](old map[string]T, key string, v T) map[string]T {
	m := map[string]T{}
	maps.Copy(m, old)
	m[key] = v
	if v == *new(T) {
		delete(m, key)
	}
	return m
}
