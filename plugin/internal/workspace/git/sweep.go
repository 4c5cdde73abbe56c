package git

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const asideSuffix = ".blocked-by-glovebox"

// An expectation is what must hold of a path after a run, where no mount can see to it.
type expectation struct {
	kind kind
	text string      // of a link or a file
	mode fs.FileMode // of a file
}

type kind int

const (
	absent           kind = iota + 1
	absentOrHarmless      // or a config file that can run nothing
	noGitHead             // no HEAD that would make a work tree pass for a git folder
	sameLink
	sameFile   // or nothing, so that a program can clean up
	searchable // a folder that is closed would hide what is in it from the next Inspect
)

// enforce makes the expectation hold of path, which lies in root, and returns what it had to change.
func (want expectation) enforce(root, path string) (changes []SetAside) {
	report := func(path, reason string) {
		if reason != "" {
			changes = append(changes, SetAside{path, reason})
		}
	}
	if path == root {
		if info, err := os.Lstat(root); err == nil && want.kind == searchable {
			report(root, reopen(os.Chmod, root, info))
		}
		return changes
	}
	mend := func(dir *os.Root, name string) { report(path, want.mend(dir, name)) }
	if want.kind == searchable {
		visit(root, path, mend, nil)
		return changes
	}
	// No folder on the way was a link before the run.
	visit(root, path, mend, func(dir *os.Root, link string) { report(link, setAside(dir, filepath.Base(link))) })
	return changes
}

// mend puts name right, and says what it did, if anything.
func (want expectation) mend(dir *os.Root, name string) string {
	info, err := dir.Lstat(name)
	if err != nil {
		if want.kind == sameLink && want.restore(dir, name) {
			return "git on the host follows this link, so it was put back; to remove it, do so on the host"
		}
		return ""
	}
	if want.kind == searchable {
		return reopen(dir.Chmod, name, info)
	}
	if want.allows(dir, name, info) {
		return ""
	}
	reason := setAside(dir, name)
	if want.restore(dir, name) {
		reason += ", over the original, which was put back"
	}
	return reason
}

// allows reports whether what is at name may stay.
func (want expectation) allows(dir *os.Root, name string, info fs.FileInfo) bool {
	switch want.kind {
	case absentOrHarmless:
		// Through a second name, a later run could change the file although it is read-only.
		text, ok := readFile(dir.OpenFile, name, info)
		return ok && !hardLinked(info) && harmless(text)
	case noGitHead:
		return !exists(dir, "commondir") && (!exists(dir, "objects") || !exists(dir, "refs"))
	case sameLink:
		text, err := dir.Readlink(name)
		return err == nil && text == want.text
	case sameFile:
		text, ok := readFile(dir.OpenFile, name, info)
		return info.Mode() == want.mode && (!want.mode.IsRegular() || ok && text == want.text)
	}
	return false
}

// restore puts back the link or the file that was expected, if any, and reports whether it did.
func (want expectation) restore(dir *os.Root, name string) bool {
	switch {
	case want.kind == sameLink:
		if dir.Symlink(want.text, name) != nil {
			return false
		}
	case want.kind == sameFile && want.mode.IsRegular():
		file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return false
		}
		defer file.Close()
		if _, err := file.WriteString(want.text); err != nil || file.Chmod(want.mode.Perm()) != nil {
			return false
		}
	default:
		return false
	}
	ownLikeParent(dir, name)
	return true
}

func reopen(chmod func(string, fs.FileMode) error, name string, info fs.FileInfo) string {
	if !info.IsDir() || !closed(info) || chmod(name, info.Mode()|0o500) != nil {
		return ""
	}
	return "its new mode would hide git's files from the next call, so its owner was let back in; " +
		"to close it, run chmod on the host"
}

// setAside renames name, and says so.
func setAside(dir *os.Root, name string) string {
	const why = "it appeared or changed during the run and git on the host would obey it, "
	aside := name + asideSuffix
	if exists(dir, aside) || dir.Rename(name, aside) != nil {
		// That name is taken, or too long.
		aside = fmt.Sprintf("%.40s.%.12s%s", name, rand.Text(), asideSuffix)
		if dir.Rename(name, aside) != nil {
			return why + "but it could not be renamed; check it before you run git"
		}
	}
	return why + "so it was renamed to " + shown(aside) + "; if it is yours, restore it by renaming it back on the host"
}

func exists(dir *os.Root, name string) bool {
	_, err := dir.Lstat(name)
	return err == nil
}

// visit calls found with the folder that holds path, which lies below root, and the last name. It follows no link: one
// on the way goes to link, if that is not nil, by its whole path. Folders that a program has locked are opened for as
// long as it takes.
func visit(root, path string, found, link func(dir *os.Root, name string)) {
	var dir *os.Root
	lstat, chmod, open := os.Lstat, os.Chmod, os.OpenRoot
	names := append([]string{root}, namesIn(path[len(root):])...)
	for i, name := range names[:len(names)-1] {
		info, err := lstat(name)
		if err == nil && info.Mode()&fs.ModeSymlink != 0 && dir != nil && link != nil {
			link(dir, filepath.Join(names[:i+1]...))
		}
		if err != nil || !info.IsDir() {
			return
		}
		if info.Mode()&0o700 != 0o700 && mine(info) && chmod(name, info.Mode()|0o700) == nil {
			defer chmod(name, info.Mode()) //nolint:errcheck // The folder would merely stay open.
		}
		if dir, err = openFolder(open, name, info); err != nil {
			return
		}
		defer dir.Close()
		lstat, chmod, open = dir.Lstat, dir.Chmod, dir.OpenRoot
	}
	found(dir, names[len(names)-1])
}
