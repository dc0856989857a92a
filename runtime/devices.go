package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/exec"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
)

// place loads the graph on the device that the options name, or else on one of its own.
func (m *Model) place(ctx context.Context, g *graph.Graph) (err error) {
	m.hardware = (*exec.Device)(m.options.On)
	if m.hardware == nil {
		m.hardware, err = exec.Open(m.options.Device)
	} else if !m.hardware.Retain() {
		err = errors.New("the device in Options.On is closed")
	}
	if err != nil {
		return err
	}
	if err := m.placeOnEither(ctx, g); err != nil {
		return errors.Join(err, m.hardware.Release())
	}
	return nil
}

// placeOnEither falls back from the GPU to the CPU, unless a GPU was asked for by name or the fault is an override's.
func (m *Model) placeOnEither(ctx context.Context, g *graph.Graph) (err error) {
	o := m.options
	if o.Device != "cpu" && o.GPULayers != 0 && m.placement.Stream == nil {
		switch err := m.placeOnAGPU(ctx, g); {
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
	m.device, err = m.hardware.CPU().Load(ctx, g, m.placement)
	return err
}

// gpuContext bounds the context unless one is asked for, because a GPU pays for all of its cache at once.
const gpuContext = 8192

// placeOnAGPU goes on to the next API if one fails, unless that is for want of memory, which the next would lack too. It
// returns the last failure, and logs the others.
func (m *Model) placeOnAGPU(ctx context.Context, g *graph.Graph) error {
	var unstarted, failure error
	for cards, err := range gpus.Find(m.options.Device) {
		var dev *gpu.Device
		if err == nil {
			dev, err = m.hardware.Start(cards.All[cards.Main])
		}
		if err != nil {
			unstarted = cmp.Or(unstarted, err)
			continue
		}
		if failure != nil {
			fmt.Fprintf(m.options.Log, "%v; trying %s\n", failure, dev.Info().Box.Device)
			m.placement.Overrides.LeaveGPU()
		}
		failure = m.placeOnGPU(ctx, dev, g)
		if failure == nil || errors.Is(failure, hal.ErrOutOfMemory) || errors.As(failure, new(override.Error)) || ctx.Err() != nil {
			return failure
		}
	}
	return cmp.Or(failure, unstarted, hal.ErrNoDevice)
}

func (m *Model) placeOnGPU(ctx context.Context, dev *gpu.Device, g *graph.Graph) error {
	p := m.placement
	if m.options.Context == 0 {
		p.Context = min(p.Context, gpuContext)
	}
	p.Tokens = min(p.Tokens, gpu.MaxTokens)
	if m.encoder {
		p.Context = min(p.Context, p.Tokens)
	}
	p.Selected, p.Layout = min(p.Selected, p.Tokens), m.options.layout(g, p, m.pooling)
	d, layers, err := fit(ctx, m.hardware.CPU(), dev, g, p, m.options.GPULayers)
	if err != nil {
		if !errors.As(err, new(override.Error)) {
			err = fmt.Errorf("%s: %w", dev.Info().Box.Model, err)
		}
		return err
	}
	m.device, m.placement = d, p
	m.gpuLayers = layers
	m.where = fmt.Sprintf("%s, %d of %d layers", dev.Info().Box.Model, layers, g.Layers())
	return nil
}

// fit gives the GPU the last layers: as many as are wanted, or if that is negative as many as it has room for.
func fit(ctx context.Context, host *cpu.Device, dev *gpu.Device, g *graph.Graph, p graph.Placement, wanted int) (d graph.Executor, layers int, err error) {
	free, least := dev.Free(), 1
	layers = g.Layers()
	if wanted > 0 {
		layers = min(layers, wanted)
		least = layers
	}
	room := free / 10 * 9 // the driver and the screen need some too
	for ; layers >= least; layers-- {
		var onCPU *graph.Graph
		onGPU := g
		if layers < g.Layers() && !g.Splits(g.Layers()-layers) {
			err = cmp.Or(err, fmt.Errorf("the last %d layers read the KV cache of earlier ones, and cannot go to a device without them", layers))
			continue
		} else if layers < g.Layers() {
			onCPU, onGPU = g.Split(g.Layers() - layers)
		}
		needs, planErr := dev.Needs(onGPU, p)
		if planErr != nil {
			return nil, 0, planErr
		}
		if needs > room && (wanted < 0 || needs > free) {
			err = fmt.Errorf("%w: %d layers with a context of %d take %d MiB, and it has %d; use fewer layers or a shorter context",
				hal.ErrOutOfMemory, layers, p.Context, needs>>20, min(room, free)>>20)
			continue
		}
		d, err = dev.Load(ctx, onGPU, p)
		if errors.Is(err, hal.ErrOutOfMemory) { // other programs hold some
			room = needs / 4 * 3
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		if onCPU == nil {
			return d, layers, nil
		}
		first, err := host.Load(ctx, onCPU, p)
		if err != nil {
			return nil, 0, errors.Join(err, d.Close())
		}
		return split{d, first, first.Logits}, layers, nil
	}
	return nil, 0, err
}
