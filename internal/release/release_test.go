package release

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

type recorder struct {
	testing.TB
	errors []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

func TestALossFailsAndAnAdditionPasses(t *testing.T) {
	for _, list := range []string{"flags.txt", "variables.txt", "routes.txt"} {
		released, r := Promised(t, list), &recorder{TB: t}
		Check(r, list, append(released, "something new"))
		Check(r, list, released[1:])
		if len(r.errors) != 1 || !strings.Contains(r.errors[0], strconv.Quote(released[0])) {
			t.Errorf("%s: got %q, want just the loss of %q", list, r.errors, released[0])
		}
	}
}
