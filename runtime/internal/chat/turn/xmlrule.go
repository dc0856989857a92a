package turn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

// annotations are the keywords that rule nothing out.
var annotations = []string{"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "$schema"}

// otherKeyword returns a keyword of the schema that is neither an annotation nor known, or "".
func otherKeyword(schema object, known ...string) string {
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		if !slices.Contains(annotations, key) && !slices.Contains(known, key) {
			return key
		}
	}
	return ""
}

var reference = regexp.MustCompile(`"\$ref"\s*:\s*"(#/\$defs/|#/definitions/)?`)

// xmlRule is the grammar of what an [xmlCall] reads, with the parameters in the schema's order and no others.
func xmlRule(t *tool, _ marks, batch *grammar.Batch) (r rule, err error) {
	// The whole schema is judged as in any other form, and is then taken apart.
	if _, err = t.argumentsRule(batch); err != nil {
		return r, err
	}
	if key := otherKeyword(t.schema, "type", "properties", "required", "additionalProperties", "$defs", "definitions"); key != "" {
		return r, fmt.Errorf("%.40q cannot be enforced at their top level in this model's form of calls", key)
	}
	for _, match := range reference.FindAllSubmatch(t.parameters, -1) {
		if match[1] == nil {
			return r, errors.New(`in this model's form of calls, a "$ref" can only be enforced if it points into "$defs"`)
		}
	}
	required := map[string]bool{}
	for _, key := range as[[]string](t.schema["required"]) {
		if required[key] = true; t.properties[key] == nil {
			return r, fmt.Errorf(`%.40q is required, but is not among the "properties"`, key)
		}
	}

	parts := []rule{grammar.Literal(functionOpen + t.name + ">\n")}
	for _, key := range keysOf(t.schema["properties"]) {
		if key == "" || len(key) > maxLabel || strings.ContainsAny(key, "<>\n") {
			return r, fmt.Errorf("the name %.40q cannot be written in this model's form of calls", key)
		}
		value, err := t.valueRule(t.properties[key], batch)
		if err != nil {
			return r, fmt.Errorf("%.40q: %w", key, err)
		}
		part := grammar.Sequence(grammar.Literal(parameterOpen+key+">\n"), value, grammar.Literal("\n"))
		if !required[key] {
			part = optional(part)
		}
		parts = append(parts, part)
	}
	return grammar.Sequence(append(parts, grammar.Literal(functionClose))...), nil
}

// valueRule is the grammar of a value and the marker after it.
func (t *tool) valueRule(schema json.RawMessage, batch *grammar.Batch) (rule, error) {
	const end = "\n" + parameterClose
	if values, bare := bareStrings(schema); bare && values == nil {
		return grammar.Until(end), nil
	} else if bare {
		var choices []rule
		for _, value := range values {
			choices = append(choices, grammar.Literal(value+end))
		}
		return grammar.Choice(choices...), nil
	}
	// The parameter's schema becomes a root, so it needs the definitions. Its own text keeps the order of its keys.
	if len(as[object](schema)) > 0 {
		for _, key := range []string{"$defs", "definitions"} {
			if definitions := t.schema[key]; definitions != nil && reference.Match(schema) {
				schema = fmt.Appendf(nil, `{"%s": %s, %s`, key, definitions, schema[1:])
			}
		}
	}
	value, err := batch.Schema(schema)
	return grammar.Sequence(value, grammar.Literal(end)), err
}

// bareStrings reports whether a schema is of any string, or of a list of them. Only those are forced without quotes,
// as the model would write them: a pattern or a length is enforced on JSON.
func bareStrings(raw json.RawMessage) (values []string, bare bool) {
	schema := as[object](raw)
	if as[string](schema["type"]) != "string" && (schema["type"] != nil || schema["enum"] == nil) ||
		otherKeyword(schema, "type", "enum") != "" {
		return nil, false
	}
	for _, value := range as[[]json.RawMessage](schema["enum"]) {
		if values = append(values, as[string](value)); value[0] != '"' || strings.Contains(as[string](value), parameterClose) {
			return nil, false
		}
	}
	return values, schema["enum"] == nil || values != nil
}

// keysOf returns an object's keys in order, each once.
func keysOf(raw json.RawMessage) (keys []string) {
	d, seen := json.NewDecoder(bytes.NewReader(raw)), map[string]bool{}
	for _, err := d.Token(); err == nil && d.More(); err = d.Decode(new(json.RawMessage)) {
		token, _ := d.Token()
		if key, ok := token.(string); ok && !seen[key] {
			keys, seen[key] = append(keys, key), true
		}
	}
	return keys
}
