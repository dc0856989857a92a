package chat

import (
	"runtime"
	"strings"
	"testing"
)

var oneMessage = Request{Messages: []Message{{Role: "user"}}}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	// often repeats a statement a million times, on ns.s, a string, ns.l, a list, and ns.d, a dictionary.
	often := func(statement string) string {
		return "{% set ns = namespace(s='a\"', l=[1], d={}) %}{% set r = range(1000) %}{% for i in r %}{% for j in r %}" +
			statement + "{% endfor %}{% endfor %}"
	}
	const (
		long   = "{% set s = 'a\n' * 20000 %}"
		cyclic = "{% set l = [] %}{% set _ = l.append(l) %}"
		// wide is a few lists that print as terabytes.
		wide = "{% set ns = namespace(l=['a' * 999]) %}{% for i in range(40) %}{% set ns.l = [ns.l, ns.l] %}{% endfor %}{% set l = ns.l %}"
	)
	cases := map[error][]string{
		errTooLong: {
			often(""), often("{% for k in r if false %}{% endfor %}"), long + often("{% if 'b' in s %}{% endif %}"),
			"{% set r = range(9999) %}{{ r|select('in', r) }}",
		},
		errTooLarge: {
			often("{% set ns.s = ns.s + ns.s %}"), often("{% set ns.s = ns.s ~ ns.s %}"), often("{% set ns.l = ns.l + ns.l %}"),
			often("{% set ns.s = ns.s|tojson %}"), often("{% set ns.s = [ns.s, ns.s]|join %}"), often("{% set ns.s = [ns.s]|string %}"),
			often("{% set s %}{{ ns.s }}{{ ns.s }}{% endset %}{% set ns.s = s %}"), often(strings.Repeat("text", 99)),
			often("{% set _ = ns.l.append(r[1:]) %}"), often("{% set _ = range(9999) %}"), often("{% set _ = ns.d.update({i ~ j: 1}) %}"),
			"{{ 'a' * 9999999999 }}", "{{ 9999999999 * [1] }}", "{{ 'a'|indent(9999999999) }}", "{{ 'a'|indent(1, width=9999999999) }}",
			long + "{{ s|indent(20000) }}", long + "{{ s|replace('a', s) }}", long + "{{ s.replace('', s) }}", long + "{{ s|join(s) }}",
			long + "{% set f = s.replace %}{{ f('a', s) }}", long + "{{ ('{0}' * 9999).format(s) }}", long + "{{ s|list }}",
			long + "{{ s.split('') }}", long + "{% for c in s %}{% endfor %}", long + "{{ [s] * 9999 }}",
			strings.Repeat("{% filter tojson %}", 60) + strings.Repeat("{% endfilter %}", 60),
			"{% macro f(s) %}{{ f(s + s) }}{% endmacro %}{{ f('a') }}",
		},
		errTooDeep: {
			"{% macro f(a=f()) %}{% endmacro %}{{ f() }}", "{% macro f() %}{% call f() %}{% endcall %}{% endmacro %}{{ f() }}",
			"{% set l = [] %}{{ l + (l.append(l) or 'a') }}", "{{ " + strings.Repeat("not ", 999) + "1 }}",
			"{{ 1" + strings.Repeat("+1", 999) + " }}", "{{ 1" + strings.Repeat("|abs", 999) + " }}", strings.Repeat("{% if 1 %}", 999),
		},
	}
	for _, use := range []string{
		"l", "l == l", "l in l", "l is eq(l)", "l|trim", "l|unique", "l|tojson", "'' + l", "{l: 1}", "{}[l]", "{}.get(l)",
		"'a'.find(l)", "raise_exception(l)", "joiner(l)", "l()", "[l]|select('eq', l)",
	} {
		cases[errTooDeep] = append(cases[errTooDeep], cyclic+"{{ "+use+" }}")
		cases[errTooLarge] = append(cases[errTooLarge], wide+"{{ "+use+" }}")
	}
	const bytes = 1 << 20
	for want, sources := range cases {
		for _, source := range sources {
			var before, after runtime.MemStats
			template, err := compile(source, nil)
			runtime.ReadMemStats(&before)
			if err == nil {
				template.budget = func(dict) budget { return budget{steps: 100_000, bytes: bytes} }
				_, err = template.Prompt(oneMessage)
			}
			if err == nil || !strings.Contains(err.Error(), want.Error()) {
				t.Errorf("%.250s: got %v, want %v", source, err, want)
			}
			if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 64*bytes {
				t.Errorf("%.250s: allocated %d bytes", source, after.TotalAlloc-before.TotalAlloc)
			}
		}
	}
}

func TestATemplateCannotGoRoundTheMeter(t *testing.T) {
	for source, want := range map[string]string{
		"{% set crown__scan = 1 %}":                              "reserved",
		"{{ __filter_indent('a', 9999999999) }}":                 "reserved",
		"{% macro f() %}{% call f %}{% endcall %}{% endmacro %}": "needs a call",
		"{{ 'a'|center(9999999999) }}":                           `unknown filter "center"`,
		"{{ 'a' * 40000000 }}":                                   "32 MiB",
		strings.Repeat("a", maxSource+1):                         "the limit is 1048576",
	} {
		if _, err := render(source, oneMessage); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", source, err, want)
		}
	}
}

func TestOwnOperatorsAreJinjas(t *testing.T) {
	for source, want := range map[string]string{
		"{{ 'héllo'[1:99999999999999] }} {{ 'abc'[::-1] }} {{ 'abcde'[-2:-99:-2] }} {{ [1, 2, 3][:-1] }}":           "éllo cba db [1, 2]",
		"{{ [1, 2][0:99999999999999:2] }} {{ 'ab'[:] }} {{ 'ab'[5:] }}|{{ [[1, 2]][0][1] }}":                        "[1] ab |2",
		"{{ 2 * 'ab' }} {{ [0] * 2 }} {{ 'a' * -1 }}|{{ 1 + 2 * 3 }} {{ 1.5 + 1 }} {{ 7 - 2 - 1 }} {{ 1 ~ 2 * 3 }}": "abab [0, 0] |7 2.5 4 16",
		"{{ '{} {}'.format('{}', 1) }} {{ '{1}{0}'.format('a', 'b') }} {{ {'count': 1}.count }}":                    "{} 1 ba 1",
		"{% filter replace('a', 'b')|upper %}a{% filter trim %} c {% endfilter %}{% endfilter %}":                   "BC",
		"{% macro f(a=1) %}{{ caller(a) }}{% endmacro %}{% call(x) f() %}{{ x }}{% endcall %}":                      "1",
		"{% macro f(a=',b=1,', c=[1, 2], d=3) %}{{ a }}{{ b }}{{ c }}{{ d }}{% endmacro %}{{ f(d=nothing) }}":       ",b=1,[1, 2]",
		"{% set a = '%}{{ 1 }}' %}{{ a }}{{ '}}{% x %}' }}":                                                         "%}{{ 1 }}}}{% x %}",
		"{% for (a, b) in [(1, 2), (3, 4)] if a not in [1] %}{{ b if not a is even else 0 }}{% endfor %}":           "4",
	} {
		if got, err := render(source, oneMessage); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", source, got, err, want)
		}
	}
}
