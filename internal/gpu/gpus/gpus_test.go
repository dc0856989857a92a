package gpus

import (
	"errors"
	"fmt"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
)

func TestOnlyOtherCardsJoinTheBest(t *testing.T) {
	card := func(index int, uuid byte) hal.Candidate {
		return hal.Candidate{Info: hal.Info{Index: index, Discrete: true, UUID: [16]byte{uuid}}}
	}
	integrated, unfit := hal.Candidate{}, card(0, 9)
	unfit.Unfit = errors.New("it is too old")
	for want, found := range map[string][]hal.Candidate{
		"[0 1] 1": {card(1, 0), card(0, 0)},
		"[1] 0":   {card(1, 1), integrated},
		"[1 2] 1": {card(2, 1), card(1, 2), unfit},
		"[1 2] 0": {card(1, 1), card(0, 1), card(2, 2), card(3, 2)}, // each under two drivers
	} {
		cards, err := pick(found, nil)
		var indexes []int
		for _, c := range cards.All {
			indexes = append(indexes, c.Index)
		}
		if got := fmt.Sprint(indexes, cards.Main); got != want || err != nil {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}
