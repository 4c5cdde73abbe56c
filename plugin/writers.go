package plugin

import (
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
)

// writers holds the git layouts of the runs that can write and are not yet
// swept, so that a new run does not take what they planted for the user's.
type writers struct {
	mu      sync.RWMutex
	layouts map[*git.Layout]bool
}

func (w *writers) inspect(opts git.Options) (git.Layout, error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	layout, err := git.Inspect(opts)
	for earlier := range w.layouts {
		layout.Inherit(*earlier)
	}
	return layout, err
}

func (w *writers) add(layout *git.Layout) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.layouts == nil {
		w.layouts = map[*git.Layout]bool{}
	}
	w.layouts[layout] = true
}

func (w *writers) remove(layout *git.Layout) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.layouts, layout)
}
