package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Print writes the results, and their profiles, as Markdown.
func Print(w io.Writer, results []Result) error {
	first := results[0]
	fmt.Fprintf(w, "%s on %s\n\n", first.Model, first.Device+", "+strings.TrimPrefix(first.Where, first.Device+", "))
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	row := func(cells ...string) { fmt.Fprintf(table, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	header := func(cells ...string) {
		row(cells...)
		row(slices.Repeat([]string{"-"}, len(cells))...)
	}
	names := []string{"test", "threads", "tokens/s", "GB/s of the bandwidth", "GMAC/s of the peak"}
	if first.Peer != nil {
		names = append(names, "peer's tokens/s", "peer's flags", "ratio")
	}
	header(names...)
	for _, r := range results {
		cells := []string{r.Test.String(), fmt.Sprint(r.Threads), r.Speed.String(), share(r.GBs, r.Bandwidth), share(r.GMACs, r.Peak)}
		if r.Peer != nil {
			cells = append(cells, r.Peer.String(), r.Peer.Flags, fmt.Sprintf("%.2f×", r.Peer.Ratio))
		}
		row(cells...)
	}
	for _, r := range results {
		if r.Profile != nil {
			fmt.Fprintln(table) // which ends the columns above
			header(r.Test.String(), "calls", "ms", "share", "GB/s", "GMAC/s")
		}
		for _, s := range r.Profile {
			fmt.Fprintf(table, "| %s\t| %d\t| %.1f\t| %.1f%%\t| %.1f\t| %.1f\t|\n", s.Kernel, s.Calls, s.Millis, 100*s.Fraction, s.GBs, s.GMACs)
		}
	}
	return table.Flush()
}

// Summary is a result in one line of plain text, with the kernels that took the most time.
func (r Result) Summary() string {
	text := fmt.Sprintf("%v: %v tokens/s; GB/s %s; GMAC/s %s", r.Test, r.Speed, share(r.GBs, r.Bandwidth), share(r.GMACs, r.Peak))
	for i, s := range r.Profile[:min(len(r.Profile), 4)] {
		text += fmt.Sprintf("%s %s %.0f%%", []string{"; time in", ","}[min(i, 1)], s.Kernel, 100*s.Fraction)
	}
	return text
}

func share(rate, limit float64) string {
	if limit == 0 {
		return fmt.Sprintf("%.1f", rate)
	}
	return fmt.Sprintf("%.1f of %.1f (%.0f%%)", rate, limit, 100*rate/limit)
}
