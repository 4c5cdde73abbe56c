package journal

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A Header says whose a run is.
type Header struct {
	ID   string `json:"runId"`
	Tool string `json:"tool"`
	// Label reminds a person what ran.
	Label string `json:"label,omitempty"`
	// Caller tells apart those who share a workspace.
	Caller string `json:"caller,omitempty"`
	// Job says that the run was in the background, so its end says nothing of when it made its changes.
	Job bool `json:"job,omitempty"`
	// Stepped asks for the run to be recorded in steps.
	Stepped bool `json:"-"`
	// Idle says that the run is an interpreter's wait between two calls.
	Idle bool `json:"-"`
}

// A Run is the net effect of one run, or of one step of a run.
type Run struct {
	Version int `json:"version"`
	Header
	// StepOf is set for a step, and is the id of its run.
	StepOf string `json:"stepOf,omitempty"`
	// Earlier counts the steps of that run before this one, by which it is known if some have expired.
	Earlier   int       `json:"earlier,omitempty"`
	Workspace name      `json:"workspace"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	// Undoes is set for an undo, to the id that it was given. UndoesPaths is set if it left some paths alone.
	Undoes      string `json:"undoes,omitempty"`
	UndoesPaths []name `json:"undoesPaths,omitempty"`
	// Targets are the runs and steps that an undo takes back.
	Targets []string `json:"targets,omitempty"`
	// Resumes are the interrupted undos that this one finishes.
	Resumes []string `json:"resumes,omitempty"`
	// Interrupted says that glovebox did not see the run to its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Missed, if set, says why the run may have changed more than Entries holds.
	Missed string `json:"missed,omitempty"`
	// Irreversible, if set, says why the run cannot be undone as a whole.
	Irreversible string   `json:"irreversible,omitempty"`
	Entries      []*entry `json:"entries,omitempty"`

	dir string // where its copies are
	err error  // why it could not be read
}

// runID returns the id of the run that r is, or is a step of.
func (r Run) runID() string { return cmp.Or(r.StepOf, r.ID) }

// An entry is one path before and after a run, or one file or folder that the run moved.
type entry struct {
	Path name `json:"path"`
	// To is where the run left what it found at Path. After then describes To.
	To     name  `json:"to,omitempty"`
	Before state `json:"before,omitzero"`
	After  state `json:"after,omitzero"`
	// Copy numbers the file that holds the earlier contents. For a moved folder, it lists the files that went along.
	Copy int `json:"copy,omitempty"`
	// Patch, if set, names the only parts that the copy has. The rest is as the run left it.
	Patch []span `json:"patch,omitempty"`
	// Intact says that a file's contents did not change.
	Intact bool `json:"intact,omitempty"`
	// Shared says that someone else's work is mixed with the run's.
	Shared bool `json:"shared,omitempty"`
	// Overtaken says that someone else replaced the run's work while it lasted. That matters even if the path ended up
	// as it began, since undoing their change would bring the run's back.
	Overtaken bool `json:"overtaken,omitempty"`
	// Unfinished says that a step left the file open. It is only listed here, and undone with the step that closes it.
	Unfinished bool `json:"unfinished,omitempty"`
	// Open says that the program lived on, with the file open for writing.
	Open bool `json:"open,omitempty"`
}

// finalPath returns the path that After describes.
func (e *entry) finalPath() string { return string(cmp.Or(e.To, e.Path)) }

// isWithin reports whether the entry began or ended at or below a path.
func (e *entry) isWithin(path string) bool {
	return hostpath.Within(path, string(e.Path)) || hostpath.Within(path, e.finalPath())
}

// changed reports whether more than the time differs.
func (e *entry) changed() bool {
	before, after := e.Before, e.After
	return e.To != "" || e.Overtaken || before.Type != after.Type || before.Mode != after.Mode ||
		before.GID != after.GID || before.Target != after.Target || before.Type == unknown ||
		before.Type == file && !e.Intact
}

// lacksCopy reports whether the journal lacks what it would take to put the path back.
func (e *entry) lacksCopy() bool {
	return e.Before.Type == unknown || e.Before.Type == file && e.Copy == 0 && !e.Intact && !e.Unfinished
}

// onlyCache reports whether the change is only to a cache, which reading is enough to cause.
func (e *entry) onlyCache() bool {
	return Bytecode(string(e.Path)) && Bytecode(e.finalPath()) ||
		e.To == "" && e.Before.Staged != "" && e.Before.equivalent(e.After)
}

// matters reports whether the entry is of more than a time or a cache.
func (e *entry) matters() bool { return e.changed() && !e.onlyCache() }

// ChangedAnything reports whether the run changed more than times and caches.
func (r Run) ChangedAnything() bool { return slices.ContainsFunc(r.Entries, (*entry).matters) }

// Bytecode reports whether path is, or lies in, a folder where Python caches compiled modules.
func Bytecode(path string) bool {
	return strings.Contains(filepath.ToSlash(path)+"/", "/__pycache__/")
}

// A name is a path or a link's target. It is stored percent-encoded, because it need not be UTF-8 and JSON must.
type name string

func asNames(texts []string) (names []name) {
	for _, text := range texts {
		names = append(names, name(text))
	}
	return names
}

func (n name) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(n)}).EscapedPath()), nil
}

func (n *name) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*n = name(plain)
	return err
}
