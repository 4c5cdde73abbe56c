package environment

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

const (
	// maxNames bounds what is listed of one folder.
	maxNames = 10_000
	// maxProbes bounds the subfolders that are looked into, to find out whether a folder has any module.
	maxProbes = 50
)

// files reads what programs may read, and nothing else.
type files struct{ view workspace.View }

func (f files) Open(path string) (io.ReadCloser, error) {
	file, err := f.view.Open(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// head returns the start of a file, or "" if it cannot be read.
func (f files) head(path string, limit int64) string {
	file, err := f.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(text)
}

func (f files) has(path string) bool {
	file, err := f.Open(path)
	if err == nil {
		file.Close()
	}
	return err == nil
}

func (f files) names(folder string) []string { return f.view.Names(folder, maxNames) }

// isModule reports whether an entry of a folder is a module or a regular package.
func (f files) isModule(folder, entry string) bool {
	return strings.HasSuffix(entry, ".py") ||
		!strings.Contains(entry, ".") && f.has(filepath.Join(folder, entry, "__init__.py"))
}

// HasModules reports whether anything can be imported from a folder, namespace packages aside.
func (f files) HasModules(folder string) bool {
	names := f.view.Names(folder, maxProbes)
	return slices.ContainsFunc(names, func(entry string) bool { return f.isModule(folder, entry) })
}

// moduleName returns the name under which a folder's entry would be imported.
func moduleName(entry string) string {
	name, _, _ := strings.Cut(entry, ".")
	return name
}
