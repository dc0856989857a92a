package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/crown/crown/runtime"
)

// withBars has downloads draw a progress bar on w, if that is a terminal.
func withBars(ctx context.Context, w io.Writer) context.Context {
	if f, ok := w.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return ctx
	}
	var bar *progressbar.ProgressBar
	return runtime.WithProgress(ctx, func(p runtime.Progress) {
		if bar == nil {
			bar = progressbar.NewOptions64(p.Size,
				progressbar.OptionSetWriter(w),
				progressbar.OptionSetDescription(p.File),
				progressbar.OptionShowBytes(true),
				progressbar.OptionShowCount(),
				progressbar.OptionSetWidth(20),
				progressbar.OptionThrottle(200*time.Millisecond))
		}
		_ = bar.Set64(p.Bytes) // failing to draw does not fail a download
		if p.Ended {
			fmt.Fprintln(w)
			bar = nil
		}
	})
}
