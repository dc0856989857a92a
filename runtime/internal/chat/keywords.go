package chat

import (
	"slices"

	"github.com/ardanlabs/jinja"
)

// keywords are those of JSON Schema that Gemma 4's template does not take for names.
var keywords = []string{"description", "type", "properties", "required", "nullable"}

// disguiseKeywords adds a mark, which the prompt will not show, to each property in v that is named like a keyword.
func disguiseKeywords(v jinja.Value, mark string) {
	if v.IsList() {
		for _, item := range v.AsList().Items {
			disguiseKeywords(item, mark)
		}
	}
	if !v.IsDict() {
		return
	}
	schema := v.AsDict()
	for _, key := range schema.Keys {
		value := schema.Data[key]
		if key == "properties" && value.IsDict() {
			value = disguiseNames(value.AsDict(), mark)
			schema.Set(key, value)
		}
		disguiseKeywords(value, mark)
	}
}

func disguiseNames(properties *jinja.Dict, mark string) jinja.Value {
	renamed := jinja.NewDict()
	for _, name := range properties.Keys {
		value := properties.Data[name]
		if slices.Contains(keywords, name) {
			name += mark
		}
		renamed.AsDict().Set(name, value)
	}
	return renamed
}
