package convert

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// poolingTypes gives GGUF's number for each of sentence-transformers' names, old and new.
var poolingTypes = map[string]uint32{"mean": 1, "mean_tokens": 1, "cls": 2, "cls_token": 2, "lasttoken": 3}

// poolingFile returns the name of a sentence-transformers folder's pooling settings, or "" for any other folder.
func poolingFile(dir string) (name string, err error) {
	var modules []struct{ Type, Path string }
	if err := readJSON(dir, modulesFile, &modules); err != nil {
		return "", err
	}
	path := filepath.Join(dir, modulesFile)
	for _, m := range modules {
		switch m.Type[strings.LastIndex(m.Type, ".")+1:] {
		case "Transformer", "Normalize":
		case "Pooling":
			if name = filepath.Join(m.Path, configFile); !filepath.IsLocal(name) {
				return "", fmt.Errorf("%s: names %q, which is outside the folder", path, m.Path)
			}
			if controls.MatchString(name) || !exists(dir, name) {
				return "", fmt.Errorf("%s: names %q, which is missing: the download is incomplete", path, name)
			}
		default:
			return "", fmt.Errorf("%s: the module %q is not supported; Transformer, Pooling and Normalize are", path, m.Type)
		}
	}
	return name, nil
}

// addPooling writes how a text's embedding is made from its tokens', if the folder says.
func (p *plan) addPooling(dir string) error {
	name, err := poolingFile(dir)
	if name == "" {
		return err
	}
	var settings map[string]any
	if err := readJSON(dir, name, &settings); err != nil {
		return err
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
		return fmt.Errorf("%s: the pooling %q is not supported; one of mean, cls and lasttoken is", filepath.Join(dir, name), modes)
	}
	p.meta[p.arch+".pooling_type"] = poolingTypes[modes[0]]
	return nil
}
