package convert

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/weights/safetensors"
)

// SideFiles returns the names of the files, other than weights and [ModuleFiles], that a conversion reads if the folder has them.
func SideFiles() []string { return slices.Clone(sideFiles) }

// ModuleFiles returns the names, with slashes, of the settings of the modules that the folder's modules.json lists.
func ModuleFiles(dir string) []string {
	var modules []struct{ Type, Path string }
	_ = readJSON(dir, modulesFile, &modules) // the conversion reports a damaged file
	var names []string
	for _, m := range modules {
		name := path.Join(m.Path, configFile)
		if name != configFile && filepath.IsLocal(name) && !strings.HasSuffix(m.Type, ".Normalize") { // which has no settings
			names = append(names, name)
		}
	}
	return names
}

// CheckModules refuses a folder whose modules cannot be converted. It reads no weights.
func CheckModules(dir string) error {
	_, err := readModules(dir)
	return err
}

// Sources returns the paths of all the files that a conversion of the folder reads.
func Sources(dir string) ([]string, error) {
	paths, err := safetensors.Files(dir)
	for _, name := range append(SideFiles(), ModuleFiles(dir)...) {
		if exists(dir, name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, err
}
