package gpu

import (
	"cmp"
	"fmt"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
)

// sureTokens is how many a pass may have on any device.
const sureTokens = settings.UsualMicroBatch

// TokensError is the refusal of a placement whose passes are too large for the device.
type TokensError struct {
	Cause string
	Most  int // tokens, which is few enough for that cause
}

func (e TokensError) Error() string { return e.Cause }

// within holds to its limit something that grows with the tokens in a pass.
func (d *gpu) within(need, limit int64, what string) error {
	if need <= limit || d.Tokens <= sureTokens {
		return nil
	}
	const step = sureTokens / 2
	most := max(int(int64(d.Tokens)*limit/need)/step*step, sureTokens)
	return TokensError{fmt.Sprintf("a pass of %d tokens needs %d %s, and the limit is %d", d.Tokens, need, what, limit), most}
}

// checkSize refuses a grid that the device lacks, and a call that is long enough for the system's watchdog.
func (d *gpu) checkSize(s hal.Step) error {
	const leastGrid, submissions = 1<<16 - 1, 8
	info := d.driver.Info()
	for i, n := range s.Grid {
		if err := d.within(int64(n), int64(cmp.Or(info.MaxGroups[i], leastGrid)), "workgroups along an axis"); err != nil {
			return err
		}
	}
	return d.within(s.MACs, submissions*info.SubmissionMACs(), "products in one call")
}
