// Package gpus finds the box's GPUs under every API, and chooses one.
package gpus

import (
	"cmp"
	"errors"
	"fmt"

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
	var failure error
	for _, api := range APIs {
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
			return found[0], nil
		}
	}
	return hal.Candidate{}, cmp.Or(failure, hal.ErrNoDevice)
}

// Open starts the device that [Choose] returns.
func Open(name, cacheDir string) (hal.Driver, error) {
	c, err := Choose(name)
	if err != nil {
		return nil, err
	}
	driver, err := c.Open(cacheDir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Box.Model, err)
	}
	return driver, nil
}
