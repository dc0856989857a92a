//go:build linux

package deploy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/ir/kernels"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// A tree is parsed YAML.
type tree struct{ value any }

// all follows a path of keys with dots between, into every element of each list on the way. It must find something.
func (n tree) all(t *testing.T, path string) []tree {
	t.Helper()
	found := []tree{n}
	for key := range strings.SplitSeq(path, ".") {
		var next []tree
		for _, n := range found {
			fields, _ := n.value.(map[string]any)
			if list, ok := fields[key].([]any); ok {
				for _, element := range list {
					next = append(next, tree{element})
				}
			} else if fields[key] != nil {
				next = append(next, tree{fields[key]})
			}
		}
		if found = next; found == nil {
			t.Fatalf("there is no %s in %v", path, n.value)
		}
	}
	return found
}

func (n tree) texts(t *testing.T, path string) (texts []string) {
	t.Helper()
	for _, n := range n.all(t, path) {
		texts = append(texts, fmt.Sprint(n.value))
	}
	return texts
}

func (n tree) text(t *testing.T, path string) string {
	t.Helper()
	return strings.Join(n.texts(t, path), " ")
}

// manifests returns the objects by kind and name.
func manifests(t *testing.T) map[string]tree {
	t.Helper()
	paths, err := filepath.Glob("kubernetes/*.yaml")
	must(t, err)
	objects := map[string]tree{}
	for _, path := range paths {
		for decoder := yaml.NewDecoder(strings.NewReader(read(t, path))); ; {
			var n tree
			if err = decoder.Decode(&n.value); errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			objects[n.text(t, "kind")+"/"+n.text(t, "metadata.name")] = n
		}
	}
	return objects
}

// dockerfile returns the first group of each line that matches.
func dockerfile(t *testing.T, line string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?m)^"+line+"$").FindAllStringSubmatch(read(t, "Dockerfile"), -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("the Dockerfile has no line like %s", line)
	}
	return found
}

func environment(t *testing.T, container tree) []string {
	t.Helper()
	env := dockerfile(t, `ENV (.*)`)
	for _, v := range container.all(t, "env") {
		env = append(env, v.text(t, "name")+"="+v.text(t, "value"))
	}
	return env
}

func TestTheManifestsUseOnlyWhatCrownHas(t *testing.T) {
	must(t, prepare())
	objects := manifests(t)
	pod := objects["Deployment/crown"].all(t, "spec.template.spec")[0]
	server := pod.all(t, "containers")[0]
	for _, c := range append(pod.all(t, "initContainers"), server) {
		args := c.texts(t, "args")
		help, err := exec.Command(binary, args[0], "--help").Output()
		must(t, err)
		for _, arg := range args[1:] {
			if strings.HasPrefix(arg, "-") && !regexp.MustCompile(`(?m)^\s+(-\S+, )*`+arg+`[ ,]`).Match(help) {
				t.Errorf("crown %s has no flag %s", args[0], arg)
			}
		}
		for _, pair := range environment(t, c) {
			name, value, _ := strings.Cut(pair, "=")
			t.Run(name, func(t *testing.T) {
				t.Setenv(name, value)
				if !slices.ContainsFunc(settings.All(), func(s settings.Any) bool {
					_, _, err := s.Show()
					return s.Describe().Env == name && err == nil
				}) {
					t.Errorf("%s is no setting", pair)
				}
			})
		}
	}
	r := serve(t, environment(t, server), server.texts(t, "args")...)
	for _, probe := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
		if status, body := r.get(t, server.text(t, probe+".httpGet.path")); status != http.StatusOK {
			t.Errorf("the %s gets %d %s", probe, status, body)
		}
	}
	for _, path := range objects["HTTPRoute/crown"].texts(t, "spec.rules.matches.path.value") {
		if status, _ := r.get(t, path); status != http.StatusOK && status != http.StatusMethodNotAllowed {
			t.Errorf("%s gets %d", path, status)
		}
	}
	for _, path := range append(strings.Fields(dockerfile(t, `COPY (go\..*) \./`)[0]), dockerfile(t, `RUN .*go build .* (\./\S+).*`)...) {
		_, err := os.Stat(filepath.Join("..", path))
		must(t, err)
	}
}

func TestTheManifestsAgree(t *testing.T) {
	o := manifests(t)
	replicas, picker, pool := o["Deployment/crown"], o["Deployment/crown-picker"], o["InferencePool/crown"]
	pod := replicas.all(t, "spec.template.spec")[0]
	server, tuner := pod.all(t, "containers")[0], pod.all(t, "initContainers")[0]
	pickerService := o["Service/"+pool.text(t, "spec.endpointPickerRef.name")]
	flag := func(container tree, name string) string {
		args := container.texts(t, "args")
		return args[slices.Index(args, name)+1]
	}
	for what, values := range map[string][]string{
		"the port": {
			settings.Port.Default, dockerfile(t, `EXPOSE (.*)`)[0], server.text(t, "ports.containerPort"), pool.text(t, "spec.targetPorts.number"),
		},
		"its name": {
			server.text(t, "ports.name"), o["Service/crown"].text(t, "spec.ports.targetPort"), server.text(t, "startupProbe.httpGet.port"),
			server.text(t, "readinessProbe.httpGet.port"), server.text(t, "livenessProbe.httpGet.port"),
		},
		"the labels": {
			replicas.text(t, "spec.template.metadata.labels"), replicas.text(t, "spec.selector.matchLabels"),
			pool.text(t, "spec.selector.matchLabels"), o["Service/crown"].text(t, "spec.selector"),
			o["PodDisruptionBudget/crown"].text(t, "spec.selector.matchLabels"),
		},
		"the home": {
			dockerfile(t, `ENV CROWN_HOME=(.*)`)[0], server.text(t, "volumeMounts.mountPath"), tuner.text(t, "volumeMounts.mountPath"),
		},
		"the binary":          {dockerfile(t, `COPY .* /out/crown (.*)`)[0], dockerfile(t, `ENTRYPOINT \["(.*)"\]`)[0]},
		"Go's release":        {dockerfile(t, `FROM .*golang:(\S+).*`)[0], regexp.MustCompile(`\ngo (\d+\.\d+)`).FindStringSubmatch(read(t, "../go.mod"))[1]},
		"what is tuned":       {server.text(t, "env") + server.text(t, "resources"), tuner.text(t, "env") + tuner.text(t, "resources")},
		"service links":       {"false", pod.text(t, "enableServiceLinks")},
		"the pool":            {pool.text(t, "metadata.name"), flag(picker.all(t, "spec.template.spec.containers")[0], "--pool-name")},
		"the picker's port":   {pool.text(t, "spec.endpointPickerRef.port.number"), pickerService.text(t, "spec.ports.port")},
		"the picker's labels": {picker.text(t, "spec.template.metadata.labels"), pickerService.text(t, "spec.selector")},
	} {
		if len(slices.Compact(slices.Clone(values))) != 1 {
			t.Errorf("%s: %q differ", what, values)
		}
	}
	for _, backend := range o["HTTPRoute/crown"].all(t, "spec.rules.backendRefs") {
		kind, _ := backend.value.(map[string]any)["kind"].(string)
		if kind == "" {
			kind = "Service"
		}
		if _, ok := o[kind+"/"+backend.text(t, "name")]; !ok {
			t.Errorf("the route's %v is none of %q", backend.value, slices.Sorted(maps.Keys(o)))
		}
	}
	seconds := func(text string) int {
		n, err := strconv.Atoi(text)
		must(t, err)
		return n
	}
	drain := seconds(server.text(t, "lifecycle.preStop.sleep.seconds")) + seconds(flag(server, "--grace"))
	if limit := seconds(pod.text(t, "terminationGracePeriodSeconds")); drain >= limit {
		t.Errorf("a drain may take %d s, but the pod is killed after %d", drain, limit)
	}
}

// The names and labels are those of docs/proposals/003-model-server-protocol, in kubernetes-sigs/gateway-api-inference-extension.
func TestThePickersGaugesFollowTheLoad(t *testing.T) {
	r := serve(t, nil, "serve", "-np", "1", "-c", fmt.Sprint(endless), "--draft-max", "0") // so that held pages only grow
	pages := r.metric(t, "crown_kv_pages")
	_, all := r.get(t, "/metrics")
	for _, want := range []string{
		fmt.Sprintf(`cache_config_info{block_size="%d",num_gpu_blocks="%.0f"} 1`, kernels.Page, pages),
		`lora_requests_info{max_lora="0",running_lora_adapters="",waiting_lora_adapters=""} `,
	} {
		if !strings.Contains(all, "\nvllm:"+want) {
			t.Errorf("got %s, want %s in it", all, want)
		}
	}
	load := func(running, waiting float64) {
		await(t, fmt.Sprint(running, " running and ", waiting, " waiting"), func() bool {
			return r.metric(t, "vllm:num_requests_running") == running && r.metric(t, "vllm:num_requests_waiting") == waiting
		})
	}
	s := newConversation("http://"+r.address, openAIPlain, 0).hold(t, r, 3)
	load(1, 2)
	least, usage, most := r.metric(t, "crown_kv_pages_held"), r.metric(t, "vllm:kv_cache_usage_perc"), r.metric(t, "crown_kv_pages_held")
	if usage <= 0 || usage < least/pages || usage > most/pages {
		t.Errorf("the usage is %v, with %v to %v of %v pages held", usage, least, most, pages)
	}
	must(t, s.Close())
	load(0, 0)
	if usage, kept := r.metric(t, "vllm:kv_cache_usage_perc"), r.metric(t, "crown_kv_pages_kept"); usage != 0 || kept <= 0 {
		t.Errorf("an idle replica's usage is %v, with %v pages kept", usage, kept)
	}
}
