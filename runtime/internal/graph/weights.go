package graph

import (
	"errors"
	"maps"
	"slices"
)

// Weights is the matrices that a device holds, each in a place of type P. Graphs that name the same matrix hold it once.
// The device's lock guards it.
type Weights[P any] struct{ loads []*Load[P] }

// Load is matrices that were put on a device together. They leave together, once no graph names any of them.
type Load[P any] struct {
	Places map[*Matrix]P
	Bytes  int
	Free   func() error

	users int
}

// Bytes is the size of all the weights.
func (w *Weights[P]) Bytes() (total int) {
	for _, l := range w.loads {
		total += l.Bytes
	}
	return total
}

// Missing returns those of the matrices that the device does not hold.
func (w *Weights[P]) Missing(matrices []*Matrix) []*Matrix {
	return slices.DeleteFunc(slices.Clone(matrices), func(m *Matrix) bool {
		return slices.ContainsFunc(w.loads, func(l *Load[P]) bool { return l.has(m) })
	})
}

func (l *Load[P]) has(m *Matrix) bool {
	_, ok := l.Places[m]
	return ok
}

// Acquire returns the matrices' places, which stay until release is called. It has load put the missing ones on the device.
func (w *Weights[P]) Acquire(matrices []*Matrix, load func(missing []*Matrix) (*Load[P], error)) (places map[*Matrix]P, release func() error, _ error) {
	if missing := w.Missing(matrices); len(missing) > 0 {
		l, err := load(missing)
		if err != nil {
			return nil, nil, err
		}
		w.loads = append(w.loads, l)
	}
	used := slices.DeleteFunc(slices.Clone(w.loads), func(l *Load[P]) bool { return !slices.ContainsFunc(matrices, l.has) })
	places = map[*Matrix]P{}
	for _, l := range used {
		l.users++
		maps.Copy(places, l.Places)
	}
	return places, func() (err error) {
		for _, l := range used {
			l.users--
			if l.users == 0 {
				err = errors.Join(err, l.Free())
			}
		}
		w.loads = slices.DeleteFunc(w.loads, func(l *Load[P]) bool { return l.users == 0 })
		return err
	}, nil
}
