package workspace

import (
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
)

// Showing returns the View with more folders readable, each at its Target and under its Path. What the operator hid
// stays hidden. A program must have had no say in where they lead.
func (v View) Showing(folders []backend.Link) (View, error) {
	site := v.site
	site.Root, site.Folder, site.Shared = v.Root, v.folder, slices.Clip(site.Shared)
	for _, folder := range folders {
		site.Shared = append(site.Shared, folder.Target)
	}
	wider, err := v.workspace.View(site)
	wider.aliases = folders
	return wider, err
}

// Names returns up to limit of the names in a folder, in order. There are none if programs cannot list it.
func (v View) Names(folder string, limit int) (names []string) {
	if path, err := v.locate(folder); err == nil {
		names, _ = hostfs.Names(v.files, path, limit)
	}
	return names
}
