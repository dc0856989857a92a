package metal

import (
	"fmt"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/mtl"
	"github.com/crown/crown/ir"
)

type recording struct{ *mtl.Recording }

func (r recording) Run() error { return mark(r.Recording.Run()) }
func (recording) Close()       {}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	commands := make([]mtl.Command, len(steps))
	for i, s := range steps {
		c := &commands[i]
		*c = mtl.Command{Params: s.Params, Grid: s.Grid, Wait: s.Wait}
		for _, r := range s.Ranges {
			b, _ := r.Buffer.(buffer) // The binding refuses one that is not ours.
			c.Ranges = append(c.Ranges, mtl.Range{Buffer: b.Buffer, Offset: r.Offset, Size: r.Size})
		}
		if s.Kernel == nil {
			continue
		}
		err := checkArguments(s.Kernel.Program, c)
		if c.Threads = s.Kernel.Program.Lanes; err == nil {
			c.Pipeline, err = d.pipeline(s.Kernel)
		}
		if err != nil {
			return nil, fmt.Errorf("variant %s: %w", s.Kernel.Name, err)
		}
	}
	r, err := d.device.Record(commands, timed)
	if err != nil {
		return nil, err
	}
	return recording{r}, nil
}

// checkArguments stands in for Metal, which would run a kernel on whatever an earlier one had bound.
func checkArguments(program *ir.Kernel, c *mtl.Command) error {
	buffers := 0
	for _, b := range program.Buffers {
		if b.Access == ir.Scratch {
			continue
		}
		if buffers++; b.Access == ir.Output && b.Slot < len(c.Ranges) {
			if to := c.Ranges[b.Slot].Buffer; to != nil && to.ReadOnly {
				return fmt.Errorf("it writes %s, which is mapped memory", b.Name)
			}
		}
	}
	if len(c.Ranges) != buffers || len(c.Params) != len(program.Params) {
		return fmt.Errorf("it takes %d buffers and %d parameters, not %d and %d", buffers, len(program.Params), len(c.Ranges), len(c.Params))
	}
	return nil
}

// pipeline also checks the two things that Metal settles only as it compiles each kernel.
func (d *driver) pipeline(k *hal.Kernel) (p *mtl.Pipeline, err error) {
	if p = d.pipelines[k.Hash]; p == nil {
		if p, err = d.device.NewPipeline(string(k.Code), k.Program.Name); err != nil {
			return nil, err
		}
		d.pipelines[k.Hash] = p
	}
	switch lanes, width := k.Program.Lanes, k.Program.Subgroup; {
	case p.MaxThreads < lanes:
		return nil, fmt.Errorf("it needs threadgroups of %d threads, and this GPU allows it %d", lanes, p.MaxThreads)
	case width != 0 && p.Width != width:
		return nil, fmt.Errorf("it needs simdgroups of %d threads, and this GPU gives it %d", width, p.Width)
	}
	return p, nil
}
