package report

import (
	"math"
	"slices"
	"strings"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/internal/dispatch"
)

// The plot's frame, in the units of its viewBox in page.html. It is narrow so that its text stays legible on a phone.
const left, right, top, bottom = 50.0, 410.0, 10.0, 280.0

const colours = 8 // in page.css

type plot struct {
	Measured       bool    // or else the roofs are the best that the crowns achieved
	Bandwidth      float64 // GB/s
	Slope          line
	Roofs          []roof
	Points         []point
	XTicks, YTicks []tick
}

type line struct{ X1, Y1, X2, Y2 float64 }

type roof struct {
	line
	Name      string
	Peak      float64 // GMAC/s
	Colour    int
	Gap, Skip int // of its dashes, which take turns with those of roofs at the same height
}

type point struct {
	Tunable, Class  string
	Colour          int
	Stale           bool
	Intensity, Rate float64 // MAC/byte and GMAC/s
	Share           float64 // of its roof, as a percentage
	X, Y            float64
}

type tick struct{ Value, At float64 }

// roofline returns nil if there is nothing to plot.
func roofline(s status.Section, gauge Gauge) (p *plot, err error) {
	p = &plot{}
	var formats, formatOf []string
	best := map[string]float64{}
	for _, e := range s.Crowns {
		ns := e.Timings[e.Winner]
		parts := strings.Split(e.Name, "/")
		class := slices.IndexFunc(parts, func(part string) bool { return part == "one" || part == "few" || part == "many" })
		if ns <= 0 || e.Bytes <= 0 || e.MACs <= 0 || class < 1 { // a kernel with no class is timed with the work around it
			continue
		}
		format := parts[class-1] // or the kernel, if it has none
		formatOf = append(formatOf, format)
		if !slices.Contains(formats, format) {
			formats = append(formats, format)
		}
		pt := point{
			Tunable: e.Name, Class: parts[class], Colour: slices.Index(formats, format) % colours, Stale: s.Here && e.State == dispatch.Stale,
			Intensity: float64(e.MACs) / float64(e.Bytes), Rate: float64(e.MACs) / float64(ns),
		}
		p.Points, p.Bandwidth, best[format] = append(p.Points, pt), max(p.Bandwidth, pt.Rate/pt.Intensity), max(best[format], pt.Rate)
	}
	if len(p.Points) == 0 {
		return nil, nil
	}
	if s.Here && s.Box.Device == "cpu" {
		gbs, peaks, err := gauge(s.Box, formats)
		if err != nil {
			return nil, err
		}
		if gbs > 0 && !slices.ContainsFunc(formats, func(format string) bool { return peaks[format] <= 0 }) {
			p.Measured, p.Bandwidth, best = true, gbs, peaks
		}
	}
	for i, format := range formats {
		p.Roofs = append(p.Roofs, roof{Name: format, Peak: best[format], Colour: i % colours})
	}
	for i, pt := range p.Points {
		p.Points[i].Share = 100 * pt.Rate / min(best[formatOf[i]], p.Bandwidth*pt.Intensity)
	}
	p.layOut()
	return p, nil
}

// layOut makes room for every point and for the corner of every roof.
func (p *plot) layOut() {
	var xs, ys []float64
	for _, pt := range p.Points {
		xs, ys = append(xs, pt.Intensity), append(ys, pt.Rate)
	}
	for _, r := range p.Roofs {
		xs, ys = append(xs, r.Peak/p.Bandwidth), append(ys, r.Peak)
	}
	x, y := axis{slices.Min(xs) / 2, slices.Max(xs) * 2, left, right}, axis{slices.Min(ys) / 1.6, slices.Max(ys) * 1.6, bottom, top}
	p.XTicks, p.YTicks = x.ticks(), y.ticks()
	for i, pt := range p.Points {
		p.Points[i].X, p.Points[i].Y = x.at(pt.Intensity), y.at(pt.Rate)
	}
	highest := 0.0
	for i := range p.Roofs {
		r := &p.Roofs[i]
		r.line, highest = line{x.at(r.Peak / p.Bandwidth), y.at(r.Peak), right, y.at(r.Peak)}, max(highest, r.Peak)
		const dash = 8
		for j, other := range p.Roofs {
			if other.Peak == r.Peak && j != i {
				r.Gap += dash
			}
			if other.Peak == r.Peak && j < i {
				r.Skip += dash
			}
		}
	}
	start := max(x.low, y.low/p.Bandwidth)
	p.Slope = line{x.at(start), y.at(start * p.Bandwidth), x.at(highest / p.Bandwidth), y.at(highest)}
}

// An axis lays the values from low to high, by their logarithms, between two coordinates.
type axis struct{ low, high, from, to float64 }

func (a axis) at(value float64) float64 {
	return round(a.from + (a.to-a.from)*math.Log(value/a.low)/math.Log(a.high/a.low))
}

func (a axis) ticks() (all []tick) {
	decades, steps := math.Log10(a.high/a.low), []float64{1}
	if decades < 3 {
		steps = []float64{1, 2, 5}
	}
	for power := math.Floor(math.Log10(a.low)); power <= math.Log10(a.high); power += math.Ceil(decades / 6) {
		for _, step := range steps {
			if v := step * math.Pow(10, power); v >= a.low && v <= a.high {
				all = append(all, tick{v, a.at(v)})
			}
		}
	}
	return all
}

func round(x float64) float64 { return math.Round(x*10) / 10 }
