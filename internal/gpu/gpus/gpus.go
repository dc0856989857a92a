// Package gpus finds the box's GPUs under every API, and chooses one.
package gpus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/cuda"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal"
	"github.com/crown/crown/internal/gpu/vulkan"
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

// Choose returns the best device of the named API, or for "auto" the first real GPU that can serve. Its error wraps
// [hal.ErrNoDevice] only if there is no device to complain of.
func Choose(name string) (hal.Candidate, error) {
	return first(APIs, name, func(c hal.Candidate) (hal.Candidate, error) { return c, nil })
}

// Open starts the device that [Choose] returns. For "auto" it goes on to the next API's if that does not start.
func Open(name, cacheDir string) (hal.Driver, error) { return OpenAfter("", name, cacheDir) }

// OpenAfter is [Open] among the APIs that come after one.
func OpenAfter(api, name, cacheDir string) (hal.Driver, error) {
	rest := APIs[slices.IndexFunc(APIs, func(a API) bool { return a.Name == api })+1:]
	return first(rest, name, func(c hal.Candidate) (hal.Driver, error) {
		driver, err := c.Open(cacheDir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Box.Model, err)
		}
		return driver, nil
	})
}

// first tries each API's best device, and returns the first success, or else the first failure.
func first[T any](apis []API, name string, try func(hal.Candidate) (T, error)) (none T, failure error) {
	for _, api := range apis {
		if name != "auto" && name != api.Name {
			continue
		}
		found, err := api.Candidates()
		switch {
		case name == "auto" && (errors.Is(err, hal.ErrNoDevice) || err == nil && found[0].Target.Software):
		case errors.Is(err, hal.ErrNoDevice):
			failure = fmt.Errorf("%s: %w; use cpu, or another device that `crown doctor` lists", api.Name, err)
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", api.Name, err))
		case found[0].Unfit != nil:
			failure = cmp.Or(failure, fmt.Errorf("%s: cannot use %s: %w", api.Name, found[0].Box.Model, found[0].Unfit))
		default:
			result, err := try(found[0])
			if err == nil {
				return result, nil
			}
			failure = cmp.Or(failure, err)
		}
	}
	return none, cmp.Or(failure, hal.ErrNoDevice)
}
