package ab

import (
	"context"
	"fmt"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch"
)

const (
	trials = 6

	// The shape of Llama-3.2-1B's largest matrices in a layer.
	matrixRows, matrixColumns = 8192, 2048

	// farBytes is more than a last-level cache holds.
	farBytes = 384 << 20
)

// A course is the work that a kernel is raced on by itself. Only a matmul's has a shape.
type course struct {
	rows, tokens int
	far          bool // the weights must come from memory, as they do when few tokens share them
}

// coursesOf gives a matmul one course for each class of shapes that it serves.
func coursesOf(v abi.Variant) (all []course) {
	if !verify.IsProduct(v) {
		return []course{{}}
	}
	classes, tile := v.Races|v.Default, max(v.Steps["token"], 1)
	if classes == 0 { // it only fills in for another's last tokens
		return []course{{matrixRows, tile, dispatch.ClassOf(tile) != abi.Many}}
	}
	for i, tokens := range []int{1, 8, 120} {
		if class := abi.One << i; classes&class != 0 {
			all = append(all, course{matrixRows, (tokens + tile - 1) / tile * tile, class != abi.Many && v.Kernel == "MatMul"})
		}
	}
	return all
}

func (c course) String() string {
	if c.rows == 0 {
		return "drawn buffers"
	}
	text := fmt.Sprintf("%d×%d weights and %s", c.rows, matrixColumns, count(c.tokens, "token"))
	if c.far {
		text += ", from memory"
	}
	return text
}

// draw makes the buffers for calls of so many tokens.
func (c course) draw(v abi.Variant, tokens int) (verify.Trial, error) {
	if c.rows == 0 {
		return verify.Large(v)
	}
	return verify.Product(v, c.rows, matrixColumns, tokens)
}

// A pair is a kernel and its edit, on their device.
type pair interface {
	// check compares the edit with the interpreter.
	check(t verify.Trial) error
	// agree draws a course's buffers and compares the two on them, where a small trial may have missed a fault.
	agree(c course) (verify.Trial, error)
	// prepare makes ready to race on those buffers.
	prepare(c course, t verify.Trial) (run lap, release func(), err error)
}

// raceKernel times nothing until the edit of v has been right in its trials and on every course.
func (w *worker) raceKernel(ctx context.Context, p pair, v abi.Variant, courses []course, where string) (err error) {
	for n := range trials {
		trial, err := verify.Draw(v, n)
		if err != nil {
			return err
		}
		if err := w.guard("in its check", 0, func() error { return p.check(trial) }); err != nil {
			return fmt.Errorf("it is wrong in trial %d: %w", n, err)
		}
	}
	drawn := make([]verify.Trial, len(courses))
	for i, c := range courses {
		w.doing("before its races")
		if drawn[i], err = p.agree(c); err != nil {
			return fmt.Errorf("on %v: %w", c, err)
		}
	}
	if w.OnlyCheck {
		w.report("right")
		return nil
	} else if w.Late {
		w.report("right, but not raced for want of --budget")
		return nil
	}
	for i, c := range courses {
		run, release, err := p.prepare(c, drawn[i])
		if err != nil {
			return err
		}
		outcome, err := w.runAB(ctx, "in the race on "+c.String(), 1/float64(len(courses)-i), run)
		release()
		if err != nil {
			return err
		}
		w.report("%s; the kernel alone, %s, on %v", outcome, where, c)
	}
	return nil
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
