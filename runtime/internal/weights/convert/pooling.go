package convert

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/arch"
)

// poolingTypes has GGUF's number for each of sentence-transformers' names, old and new.
var poolingTypes = map[string]arch.Pooling{
	"mean": arch.Mean, "mean_tokens": arch.Mean, "cls": arch.First, "cls_token": arch.First, "lasttoken": arch.Last,
}

// modules is what a sentence-transformers folder does after its model. Any other folder has none.
type modules struct {
	pooling   string // the name of the file with its settings
	normalize bool
}

func readModules(dir string) (m modules, err error) {
	var list []struct{ Type, Path string }
	if err := readJSON(dir, modulesFile, &list); err != nil {
		return modules{}, err
	}
	path := filepath.Join(dir, modulesFile)
	var kinds []string
	for _, module := range list {
		kind := module.Type
		if strings.HasPrefix(kind, "sentence_transformers.") { // or else it is the model's own code, whatever its name
			kind = kind[strings.LastIndex(kind, ".")+1:]
		}
		switch kind {
		case "Dropout": // which acts only in training
			continue
		case "Transformer":
			if filepath.Clean(module.Path) != "." {
				return modules{}, fmt.Errorf("%s: the Transformer is in %q, and is supported only in the folder itself", path, module.Path)
			}
		case "Pooling":
			m.pooling = filepath.Join(module.Path, configFile)
			if !filepath.IsLocal(m.pooling) {
				return modules{}, fmt.Errorf("%s: names %q, which is outside the folder", path, module.Path)
			}
			if controls.MatchString(m.pooling) || !exists(dir, m.pooling) {
				return modules{}, fmt.Errorf("%s: names %q, which is missing: the download is incomplete", path, m.pooling)
			}
		case "Normalize":
			m.normalize = true
		default:
			return modules{}, fmt.Errorf("%s: the module %q is not supported; Transformer, Pooling and Normalize are", path, module.Type)
		}
		kinds = append(kinds, kind)
	}
	if order := strings.Join(kinds, ", "); exists(dir, modulesFile) && strings.TrimSuffix(order, ", Normalize") != "Transformer, Pooling" {
		return modules{}, fmt.Errorf("%s: the modules [%s] are not supported; a Transformer, a Pooling and perhaps a Normalize are", path, order)
	}
	return m, nil
}

// addPooling writes how a text's embedding is made from its tokens', and reports whether a prompt's are among those.
func (p *plan) addPooling(dir, name string) (withPrompt bool, _ error) {
	var settings map[string]any
	if err := readJSON(dir, name, &settings); err != nil {
		return false, err
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && settings[key] == true {
			modes = append(modes, mode)
		}
	}
	if mode := settings["pooling_mode"]; mode != nil {
		modes = strings.Fields(strings.Trim(fmt.Sprint(mode), "[]")) // one name, or a list
	}
	if len(modes) != 1 || poolingTypes[modes[0]] == 0 {
		return false, fmt.Errorf("%s: the pooling %q is not supported; one of mean, cls and lasttoken is", filepath.Join(dir, name), modes)
	}
	p.Set("pooling_type", int(poolingTypes[modes[0]]))
	return settings["include_prompt"] != false, nil
}
