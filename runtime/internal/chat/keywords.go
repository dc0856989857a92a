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
	for key, value := range v.AsDict().Data {
		if key == "properties" && value.IsDict() {
			properties := value.AsDict()
			for i, name := range properties.Keys {
				if slices.Contains(keywords, name) {
					properties.Keys[i], properties.Data[name+mark] = name+mark, properties.Data[name]
					delete(properties.Data, name)
				}
			}
		}
		disguiseKeywords(value, mark)
	}
}
