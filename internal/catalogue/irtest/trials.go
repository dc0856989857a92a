package irtest

import "strings"

// variations are the formats that mostly recombine what the others have, and whether each has a feature of its own:
// paired scales, a table, a power for a scale, or a codebook.
var variations = map[string]bool{
	"Q2_K": true, "IQ4_XS": true, "MXFP4": true, "IQ2_XS": true,
	"Q5_1": false, "Q3_K": false, "Q5_K": false, "IQ4_NL": false, "IQ3_S": false, "IQ3_XXS": false, "IQ2_S": false, "IQ2_XXS": false,
}

// Trials is how often a slow test tries a format, or a kernel by its name and format, given its numbers for a quick and a full
// run. A variation on other formats gets the quick number in a full run, and in a quick one is left out unless it has a
// feature of its own.
func Trials(name string, isFull bool, quick, full int) int {
	featured, varies := variations[name[strings.Index(name, "/")+1:]]
	switch {
	case isFull && !varies:
		return full
	case isFull || !varies || featured:
		return quick
	}
	return 0
}
