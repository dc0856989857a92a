// Package cuda is the [hal.Driver] for NVIDIA's GPUs, from Turing on. It needs their driver, and not the CUDA toolkit.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/cuda/cu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/tune/sidecar"
)

// Candidates lists the devices, best first: the fit, those with memory of their own, the larger. Its error wraps
// [hal.ErrNoDevice] if there is none, but not if a driver is there and cannot start, which its user should hear of.
func Candidates() (found []hal.Candidate, err error) {
	all, err := cu.Adapters()
	if err != nil {
		return nil, marked(err)
	}
	rank := func(a cu.Adapter) int { return slices.Index([]bool{unfit(a) != nil, a.Integrated, true}, true) }
	slices.SortStableFunc(all, func(a, b cu.Adapter) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(b.Memory, a.Memory)) })
	for _, a := range all {
		info := hal.Info{
			Box:    sidecar.Box{Device: "cuda", Model: a.Name, Driver: a.Driver.String(), Features: []string{fmt.Sprint("sm_", a.SM)}},
			Target: catalogue.CUDA(a.SM), Memory: a.Memory,
			BindingBytes: math.MaxInt32, // a kernel's offsets have 32 bits
		}
		found = append(found, hal.Candidate{Info: info, Unfit: unfit(a), Open: func(string) (hal.Driver, error) {
			device, err := a.Open()
			if err != nil {
				return nil, marked(err)
			}
			return &driver{info, device, map[string]*cu.Kernel{}}, nil
		}})
	}
	return found, nil
}

func unfit(a cu.Adapter) error {
	const least = catalogue.LeastSM
	switch {
	case a.SM < least:
		return fmt.Errorf("its compute capability is %d.%d, and the kernels need %d.%d", a.SM/10, a.SM%10, least/10, least%10)
	case a.Prohibited:
		return errors.New("its compute mode is \"prohibited\", which `nvidia-smi -c DEFAULT` changes")
	}
	return nil
}

// marked makes the binding's failures known to package gpu. Compiling, recording and launching take memory too.
func marked(err error) error {
	switch {
	case errors.Is(err, cu.ErrOutOfMemory):
		return fmt.Errorf("%w: %w", hal.ErrOutOfMemory, err)
	case errors.Is(err, cu.ErrUnavailable), errors.Is(err, cu.ErrNoDevice):
		return fmt.Errorf("%w: %w", hal.ErrNoDevice, err)
	}
	return err
}
