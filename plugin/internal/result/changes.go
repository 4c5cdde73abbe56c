package result

import "time"

// Effects are what a run changed.
type Effects struct {
	// Changes is empty if nothing changed, and nil if that is not known.
	Changes        []Change `json:"changes,omitzero"`
	ChangesOmitted int      `json:"changesOmitted,omitempty"`
	// Counts covers the omitted changes too.
	Counts *ChangeCounts `json:"-"`
	// ChangesMarker is the line of the text that tells of them, if there is one.
	ChangesMarker string `json:"-"`
}

// A Change is what happened to one file or link.
type Change struct {
	Path      string `json:"path"`
	Operation string `json:"operation" enum:"create,update,delete"`
}

// Sign stands for the operation in text.
func (c Change) Sign() string {
	return map[string]string{"create": "+", "update": "~", "delete": "-"}[c.Operation]
}

// ChangeCounts counts changes by their operation.
type ChangeCounts struct {
	Created int `json:"created"`
	Updated int `json:"updated"`
	Deleted int `json:"deleted"`
}

// CountChanges counts changes.
func CountChanges(changes []Change) *ChangeCounts {
	counts := map[string]int{}
	for _, change := range changes {
		counts[change.Operation]++
	}
	return &ChangeCounts{Created: counts["create"], Updated: counts["update"], Deleted: counts["delete"]}
}

func (e Effects) changesMarkers() []string {
	if e.ChangesMarker == "" {
		return nil
	}
	return []string{e.ChangesMarker}
}

// Undone is the result of undo, which is a run in its turn.
type Undone struct {
	RunID string `json:"runId"`
	// Undid is the id of the run that was taken back.
	Undid string `json:"undid"`
	Effects
	Notes []string `json:"notes,omitempty"`
}

// Render returns the text for a model, and the markers with which it ends.
func (u *Undone) Render() (text string, markers []string) {
	for _, note := range u.Notes {
		markers = append(markers, Marker("%s", note))
	}
	markers = append(markers, u.changesMarkers()...)
	return appendLines("undid run "+u.Undid, markers...), markers
}

// A PastRun is a run that the journal has.
type PastRun struct {
	RunID string    `json:"runId"`
	Ended time.Time `json:"ended"`
	Tool  string    `json:"tool"`
	// Label is the start of what ran, or the path that was saved.
	Label string `json:"label,omitempty"`
	// Undid is set for an undo: the id of the run that it took back.
	Undid string `json:"undid,omitempty"`
	// Interrupted says that glovebox did not see the run to its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Changes has them all. Summary names the first few, and says whether git's history was touched.
	Changes []Change `json:"changes"`
	Summary string   `json:"-"`
	// TouchedHistory says that the run moved a branch, a tag or HEAD, or removed git's objects.
	TouchedHistory bool     `json:"-"`
	Notes          []string `json:"notes,omitempty"`
}
