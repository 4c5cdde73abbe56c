package workspace

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Site is where, and in which mode, a call wants to work.
type Site struct {
	Mode policy.Mode
	// Root replaces the operator's workspace, if it is set.
	Root string
	// Folder is where relative paths start. The default is the workspace.
	Folder string
	// Write lists more writable folders.
	Write []string
	// Shared lists folders of glovebox's own that programs may read.
	Shared []string

	grants []Grant
}

// A View is what one call may see and change. It is a value: nothing changes it once it is made.
type View struct {
	Mode policy.Mode
	// Root is the workspace, free of links.
	Root string
	// Owner is the user as whom programs run.
	Owner  fileowner.Owner
	Tenant bool
	// Notes say where the View is narrower than was asked for, and why.
	Notes []string

	workspace *Workspace
	site      Site
	folder    string
	files     policy.Files
	// git is what gitOptions found at the time made.
	git        git.Layout
	gitOptions git.Options
	made       time.Time
	secrets    []secret
	// gitFiles is the folder with the user's settings for git, once the View has been prepared.
	gitFiles string
	// readOnly has the protected paths that mounts must keep, in a sandbox whose guest cannot.
	readOnly hostpath.Set
	// aliases are the names of the grants that lie behind links.
	aliases []backend.Link
}

// View applies the operator's choices to the disk as it is now. It changes nothing.
func (w *Workspace) View(site Site) (View, error) {
	root, err := realFolder(cmp.Or(site.Root, w.Root))
	if err != nil {
		return View{}, refusal.Invalid.Errorf("the workspace %w", err)
	}
	writable := slices.Clone(w.write)
	for _, path := range site.Write {
		if real, err := realPath(path); err == nil {
			writable = append(writable, real)
		}
	}
	v := View{
		Mode: site.Mode, Root: root, Owner: fileowner.For(root), Tenant: w.tenant,
		workspace: w, site: site, folder: cmp.Or(site.Folder, root),
		files: policy.Files{Mode: site.Mode, Write: append(writable, root), Read: slices.Concat(w.read, site.Shared)},
	}
	if !v.Confined() {
		v.Owner = fileowner.Owner{UID: os.Getuid(), GID: os.Getgid()}
		return v, nil
	}

	v.applyGrants()
	if err := checkLinks(w.followed, v.files.Write); err != nil {
		return View{}, err
	}
	v.files.Private = w.privatePaths()
	hiding, err := hide(v.files, root, w.hide)
	if err != nil {
		return View{}, refusal.Invalid.Wrap(err)
	}
	v.files.Hidden = hiding.hidden
	v.files.Read = append(v.files.Read, hiding.readOnly...)
	v.Notes, v.made = hiding.notes, time.Now()

	found, r := w.scanner.scan(v), v.record()
	v.gitOptions = w.gitOptions(v, writable, v.repositories(r, found.repositories))
	v.git = git.Inspect(v.gitOptions)
	// Other tenants' worktrees may share a repository that lies outside.
	if v.git.Outside != "" && !w.tenant {
		v.files.Write = append(v.files.Write, v.git.Outside)
	}
	v.closeUngranted()
	v.findSecrets(r, found)
	return v, nil
}

// Empty returns a View that has no Root, and shows nothing of the host but these folders of glovebox's own.
func (w *Workspace) Empty(shared ...string) View {
	return View{
		Mode: policy.ReadOnly, Owner: fileowner.For(w.Root), Tenant: w.tenant,
		workspace: w, files: policy.Files{Mode: policy.ReadOnly, Read: shared},
	}
}

func (w *Workspace) privatePaths() []string {
	paths := []string{w.StateDir}
	for _, path := range w.private {
		if real, err := hostpath.Resolve(path); err == nil {
			paths = append(paths, real)
		}
	}
	return paths
}

func (w *Workspace) gitOptions(v View, writable, nested []string) git.Options {
	options := git.Options{
		Workspace: v.Root, Writable: writable, Nested: nested,
		Unseen: slices.Concat(v.files.Hidden, v.files.Private), Readable: v.files.Read,
	}
	if !w.tenant {
		options.Home, _ = os.UserHomeDir()
	}
	return options
}

// Distrusted returns the folder that earlier programs may have written to, even if this View does not show it.
func (v View) Distrusted() string { return cmp.Or(v.Root, v.workspace.Root) }

// Confined reports whether programs run in a sandbox, and not on the host.
func (v View) Confined() bool { return v.Mode != policy.DangerFullAccess }

// Writable reports whether programs in a sandbox may change any of the host's files.
func (v View) Writable() bool { return v.files.Mode == policy.WorkspaceWrite }

// CheckRead decides whether a path that is free of links may be read.
func (v View) CheckRead(path string) policy.Verdict { return v.files.CheckRead(path) }

// CheckWrite decides whether the sandbox's mounts let a path that is free of links be changed. What may be changed in
// a writable mount is for a Guard to say.
func (v View) CheckWrite(path string) policy.Verdict {
	verdict := v.files.CheckWrite(path)
	if !verdict.Allowed {
		return verdict
	}
	if _, isSecret := v.secretAt(path); isSecret {
		return policy.Refuse(holdsSecret, path)
	}
	if held := v.readOnly.Holders(path); len(held) > 0 && len(held[0]) > len(v.files.WritableRoot(path)) {
		return policy.Refuse("git or another application on the host obeys it", held[0])
	}
	return verdict
}

// Granted reports whether path lies in the workspace or another folder that programs are given, even if it is hidden.
func (v View) Granted(path string) bool {
	return policy.Files{Read: v.files.Read, Write: v.files.Write}.CheckRead(path).Allowed
}

// IsOwn reports whether path lies in glovebox's state folder.
func (v View) IsOwn(path string) bool { return hostpath.Within(v.workspace.StateDir, path) }

// GitEnv returns the variables that git needs inside the sandbox.
func (v View) GitEnv() []string {
	if v.gitFiles == "" {
		return nil
	}
	return v.git.User.Env(hostpath.InGuest(v.gitFiles))
}

// UnseenRepository returns a note if the workspace lies in a repository that git cannot see from inside.
func (v View) UnseenRepository() string { return v.git.Enclosing }

// Files returns the View's rules for paths, chiefly for the journal, which reaches paths by a way of its own.
func (v View) Files() policy.Files { return v.files }
