package toolchain

import (
	"os"

	"github.com/pelletier/go-toml/v2"
)

// A defaults file says which versions a manager's shims run where a project names none. It lies in the user's home
// folder, where a sandbox's manager does not look, so the sandbox gets its text in another place that is read.
type defaults struct {
	from, to string
	// table, if set, is the only table of that TOML file that is kept. Others hold variables, and so secrets.
	table string
}

func (f *finder) addDefaults(d defaults) {
	path, _ := f.resolve(f.expand(d.from))
	if path == "" || f.isWithheld(path) {
		return
	}
	text, err := os.ReadFile(path)
	if err == nil && d.table != "" {
		text, err = versionsIn(text, d.table)
	}
	if err == nil {
		f.tools.Texts[d.to] = string(text)
	}
}

// versionsIn returns a TOML file that has only one table's versions. A tool's other options may hold a token.
func versionsIn(text []byte, table string) ([]byte, error) {
	var file map[string]any
	if err := toml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	tools, _ := file[table].(map[string]any)
	for name, value := range tools {
		list, isList := value.([]any)
		if !isList {
			list = []any{value}
		}
		for i, entry := range list {
			if options, ok := entry.(map[string]any); ok {
				list[i] = options["version"]
			}
		}
		tools[name] = list
	}
	return toml.Marshal(map[string]any{table: tools})
}
