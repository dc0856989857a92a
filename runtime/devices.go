package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
)

// place puts the graph on the devices that the options ask for. It falls back to the CPU, unless a GPU was asked for by
// name or the fault is an override's.
func (m *Model) place(ctx context.Context, g *graph.Graph) (err error) {
	o := m.options
	if o.Device != "cpu" && o.GPULayers != 0 && m.placement.Stream == nil {
		switch err := m.placeOnGPU(ctx, g); {
		case err == nil || o.Device != "auto" || errors.As(err, new(override.Error)):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, hal.ErrNoDevice):
			fmt.Fprintf(o.Log, "%v; using the CPU\n", err)
			m.placement.Overrides.LeaveGPU()
		}
	}
	m.fitCache(g)
	m.device, err = cpu.Open(ctx, g, m.placement)
	return err
}

// gpuContext bounds the context unless one is asked for, because a GPU pays for all of its cache at once.
const gpuContext = 8192

func (m *Model) placeOnGPU(ctx context.Context, g *graph.Graph) error {
	cacheDir, err := settings.Home.Value()
	if err == nil {
		cacheDir = filepath.Join(cacheDir, "pipelines")
	}
	driver, err := gpus.Open(m.options.Device, cacheDir)
	if err != nil {
		return err
	}
	p := m.placement
	if m.options.Context == 0 {
		p.Context = min(p.Context, gpuContext)
	}
	if p.Tokens = min(p.Tokens, gpu.MaxTokens); m.encoder {
		p.Context = min(p.Context, p.Tokens)
	}
	p.Selected, p.Layout = min(p.Selected, p.Tokens), m.options.layout(g, p, m.pooling)
	d, layers, err := fit(ctx, driver, g, p, m.options.GPULayers)
	if err != nil {
		if !errors.As(err, new(override.Error)) {
			err = fmt.Errorf("%s: %w", driver.Info().Box.Model, err)
		}
		return errors.Join(err, driver.Close())
	}
	m.device, m.driver, m.placement = d, driver, p
	m.where = fmt.Sprintf("%s, %d of %d layers", driver.Info().Box.Model, layers, g.Layers())
	return nil
}

// fit gives the GPU the last layers: as many as are wanted, or if that is negative as many as it has room for.
func fit(ctx context.Context, driver hal.Driver, g *graph.Graph, p graph.Placement, wanted int) (d graph.Executor, layers int, err error) {
	info, least := driver.Info(), 1
	if layers = g.Layers(); wanted > 0 {
		layers = min(layers, wanted)
		least = layers
	}
	room := info.Memory / 10 * 9 // the driver and the screen need some too
	for ; layers >= least; layers-- {
		var onCPU *graph.Graph
		onGPU := g
		if layers < g.Layers() && !g.Splits(g.Layers()-layers) {
			err = cmp.Or(err, fmt.Errorf("the last %d layers read the KV cache of earlier ones, and cannot go to a device without them", layers))
			continue
		} else if layers < g.Layers() {
			onCPU, onGPU = g.Split(g.Layers() - layers)
		}
		needs, planErr := gpu.Needs(info, onGPU, p)
		if planErr != nil {
			return nil, 0, planErr
		}
		if needs > room && (wanted < 0 || needs > info.Memory) {
			err = fmt.Errorf("%w: %d layers with a context of %d take %d MiB, and it has %d; use fewer layers or a shorter context",
				hal.ErrOutOfMemory, layers, p.Context, needs>>20, min(room, info.Memory)>>20)
			continue
		}
		if d, err = gpu.Open(ctx, driver, onGPU, p); errors.Is(err, hal.ErrOutOfMemory) { // other programs hold some
			room = needs / 4 * 3
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		if onCPU == nil {
			return d, layers, nil
		}
		first, err := cpu.Open(ctx, onCPU, p)
		if err != nil {
			return nil, 0, errors.Join(err, d.Close())
		}
		return split{d, first, first.Logits}, layers, nil
	}
	return nil, 0, err
}
