package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	holdsSecret = "it holds a secret, and programs see only a stand-in for it"
	// These bound what is read for secrets before a call, other than the files that are known to have one.
	maxCandidates     = 512
	maxCandidateBytes = 1 << 20
	maxSecretFile     = 1 << 20
)

// A secret is a file that programs see a stand-in for.
type secret struct {
	// path is free of links, and format is the name to give policy.Mask.
	path, format string
	masked       string
	info         fs.FileInfo
}

// findSecrets works out which files get a stand-in. One that has had one keeps it for as long as it holds a secret,
// whatever runs have done to the folders around it or to git's index.
func (v *View) findSecrets(r record, found findings) {
	candidates := slices.Concat(v.git.Configs, found.candidates)
	candidates = slices.DeleteFunc(candidates, func(path string) bool { return slices.Contains(r.Secrets, path) })
	candidates, all := smallest(candidates)
	if found.incomplete || !all {
		v.Notes = append(v.Notes, "sandbox: the top folders of the workspace have too many entries to search them all "+
			"for files such as .env; name any that hold secrets with --hide")
	}
	var gone, added []string
	for _, path := range slices.Concat(r.Secrets, candidates) {
		known := slices.Contains(r.Secrets, path)
		s, text, err := v.readSecret(path)
		switch {
		case known && errors.Is(err, fs.ErrPermission):
			// It is hidden, or a folder on the way is locked, which a program could undo.
			if !errors.As(err, new(*policy.Denial)) {
				var locked hiding
				locked.hideLocked(v.Root, path)
				v.files.Hidden, v.Notes = append(v.files.Hidden, locked.hidden...), append(v.Notes, locked.notes...)
			}
			continue
		case err != nil || s.masked == text || v.isTracked(s.path, text, known, r):
			if known {
				gone = append(gone, path)
			}
			continue
		case known:
		case slices.Contains(r.Made, digest(text)) || time.Now().Before(r.Writing[path]):
			continue
		default:
			added = append(added, path)
		}
		named := slices.Contains(v.files.Read, s.path) || slices.Contains(v.files.Write, s.path)
		if _, listed := v.secretAt(s.path); !named && !listed {
			v.secrets = append(v.secrets, s)
		}
	}
	slices.SortFunc(v.secrets, func(a, b secret) int { return cmp.Compare(a.path, b.path) })
	if gone != nil || added != nil {
		v.updateRecord(func(r *record) {
			r.Secrets = slices.DeleteFunc(r.Secrets, func(path string) bool { return slices.Contains(gone, path) })
			r.Secrets = union(r.Secrets, added)
		})
	}
}

// smallest returns as many files as are to be read, and whether that is all of them.
func smallest(paths []string) (_ []string, all bool) {
	all, sizes := len(paths) <= maxCandidates, map[string]int64{}
	paths = paths[:min(len(paths), maxCandidates)]
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil {
			sizes[path] = info.Size()
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	total := int64(0)
	for i, path := range paths {
		if total += sizes[path]; total > maxCandidateBytes {
			return paths[:i], false
		}
	}
	return paths, all
}

// readSecret reads the file that path leads to, which may turn out to hold no secret.
func (v View) readSecret(path string) (s secret, text string, err error) {
	if s.path, err = hostfs.Resolve(v.files, path); err != nil {
		return s, "", err
	}
	if text, s.info, err = v.read(s.path, maxSecretFile); err != nil {
		return s, "", err
	}
	if s.format = filepath.Base(path); !policy.MayHoldSecrets(s.format) {
		s.format = policy.GitConfig
	}
	s.masked = policy.Mask(s.format, text)
	return s, text, nil
}

// read returns the start of a regular file whose path is free of links.
func (v View) read(path string, limit int64) (string, fs.FileInfo, error) {
	if verdict := v.files.CheckRead(path); !verdict.Allowed {
		return "", nil, &policy.Denial{Path: path, Reason: verdict.Reason}
	}
	return hostfs.Read(v.files, path, limit)
}

// isTracked reports whether the user's git tracks a file. No program can forge an entry that has the file's very
// content, but any other counts only if it was there before a run could have added it.
func (v View) isTracked(path, text string, known bool, r record) bool {
	for top := filepath.Dir(path); hostpath.Within(v.Root, top) && top != filepath.Dir(top); top = filepath.Dir(top) {
		if gitDir := v.git.WorkTrees[top]; gitDir != "" {
			name := filepath.ToSlash(path[len(top)+1:])
			entry, listed := v.workspace.indexes.candidates(v, filepath.Join(gitDir, "index"))[name]
			byRun := known || top != v.Root || slices.Contains(r.Staged, name) || len(r.Staged) >= maxRecorded
			return listed && (entry.Holds(text) || !byRun)
		}
	}
	return false
}

// recordWritten ends a run's writing of a file. If own is set, the content is no secret of the user's.
func (v View) recordWritten(path string, own bool) {
	s, text, err := v.readSecret(path)
	v.updateRecord(func(r *record) {
		known := slices.Contains(r.Secrets, s.path) || slices.Contains(r.Secrets, path)
		if own && err == nil && s.masked != text && !known && !slices.Contains(r.Made, digest(text)) {
			r.Made = append(r.Made, digest(text))
		}
		delete(r.Writing, path)
	})
}

func (v View) secretAt(path string) (secret, bool) {
	for _, s := range v.secrets {
		if s.path == path {
			return s, true
		}
	}
	return secret{}, false
}

func (v View) secretPaths() (paths []string) {
	for _, s := range v.secrets {
		paths = append(paths, s.path)
	}
	return paths
}

// HoldsSecret reports whether programs see a stand-in for a path that is free of links.
func (v View) HoldsSecret(path string) bool { return slices.Contains(v.secretPaths(), path) }

// HasSecrets reports whether programs are to see a stand-in for any file.
func (v View) HasSecrets() bool { return len(v.secrets) > 0 }

func (v View) standIn(s secret) string { return filepath.Join(v.recordDir(), digest(s.path)) }

// writeStandIn brings a stand-in up to date. It writes in place, since running sandboxes have the file mounted, and
// never reads it, which would look like a program's doing.
func (v View) writeStandIn(s secret) error {
	path := v.standIn(s)
	old, err := os.Lstat(path)
	if err == nil && old.ModTime().Equal(s.info.ModTime()) && old.Size() == int64(len(s.masked)) && isSettled(old) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(overwrite(file, s.masked), file.Chmod(s.info.Mode().Perm()|0o600),
		fileowner.For(s.path).Give(file), file.Close(), os.Chtimes(path, time.Time{}, s.info.ModTime()))
}

// overwrite never leaves the file empty, as truncating it first would.
func overwrite(file *os.File, text string) error {
	if _, err := file.WriteAt([]byte(text), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}

// Shown returns some version of a file as a model may see it: with no secret, if the file has a stand-in or could have
// had one then.
func (v View) Shown(path string, data []byte) []byte {
	format := filepath.Base(path)
	s, isSecret := v.secretAt(path)
	switch {
	case !v.Confined() || slices.Contains(v.files.Read, path) || slices.Contains(v.files.Write, path):
		return data
	case isSecret:
		format = s.format
	case slices.Contains(v.record().Made, digest(string(data))):
		return data
	case slices.Contains(git.Names(), format) || format == "config.lock":
		format = policy.GitConfig
	case !policy.MayHoldSecrets(format):
		return data
	}
	return []byte(policy.Mask(format, string(data)))
}

// protectionWarning says what it would mean to name a path that is free of links with --read or --write, if that
// is more than for any other path.
func (v View) protectionWarning(path string) string {
	if _, isSecret := v.secretAt(path); isSecret {
		return "it holds secrets, which the program will see"
	}
	g := v.Guard(policy.Network{})
	if _, err := g.check(git.Change{Path: path, Effect: policy.Edit}); err != nil && v.files.WritableRoot(path) != "" &&
		v.files.CheckRead(path).Allowed {
		return "an application on this machine obeys it, so what is written there can run outside the sandbox"
	}
	return ""
}
