package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// fixed lists the fields of a JSON object that would change the output in a way that Crown does not follow. Each has a
// JSON array of the values that change nothing, which null never does.
type fixed map[string]string

// A jsonObject is a JSON object whose values are not yet decoded.
type jsonObject map[string]json.RawMessage

// check refuses the first field that has another value.
func (f fixed) check(fields jsonObject) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if fields[name] == nil {
			continue
		}
		var value any
		var allowed []any
		if err := json.Unmarshal(fields[name], &value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := json.Unmarshal([]byte(f[name]), &allowed); err != nil {
			return err
		}
		if value == nil || slices.ContainsFunc(allowed, func(a any) bool { return reflect.DeepEqual(a, value) }) {
			continue
		}
		usual := append(allowed, nil)[0]
		return fmt.Errorf("%s %.80s is not supported; only %s is", name, oneLine(value), oneLine(usual))
	}
	return nil
}

// oneLine spells a value that was decoded from JSON, and so can be encoded.
func oneLine(value any) string {
	text, _ := json.Marshal(value)
	return controls.ReplaceAllString(string(text), "\ufffd")
}
