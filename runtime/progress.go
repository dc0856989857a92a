package runtime

import (
	"context"
	"fmt"
	"io"

	"github.com/crown/crown/runtime/internal/weights/hub"
)

// Progress says how far the download of a file has come.
type Progress struct {
	File  string // its name in the repository
	Bytes int64  // that are here, with those of earlier tries
	Size  int64
	Ended bool // this transfer is over; if it fell short, another may resume it
}

type progressKey struct{}

// WithProgress returns a context under which [Open], [Pull] and [Quantize] call report as a download's bytes arrive, in
// place of logging a line for each quarter of a file. The calls come from the caller's goroutine.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// progressOf returns the context's callback, or else one that logs each quarter of a file.
func progressOf(ctx context.Context, log io.Writer) func(hub.Progress) {
	if report, _ := ctx.Value(progressKey{}).(func(Progress)); report != nil {
		return func(p hub.Progress) { report(Progress(p)) }
	}
	logged := map[string]int{}
	return func(p hub.Progress) {
		quarters := int(4 * float64(p.Bytes) / float64(p.Size))
		if quarters > logged[p.File] {
			fmt.Fprintf(log, "%s %d%% of %.1f MB\n", p.File, 25*quarters, float64(p.Size)/1e6)
			logged[p.File] = quarters
		}
	}
}
