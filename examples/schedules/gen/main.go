// Gen writes the package kernels: every schedule of the cosine kernel, for every instruction set.
package main

import (
	"log"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/generate"

	"example.com/search/cosine"
)

// schedules spreads each dot product over a register's lanes, and scores a few vectors side by side, which then share
// each load of the query. A tile of 1 suits any count.
func schedules(lanes int) (all []codegen.Schedule) {
	for _, tile := range []int{2, 4, 1} {
		all = append(all, codegen.Schedule{Axes: map[string]codegen.Split{"lane": {Lanes: lanes}, "vector": {Tile: tile}}})
	}
	return all
}

func main() {
	log.SetFlags(0)
	notes, err := generate.Package("kernels", "kernels", generate.Kernel{Name: "Cosine", Describe: cosine.Describe, Schedules: schedules})
	if err != nil {
		log.Fatal(err)
	}
	for _, note := range notes {
		log.Print(note)
	}
}
