package chat

import "github.com/ardanlabs/jinja"

// A budget is what a rendering may still use. Bytes count when they are made, as none are seen to be freed.
type budget struct{ steps, bytes int }

// A budget follows the size of the request, so that a template that runs away from a short one is stopped at once.
const (
	baseSteps     = 20_000
	stepsPerValue = 100 // and one for each byte of a string
	// Templates walk a list once for each of its items: Gemma 4's looks back over the conversation from each message, and
	// gpt-oss's seeks each parameter among the required ones.
	stepsPerPair = 8

	maxSteps = 10_000_000
	maxBytes = 256 << 20
)

// budgetFor returns the budget of a rendering that is given these variables.
func budgetFor(vars dict) budget {
	steps := baseSteps
	for _, v := range vars {
		steps += stepsFor(v)
	}
	steps = min(steps, maxSteps)
	return budget{steps, min(steps*bytesInStep, maxBytes)}
}

func stepsFor(v jinja.Value) int {
	steps := stepsPerValue
	switch n := length(v); {
	case v.IsString():
		steps += n
	case v.IsList():
		steps += stepsPerPair * n * n
		for _, item := range v.AsList().Items {
			steps += stepsFor(item)
		}
	case v.IsDict():
		for key, item := range v.AsDict().Data {
			steps += len(key) + stepsFor(item)
		}
	}
	return steps
}
