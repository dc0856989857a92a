package grammar

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Schemas come from strangers. The first limits bound what one costs to compile, and the rest what a token costs.
const (
	maxSchemaBytes  = 1 << 20
	maxDepth        = 128 // of the schema's own JSON
	maxPatternBytes = 4096
	maxStates       = 1<<16 - 2 // of one automaton
	maxLeast        = 1 << 16   // minLength and minItems
	maxWork         = 48 << 20  // see [budget]

	maxAlternatives = 256 // that may be reading one value
	maxNames        = 512 // that may be the next property's
	maxStrings      = 32  // kinds of string that may be reading one, each of which has a mask of its own
	maxPatterns     = 8   // among those, each of which may take a walk of the whole vocabulary

	unbounded = 1 << 30 // a count that no reply reaches
)

// A refusal unwinds the compiler's recursion, as far as [catch].
type refusal struct{ error }

func refuse(place, format string, args ...any) {
	panic(refusal{fmt.Errorf("at %s: %s", quote(place), fmt.Sprintf(format, args...))})
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r.error
	default:
		panic(r)
	}
}

// quote keeps a stranger's text to one short line.
func quote(text string) string {
	if utf8.RuneCountInString(text) > 200 {
		runes := []rune(text)
		text = string(runes[:100]) + "…" + string(runes[len(runes)-100:])
	}
	return strconv.Quote(text)
}

// A budget counts the work of compiling. A unit is about a byte that is kept, or a few nanoseconds.
type budget struct {
	spent int
	place string // what is being compiled
}

func (b *budget) spend(units int) {
	if b.spent += units; b.spent > maxWork {
		refuse(b.place, "too large or too complex to compile")
	}
}
