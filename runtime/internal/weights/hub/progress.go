package hub

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// milestones stands in for a bar in a log: it writes a line for each quarter of a file.
type milestones struct {
	log io.Writer
	remote
	have int64
}

func (m *milestones) Write(p []byte) (int, error) {
	quarter := func() int64 { return int64(4 * float64(m.have) / float64(m.size)) }
	before := quarter()
	if m.have += int64(len(p)); quarter() > before {
		fmt.Fprintf(m.log, "%s %d%% of %.1f MB\n", m.name, 25*quarter(), float64(m.size)/1e6)
	}
	return len(p), nil
}

// A bar shows the bytes written to it. Failing to draw does not fail a download.
type bar struct{ *progressbar.ProgressBar }

func (b bar) Write(p []byte) (int, error) {
	_ = b.Add(len(p))
	return len(p), nil
}

func newBar(w io.Writer, r remote, from int64) bar {
	b := progressbar.NewOptions64(r.size,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(r.name),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(200*time.Millisecond))
	_ = b.Set64(from)
	return bar{b}
}
