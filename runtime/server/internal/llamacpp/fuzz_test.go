package llamacpp

import (
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzElements(f *testing.F) {
	for _, array := range []string{`[]`, `[ 1 ,-2e3,null ]`, `["a, b","\\","\"]",7]`, `[1,[2,3],4]`} {
		f.Add([]byte(array))
	}
	f.Fuzz(func(t *testing.T, array []byte) {
		var want []json.RawMessage
		if array = bytes.TrimSpace(array); json.Unmarshal(array, &want) != nil || want == nil {
			return
		}
		n := 0
		for i, element := range elements(array) {
			if nested := want[i][0] == '[' || want[i][0] == '{'; nested && element[0] == want[i][0] {
				return
			}
			if !bytes.Equal(element, want[i]) {
				t.Fatalf("element %d of %s is %s", i, array, element)
			}
			n++
		}
		if n != len(want) {
			t.Errorf("%s has %d elements", array, n)
		}
	})
}
