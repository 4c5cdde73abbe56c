package journal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/glovebox-sh/glovebox/policy"
)

// Diff writes a run's listed changes as a unified diff that git apply takes. What cannot be shown gets one line.
func (j Journal) Diff(w io.Writer, run Run, files policy.Files) error {
	t := &tree{roots: files.Write, need: toRead}
	defer t.close()
	var copies map[string]string
	// The journal keeps only what a run replaced. What the run wrote is still in place, or a later run has replaced it.
	written := func(e entry) ([]byte, error) {
		if path := string(e.Path); t.examine(path).SHA256 == e.After.SHA256 {
			return t.read(path, e.After.Size)
		}
		if copies == nil {
			copies = j.copiesSince(run, files)
		}
		return os.ReadFile(copies[e.After.SHA256])
	}
	for _, e := range run.Entries {
		if e.operation() == "" {
			continue
		}
		text := fmt.Sprintf("%s is not shown: it is hidden, or outside the workspace\n", j.label("", e.Path))
		if files.CheckRead(string(e.Path)).Allowed {
			text = j.diffOf(run, e, written)
		}
		if _, err := io.WriteString(w, text); err != nil {
			return err
		}
	}
	return nil
}

// copiesSince finds the copies of later runs, by their digests.
func (j Journal) copiesSince(run Run, files policy.Files) map[string]string {
	copies := map[string]string{}
	for later, err := range j.Runs(files) {
		if err == nil && later.ID == run.ID {
			break
		}
		for _, e := range later.Entries {
			if e.Copy != 0 && e.Before.SHA256 != "" {
				copies[e.Before.SHA256] = copyPath(later.dir, e.Copy)
			}
		}
	}
	return copies
}

func (j Journal) diffOf(run Run, e entry, written func(entry) ([]byte, error)) string {
	from, to := j.label("a/", e.Path), j.label("b/", e.Path)
	header := fmt.Sprintf("diff --git %s %s\n", from, to)
	switch before, after := e.Before.gitMode(), e.After.gitMode(); {
	case e.After.Type == unknown:
		return header + "Not shown: it has changed since the run\n"
	case before == 0:
		header, from = header+fmt.Sprintf("new file mode %o\n", after), "/dev/null"
	case after == 0:
		header, to = header+fmt.Sprintf("deleted file mode %o\n", before), "/dev/null"
	case before != after:
		header += fmt.Sprintf("old mode %o\nnew mode %o\n", before, after)
	}
	if e.Intact {
		return header
	}
	if max(e.Before.Size, e.After.Size) > maxDigested {
		return header + fmt.Sprintf("Large files %s and %s differ\n", from, to)
	}
	before, after := []byte(e.Before.Target), []byte(e.After.Target)
	var err error
	if e.Before.Type == file {
		if before, err = os.ReadFile(copyPath(run.dir, e.Copy)); err != nil {
			return header + "Not shown: the journal has no copy of it\n"
		}
	}
	if e.After.Type == file {
		if after, err = written(e); err != nil {
			return header + "Not shown: it has changed since the run\n"
		}
	}
	if !isText(before) || !isText(after) {
		return header + fmt.Sprintf("Binary files %s and %s differ\n", from, to)
	}
	return header + udiff.Unified(from, to, string(before), string(after))
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// gitMode returns 0 for what git does not track.
func (s state) gitMode() uint32 {
	switch s.Type {
	case file:
		return 0o100000 | s.Mode
	case link:
		return 0o120000
	}
	return 0
}

// label names a path as git does: from the workspace, and in quotes if it has odd characters.
func (j Journal) label(prefix string, path name) string {
	label := string(path)
	if relative, err := filepath.Rel(j.workspace, label); err == nil && holds(j.workspace, label) {
		label = relative
	}
	label = prefix + strings.TrimPrefix(filepath.ToSlash(label), "/")
	if quoted := strconv.Quote(label); quoted != `"`+label+`"` {
		return quoted
	}
	return label
}
