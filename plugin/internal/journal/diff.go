package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

var errTooLarge = errors.New("it is too large to be read")

// A Difference is the net change of some runs.
type Difference struct {
	history *History
	net     netChange
	// later holds the runs since, which may have kept what these wrote.
	later Runs
}

// Difference compares the paths of some runs before them and after them.
func (h *History) Difference(runs Runs) Difference {
	return Difference{h, runs.net(), h.after(runs[len(runs)-1].Ended)}
}

// UntilNow compares the paths of the last runs before them and now, whoever has changed them since.
func (h *History) UntilNow(runs Runs) Difference {
	d := Difference{history: h, net: runs.net()}
	t := &tree{roots: h.files.Write}
	defer t.close()
	for _, path := range sortedKeys(d.net) {
		if !isListed(path) || !h.files.CheckRead(path).Allowed {
			continue
		}
		after, present := &d.net[path].after, t.stat(path)
		if present.Type == unknown || after.state == movedWithFolder && present.Type != absent {
			continue
		}
		if t.digest(path, &present); !present.sameContents(after.state) {
			after.contents = newSide(path, present).contents
		}
		after.state = present
	}
	return d
}

// Changes yields what [Runs.Changes] would, in order of path.
func (d Difference) Changes() iter.Seq[Change] {
	return func(yield func(Change) bool) { d.net.changes(yield) }
}

// Write writes the changes as a unified diff that git apply takes. What cannot be shown gets one line. Each file's
// contents pass through shown.
func (d Difference) Write(w io.Writer, shown func(path string, data []byte) []byte) error {
	t := &tree{roots: d.history.files.Write}
	defer t.close()
	// The journal keeps only what a run replaced. What it wrote is still in place, or a later run has kept or moved it.
	followed := netChange{}
	for path, each := range d.net {
		followed[path] = &pair{after: each.after}
	}
	for _, run := range d.later {
		followed.add(run)
	}
	renamed := map[string]string{}
	for path, each := range d.net {
		if each.operation() == "create" && isListed(path) {
			if source := d.net[each.after.first]; source != nil && source.before.contents == each.after.contents &&
				source.operation() == "delete" && isListed(each.after.first) {
				renamed[path], renamed[each.after.first] = each.after.first, ""
			}
		}
	}
	j, files := d.history.journal, d.history.files
	read := func(path string, s side) ([]byte, error) {
		data, err := s.read(t, func(path string) bool { return files.CheckRead(path).Allowed })
		if err != nil || s.contents == nil {
			return data, err
		}
		return shown(s.first, shown(path, data)), nil
	}
	for change := range d.Changes() {
		path, text := change.Path, ""
		each := d.net[path]
		switch from, isRenamed := renamed[path]; {
		case isRenamed && from == "":
		case !files.CheckRead(path).Allowed || isRenamed && !files.CheckRead(from).Allowed:
			text = fmt.Sprintf("%s is not shown: it is hidden, or outside the workspace\n", j.label("", path))
		case isRenamed:
			text = j.header(from, path, d.net[from].before.state, each.after.state) +
				fmt.Sprintf("rename from %s\nrename to %s\n", j.label("", from), j.label("", path))
		default:
			text = j.header(path, path, each.before.state, each.after.state) + j.body(path, each, read)
		}
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
	}
	return nil
}

func (s side) readCopy() ([]byte, error) {
	if info, err := os.Stat(s.copy); err == nil && info.Size() > maxDigested {
		return nil, errTooLarge
	}
	return os.ReadFile(s.copy)
}

// read finds a side's contents, in a copy or on the disk.
func (s side) read(t *tree, readable func(path string) bool) ([]byte, error) {
	if s.Type != file {
		return []byte(s.Target), nil
	}
	fits := func(data []byte) bool {
		return s.state == movedWithFolder ||
			int64(len(data)) == s.Size && (s.SHA256 == "" || digestOf(data) == s.SHA256)
	}
	if !readable(s.first) {
		return nil, os.ErrPermission
	}
	if data, err := s.readCopy(); err == nil && fits(data) {
		return data, nil
	}
	for _, path := range []string{s.last, s.first} {
		present := t.stat(path)
		unreplaced := s.state == movedWithFolder && s.copy == "" && path == s.last
		known := s.SHA256 != "" || present.Modified == s.Modified || unreplaced
		if known && readable(path) && present.Size <= maxDigested {
			if data, err := t.read(path, present.Size); err == nil && fits(data) {
				return data, nil
			}
		}
	}
	return nil, os.ErrNotExist
}

func (j Journal) header(from, to string, before, after state) string {
	header := fmt.Sprintf("diff --git %s %s\n", j.label("a/", from), j.label("b/", to))
	switch before, after := before.gitMode(), after.gitMode(); {
	case before == 0 && after != 0:
		return header + fmt.Sprintf("new file mode %o\n", after)
	case after == 0 && before != 0:
		return header + fmt.Sprintf("deleted file mode %o\n", before)
	case before != after:
		return header + fmt.Sprintf("old mode %o\nnew mode %o\n", before, after)
	}
	return header
}

func (j Journal) body(path string, each *pair, read func(string, side) ([]byte, error)) string {
	from, to := j.label("a/", path), j.label("b/", path)
	switch {
	case each.after.Type == unknown:
		return "Not shown: it has changed since the run\n"
	case each.before.contents == nil:
		from = "/dev/null"
	case each.after.contents == nil:
		to = "/dev/null"
	case each.sameContents():
		return ""
	}
	if max(each.before.Size, each.after.Size) > maxDigested {
		return fmt.Sprintf("Large files %s and %s differ\n", from, to)
	}
	before, err := read(path, each.before)
	if err != nil {
		return "Not shown: the journal has no copy of it\n"
	}
	after, err := read(path, each.after)
	if err != nil {
		return "Not shown: it has changed since the run\n"
	}
	if !isText(before) || !isText(after) {
		return fmt.Sprintf("Binary files %s and %s differ\n", from, to)
	}
	return udiff.Unified(from, to, string(before), string(after))
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// gitMode returns 0 for what git does not track.
func (s state) gitMode() uint32 {
	switch {
	case s == movedWithFolder:
		return 0o100644
	case s.Type == file:
		return 0o100000 | s.Mode
	case s.Type == link:
		return 0o120000
	}
	return 0
}

// label names a path as git does: from the workspace, and in quotes if it has odd characters.
func (j Journal) label(prefix, label string) string {
	if relative, err := filepath.Rel(j.workspace, label); err == nil && hostpath.Within(j.workspace, label) {
		label = relative
	}
	label = prefix + strings.TrimPrefix(filepath.ToSlash(label), "/")
	if quoted := strconv.Quote(label); quoted != `"`+label+`"` {
		return quoted
	}
	return label
}
