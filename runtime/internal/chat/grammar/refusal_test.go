package grammar

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

var refusals = []struct{ schema, want string }{
	{``, "not JSON"},
	{`{} {}`, "not JSON"},
	{"{\"title\":\"\xff\"}", "not valid UTF-8"},
	{`[]`, `at "#": a schema must be`},
	{`{"type":"null","type":"string"}`, `"type" is given twice`},
	{`{"properties":{"a/b\n":{"items":{"uniqueItems":true}}}}`, `at "#/properties/a~1b\n/items": the keyword "uniqueItems"`},
	{`{"$defs":{"unused":{"not":{}}}}`, `at "#/$defs/unused": the keyword "not"`},
	{`{"items":{"$id":"x"}}`, `"$id" is supported only at the root`},
	{`{"type":"float"}`, `type "float"`},
	{`{"type":[1]}`, "type must be"},
	{`{"enum":1}`, "enum must be an array"},
	{`{"required":true}`, "required must be"},
	{`{"required":[1]}`, "required must be"},
	{`{"properties":[]}`, "properties must be an object"},
	{`{"anyOf":[]}`, "anyOf must not be empty"},
	{`{"nullable":1}`, "nullable must be"},
	{`{"prefixItems":[true],"items":[true]}`, "items must be a schema"},
	{`{"exclusiveMinimum":true}`, "exclusiveMinimum must be a number"},
	{`{"minLength":-1}`, "minLength must be a whole number"},
	{`{"maxItems":1.5}`, "maxItems must be a whole number"},
	{`{"minItems":1e9}`, "minItems is over the limit"},
	{`{"minimum":1e999999999}`, "beyond what a float64 holds"},
	{`{"const":[1e-99999999999999999999]}`, "beyond what a float64 holds"},
	{`{"minimum":1e-30,"maximum":2e-30}`, "too close"},
	{`{"format":"color"}`, `the format "color"`},
	{`{"format":"starts_with"}`, `the format "starts_with"`},
	{`{"pattern":"("}`, "pattern is not a regular expression"},
	{`{"pattern":"a\\"}`, "pattern is not a regular expression"},
	{`{"pattern":"(a)\\1"}`, `the escape "\\1"`},
	{`{"pattern":"\\bword"}`, `the escape "\\b"`},
	{`{"pattern":"\\ud83d"}`, `the escape "\\u"`},
	{`{"pattern":"[]a]"}`, "empty class"},
	{`{"pattern":"(?i)a"}`, "flags"},
	{`{"pattern":"(?<!a)b"}`, "lookbehind"},
	{`{"pattern":"a(?=b)"}`, "lookahead"},
	{`{"pattern":"^(?=b)a|c"}`, "lookahead"},
	{`{"pattern":"^(?=b)?a"}`, "lookahead"},
	{`{"$ref":"other.json#/a"}`, "nothing is fetched"},
	{`{"$ref":"#/$defs/missing"}`, "points at no schema"},
	{`{"$ref":"#"}`, "$ref leads back"},
	{`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"type":"null"},{"$ref":"#/$defs/b"}]},"b":{"$ref":"#/$defs/a"}}}`, "$ref leads back"},
	{`{"oneOf":[{"type":"integer"},{"type":"number"}]}`, "oneOf's branches 0 and 1"},
	{`{"oneOf":[{"const":1},{"type":"null"},{"const":1.0}]}`, "oneOf's branches 0 and 2"},
	{`{"oneOf":[{"type":"object","properties":{"a":true}},{"type":"object","properties":{"b":true}}]}`, "oneOf"},
	{`{"oneOf":[{"properties":{"k":{"const":1}},"required":["k"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`, "oneOf"},
	{`{"oneOf":[{"type":"string","nullable":true},{"type":"null"}]}`, "oneOf"},
	{`false`, "no value meets"},
	{`{"enum":[]}`, "no value meets"},
	{`{"type":"string","const":1}`, "no value meets"},
	{`{"allOf":[{"type":"string"},{"type":"null"}]}`, "no value meets"},
	{`{"type":"integer","minimum":0.2,"maximum":0.8}`, "no value meets"},
	{`{"type":"number","exclusiveMinimum":1,"maximum":1}`, "no value meets"},
	{`{"type":"string","minLength":3,"maxLength":2}`, "no value meets"},
	{`{"pattern":"^(aa)+$","minLength":3,"maxLength":3}`, "no value meets"},
	{`{"pattern":"a^"}`, "no value meets"},
	{`{"format":"date","maxLength":9}`, "no value meets"},
	{`{"prefixItems":[true],"items":false,"minItems":2}`, `at "#/items": no value meets`},
	{`{"required":["a"],"additionalProperties":false}`, "no value meets"},
	{`{"properties":{"a":{"minItems":2,"maxItems":1}},"required":["a"]}`, `at "#/properties/a": no value meets`},
	{`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`, "without end"},
}

func checkRefusal(t *testing.T, schema, want string) {
	t.Helper()
	if _, err := Schema([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 600 {
		t.Errorf("%.100s: got %v, want %s", schema, err, want)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		checkRefusal(t, c.schema, c.want)
	}
	for name := range strings.FieldsSeq(`not if then else multipleOf uniqueItems contains minContains maxContains additionalItems
		unevaluatedItems unevaluatedProperties patternProperties propertyNames minProperties maxProperties dependencies
		dependentRequired dependentSchemas $anchor $dynamicRef $dynamicAnchor $vocabulary contentEncoding contentMediaType Type`) {
		checkRefusal(t, `{"`+name+`":true}`, `at "#": the keyword "`+name+`"`)
	}
}

// many joins n copies of a text, with <I> as the copy's number and <J> as the next one's.
func many(n int, text string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = strings.NewReplacer("<I>", fmt.Sprint(i), "<J>", fmt.Sprint(i+1)).Replace(text)
	}
	return strings.Join(copies, ",")
}

func TestCostIsBounded(t *testing.T) {
	const tooLarge = "too large"
	for name, c := range map[string]struct{ schema, want string }{
		"bytes":         {`{"title":"` + strings.Repeat("a", maxSchemaBytes) + `"}`, "the limit is"},
		"depth":         {strings.Repeat(`{"items":`, 500) + `true` + strings.Repeat(`}`, 500), "nested more than"},
		"long places":   {`{"properties":{"` + strings.Repeat("a", 400_000) + `":{"enum":[` + many(50_000, "1") + `]}}}`, tooLarge},
		"pattern bytes": {`{"pattern":"` + strings.Repeat("a", maxPatternBytes+1) + `"}`, "the limit is"},
		"subsets":       {`{"pattern":"a.{30}$"}`, tooLarge},
		"instructions":  {`{"pattern":"` + strings.Repeat("a{1000}", 500) + `"}`, tooLarge},
		"classes":       {`{"pattern":"^\\p{L}{1000}$"}`, tooLarge},
		"lengths":       {`{"format":"email","minLength":60000}`, tooLarge},
		"products":      {`{"allOf":[` + many(30, `{"anyOf":[{"required":["a<I>"]},{"required":["b<I>"]}]}`) + `]}`, "alternatives"},
		"nested anyOf": {`{"anyOf":[` + many(20, `{"items":{"anyOf":[`+many(20, `{"minimum":0}`)+`]}}`) + `]}`,
			"ways to read this value"},
		"doubling": {`{"$ref":"#/$defs/0","$defs":{` + many(40, `"<I>":{"anyOf":[{"items":{"allOf":[{"$ref":"#/$defs/<J>"},{"minItems":1}]}},`+
			`{"items":{"$ref":"#/$defs/<J>"}}]}`) + `,"40":{"anyOf":[` + many(200, `{"minItems":<I>}`) + `]}}}`, "too ambiguous"},
		"patterns": {`{"anyOf":[` + many(maxPatterns+1, `{"pattern":"<I>"}`) + `]}`, "patterns and formats"},
		"strings":  {`{"anyOf":[` + many(maxStrings+1, `{"maxLength":<I>}`) + `]}`, "kinds of string"},
		"optional": {`{"properties":{` + many(maxNames+1, `"<I>":true`) + `}}`, "optional properties"},
		"oneOf":    {`{"oneOf":[` + many(20_000, `{"const":<I>}`) + `]}`, tooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			checkRefusal(t, c.schema, c.want)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*maxWork {
				t.Errorf("allocated %d MiB", allocated>>20)
			}
		})
	}
}

func TestLargeSchemasFit(t *testing.T) {
	for _, schema := range []string{
		`{"enum":[` + many(3000, `"name of choice <I>"`) + `]}`,
		`{"oneOf":[` + many(400, `{"const":"<I>","title":"t"}`) + `]}`,
		`{"oneOf":[` + many(100, `{"type":"object","properties":{"k":{"const":<I>},"v<I>":{"type":"string"}}}`) + `]}`,
		`{"properties":{` + many(2000, `"property<I>":{"type":"string","maxLength":<J>}`) + `},"required":[` + many(2000, `"property<I>"`) + `]}`,
		`{"properties":{` + many(200, `"property<I>":{"type":"number","maximum":<I>}`) + `},"additionalProperties":true}`,
		`{"pattern":"^.{1,1000}$"}`, `{"pattern":"^[\\p{L} ]+$","maxLength":100000}`, `{"minLength":65536}`,
		`{"minimum":-1.7976931348623157e308,"maximum":1.7976931348623157e308}`, `{"minimum":1e308}`,
	} {
		if _, err := Schema([]byte(schema)); err != nil {
			t.Errorf("%.100s: %v", schema, err)
		}
	}
}

func TestBatchSharesOneLimit(t *testing.T) {
	var batch Batch
	for i := range 100 {
		if _, err := batch.Schema([]byte(`{"minLength":65536}`)); err != nil {
			if i == 0 || !strings.Contains(err.Error(), "too large") {
				t.Errorf("schema %d: %v", i, err)
			}
			return
		}
	}
	t.Error("the batch has no limit")
}
