package sidecar_test

import (
	"fmt"
	"log"

	"github.com/crown/crown/tune/sidecar"
)

func ExampleRead() {
	f, err := sidecar.Read("testdata/v1.tune.json")
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range f.Results {
		fmt.Println(r.Box)
		for slot, crown := range r.Crowns {
			fmt.Println(slot, crown.Variant, crown.Timings)
		}
	}
	// Output:
	// cpu: Example 9000 (family 6, model 1) with portable, avx2
	// Attend/many attend_wide map[attend_narrow:3000 attend_wide:2000]
}

func ExampleFile_Merge() {
	var f sidecar.File
	here, there := sidecar.Box{Device: "cpu", Model: "one"}, sidecar.Box{Device: "cpu", Model: "another"}
	f.Merge(sidecar.Results{Box: here, Crowns: map[string]sidecar.Crown{"MatMul/Q4_0/one": {Variant: "tall"}}})
	fmt.Println(len(f.Of(here).Crowns), len(f.Of(there).Crowns))
	// Output: 1 0
}
