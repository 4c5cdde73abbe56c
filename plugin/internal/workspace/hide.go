package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxMatches bounds what one pattern hides, since each match is a mount.
const maxMatches = 1000

// hiding is what the operator's --hide comes to on the disk as it is.
type hiding struct {
	hidden []string
	// readOnly are the folders that hold a link to something hidden. A program could otherwise remove the link, and
	// its target would show the next time.
	readOnly []string
	notes    []string
}

func checkPattern(pattern string) error {
	if strings.Contains(pattern, "**") {
		return errors.New("** is not supported; a * stands for part of one name, as in */.env")
	}
	// Taken as part of one name, a list would hide nothing, and nobody would be told.
	if strings.ContainsAny(pattern, "*?") && strings.Contains(pattern, ",") {
		return errors.New("lists such as a,b and {a,b} are not supported; give each pattern on its own, " +
			"and write ? for a comma in a name")
	}
	return nil
}

// hide finds what the patterns name. files says what programs could see if nothing were hidden.
func hide(files policy.Files, root string, patterns []string) (hiding, error) {
	var h hiding
	for _, pattern := range patterns {
		paths, err := expand(root, pattern)
		for i := 0; i < len(paths) && err == nil; i++ {
			err = h.add(files, root, paths[i])
		}
		if err != nil {
			return hiding{}, fmt.Errorf("--hide %q: %w", pattern, err)
		}
	}
	return h, nil
}

// expand returns the paths that a pattern matches now, and the pattern itself, which a file may be named.
func expand(root, pattern string) ([]string, error) {
	literal := absolute(root, pattern)
	if !strings.ContainsAny(pattern, "*?") {
		return []string{literal}, nil
	}
	// The search starts at the workspace or else at the last folder that is named outright, and cannot leave it.
	top := root
	if !hostpath.Within(root, literal) {
		for top = literal; strings.ContainsAny(top, "*?"); {
			top = filepath.Dir(top)
		}
	}
	dir, err := os.OpenRoot(top)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	relative, _ := filepath.Rel(top, literal)
	matches := match(dir, ".", strings.Split(relative, string(filepath.Separator)))
	if len(matches) > maxMatches {
		return nil, fmt.Errorf("it matches over %d paths, which is the limit; remove some, or hide the folder that "+
			"holds them", maxMatches)
	}
	paths := []string{literal}
	for _, name := range matches {
		paths = append(paths, filepath.Join(top, name))
	}
	return paths, nil
}

// match lists the paths below folder whose names fit parts.
func match(top *os.Root, folder string, parts []string) (found []string) {
	if len(parts) == 0 {
		if _, err := top.Lstat(folder); err != nil {
			return nil
		}
		return []string{folder}
	}
	if !strings.ContainsAny(parts[0], "*?") {
		return match(top, filepath.Join(folder, parts[0]), parts[1:])
	}
	// With the final dot, a FIFO in a folder's place fails and cannot block.
	dir, err := top.Open(folder + string(filepath.Separator) + ".")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	// Only * and ? are special: brackets are common in the names of web projects' folders.
	pattern := strings.NewReplacer("[", "[[]", `\`, `\\`).Replace(parts[0])
	for _, name := range names {
		if fits, _ := filepath.Match(pattern, name); fits {
			found = append(found, match(top, filepath.Join(folder, name), parts[1:])...)
		}
	}
	return found
}

func (h *hiding) add(files policy.Files, root, path string) error {
	if hostpath.Within(path, root) {
		return errors.New("that would hide the whole workspace")
	}
	real, err := hostfs.Resolve(files, path)
	switch {
	case err != nil:
		// It leads out of sight or nowhere, unless a folder on the way was locked, which a program could undo.
		if errors.Is(err, fs.ErrPermission) && !errors.As(err, new(*policy.Denial)) {
			h.hideLocked(root, path)
		}
		return nil
	case hostpath.Within(real, root) && !hostpath.Within(root, path):
		return errors.New("that would hide the whole workspace")
	case hostpath.Within(real, root):
		return nil // It is a link to the workspace itself, which is no secret.
	}
	h.hidden = append(h.hidden, real)
	if real == path || !hostpath.Exists(real) || files.Mode != policy.WorkspaceWrite {
		return nil
	}
	links, _, _ := hostpath.Trace(path)
	for _, link := range links {
		if folder := filepath.Dir(link.Path); files.CheckWrite(link.Path).Allowed {
			h.readOnly = append(h.readOnly, folder)
			h.notes = append(h.notes, inert.Line(fmt.Sprintf("sandbox: %s is read-only, because --hide goes through "+
				"the symbolic link %s; the operator can hide %s instead", folder, filepath.Base(link.Path), real)))
		}
	}
	return nil
}

// hideLocked hides the folder on the way to path that cannot be entered.
func (h *hiding) hideLocked(root, path string) {
	if path = existing(path); path != root && hostpath.Within(root, path) {
		h.hidden = append(h.hidden, path)
		h.notes = append(h.notes, inert.Line("sandbox: "+path+" is hidden, because it cannot be searched for --hide"))
	}
}

// Hidden says which of paths would be kept from a program that had been given the whole disk to read. root and shared
// are as in a [Site].
func (w *Workspace) Hidden(root string, shared, paths []string) ([]bool, error) {
	root, err := realFolder(cmp.Or(root, w.Root))
	if err != nil {
		return nil, fmt.Errorf("the workspace %w", err)
	}
	files := policy.Files{Mode: policy.ReadOnly, Read: slices.Concat([]string{root}, w.read, w.write, shared)}
	for _, path := range paths {
		if disk := filepath.VolumeName(path) + string(filepath.Separator); !slices.Contains(files.Read, disk) {
			files.Read = append(files.Read, disk)
		}
	}
	files.Private = w.privatePaths()
	hiding, err := hide(files, root, w.hide)
	if err != nil {
		return nil, err
	}
	files.Hidden = hiding.hidden

	hidden := make([]bool, len(paths))
	for i, path := range paths {
		resolved, err := hostfs.Resolve(files, path)
		if err != nil {
			resolved = path
		}
		hidden[i] = errors.As(err, new(*policy.Denial)) || !files.CheckRead(resolved).Allowed
	}
	return hidden, nil
}
