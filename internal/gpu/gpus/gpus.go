// Package gpus finds the box's GPUs under every API, and chooses among them.
package gpus

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/cuda"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal"
	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/settings"
)

// API is one way to reach GPUs.
type API struct {
	Name       string // as --device spells it
	Language   catalogue.Language
	Candidates func() ([]hal.Candidate, error)
}

// APIs lists them in order of preference: a vendor's own comes before Vulkan.
var APIs = []API{
	{"cuda", catalogue.PTX, cuda.Candidates},
	{"metal", catalogue.MSL, metal.Candidates},
	{"vulkan", catalogue.SPIRV, vulkan.Candidates},
}

// Cards is the GPUs of one API that a model may use.
type Cards struct {
	All  []hal.Candidate // in the order in which they were named, or else in the driver's
	Main int             // the first that was named, or else the best
}

// Find yields the cards that a value of --device stands for, or why there are none. For "auto" it goes through the APIs, and
// passes over those that have no real GPU.
func Find(name string) iter.Seq2[Cards, error] {
	kind, indexes := settings.SplitDevice(name)
	return func(yield func(Cards, error) bool) {
		for _, api := range APIs {
			if kind != "auto" && kind != api.Name {
				continue
			}
			found, err := api.Candidates()
			if kind == "auto" && (errors.Is(err, hal.ErrNoDevice) || err == nil && found[0].Target.Software) {
				continue
			}
			var cards Cards
			if errors.Is(err, hal.ErrNoDevice) {
				err = fmt.Errorf("%w; use cpu, or another device that `crown doctor` lists", err)
			} else if err == nil {
				cards, err = pick(found, indexes)
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", api.Name, err)
			}
			if !yield(cards, err) {
				return
			}
		}
	}
}

// pick takes an API's candidates best first. Without indexes it keeps the best and its peers.
func pick(found []hal.Candidate, indexes []int) (cards Cards, _ error) {
	listed := slices.SortedFunc(slices.Values(found), func(a, b hal.Candidate) int { return a.Index - b.Index })
	if indexes == nil {
		taken := found[:1:1]
		for _, c := range found[1:] {
			if !slices.ContainsFunc(taken, func(other hal.Candidate) bool { return !Peers(other, c) }) {
				taken, indexes = append(taken, c), append(indexes, c.Index)
			}
		}
		indexes = append(indexes, found[0].Index)
		slices.Sort(indexes)
		cards.Main = slices.Index(indexes, found[0].Index)
	}
	for _, i := range indexes {
		if i >= len(listed) {
			return Cards{}, &IndexError{Asked: fmt.Sprint("there is no ", found[0].Box.Device, i), Devices: listed}
		}
		if c := listed[i]; c.Unfit != nil {
			return Cards{}, fmt.Errorf("cannot use %s: %w", c.Box.Model, c.Unfit)
		}
		cards.All = append(cards.All, listed[i])
	}
	return cards, nil
}

// Peers reports whether a model goes on from one device to another without being told to. They must be two cards: an integrated
// GPU adds no memory to the host's.
func Peers(a, b hal.Candidate) bool {
	card := func(c hal.Candidate) bool { return c.Unfit == nil && c.Discrete && !c.Target.Software }
	return card(a) && card(b) && (a.UUID != b.UUID || a.UUID == [16]byte{})
}

// IndexError is a setting that counts on a GPU which the box lacks.
type IndexError struct {
	Asked   string
	Devices []hal.Candidate // that there are
}

func (e *IndexError) Error() string {
	var list []string
	for _, c := range e.Devices {
		list = append(list, fmt.Sprintf("%s (%s)", c.Name(), c.Box.Model))
	}
	return fmt.Sprintf("%s; the GPUs are %s", e.Asked, strings.Join(list, ", "))
}

// First tries the main card of each result of [Find]. It returns the first success, or else the first failure, which wraps
// [hal.ErrNoDevice] only if there is no device to complain of.
func First[T any](name string, try func(hal.Candidate) (T, error)) (result T, failure error) {
	for cards, err := range Find(name) {
		if err == nil {
			result, err = try(cards.All[cards.Main])
		}
		if err == nil {
			return result, nil
		}
		failure = cmp.Or(failure, err)
	}
	return result, cmp.Or(failure, hal.ErrNoDevice)
}

// Choose returns the main card of the named device, or for "auto" the first real GPU that can serve.
func Choose(name string) (hal.Candidate, error) {
	return First(name, func(c hal.Candidate) (hal.Candidate, error) { return c, nil })
}

// Open starts the device that [Choose] returns. For "auto" it goes on to the next API's if that does not start.
func Open(name, cacheDir string) (hal.Driver, error) {
	return First(name, func(c hal.Candidate) (hal.Driver, error) { return Start(c, cacheDir) })
}

// Start opens a candidate, and names it if that fails.
func Start(c hal.Candidate, cacheDir string) (hal.Driver, error) {
	driver, err := c.Open(cacheDir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Box.Model, err)
	}
	return driver, nil
}
