package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Grant is a path that a person may add to one call, as --read or --write would for all.
type Grant struct {
	// Path is free of links. Named is how the caller spelled it.
	Path, Named string
	Write       bool
	// Warning says what is special about the path, if anything is.
	Warning string
}

// CheckGrant works out what a caller's path would add to the View. Its Path is empty if it would add nothing.
func (v View) CheckGrant(path string, write bool) (Grant, error) {
	if err := CheckSize("the path", path); err != nil {
		return Grant{}, err
	}
	named := absolute(v.folder, path)
	if err := checkLinks(linksOnTheWay([]string{named}), v.files.Write); err != nil {
		return Grant{}, err
	}
	_, real, info := hostpath.Trace(named)
	hidden, err := v.workspace.Hidden(v.Root, nil, []string{real})
	switch {
	case err != nil:
		return Grant{}, err
	case hidden[0]:
		return Grant{}, refusal.Denied.Errorf("%.300q is hidden by --hide or is glovebox's own, and stays so", named)
	case real == filepath.Dir(real) || hostpath.Within("/proc", real) || hostpath.Within("/sys", real):
		return Grant{}, refusal.Denied.Errorf("%.300q would undo the sandbox; name the files that are needed", named)
	case info == nil && (!write || !v.CheckWrite(existing(real)).Allowed): // Only what exists can be mounted.
		return Grant{}, refusal.Invalid.Errorf("%.300q does not exist; name the folder that is to hold it", named)
	}
	g := Grant{Path: real, Named: named, Write: write, Warning: v.warning(real, write)}
	if g.Warning == "" && (v.CheckWrite(real).Allowed || !write && v.CheckRead(real).Allowed) {
		return Grant{}, nil
	}
	return g, nil
}

// existing returns path, or else the nearest folder above it that exists.
func existing(path string) string {
	for !hostpath.Exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

func (v View) warning(path string, write bool) string {
	_, isSecret := v.secretAt(path)
	_, isObeyed := policy.ObeyedAtTop(filepath.Base(path))
	home, _ := os.UserHomeDir()
	_, home, _ = hostpath.Trace(home)
	switch {
	case isSecret:
		return v.protectionWarning(path)
	case v.files.WritableRoot(path) != "":
		// What is protected is the same in any mode, but only a Guard that may write tells.
		v.files.Mode, v.files.Read = policy.WorkspaceWrite, nil
		if write {
			return v.protectionWarning(path)
		}
	case write && isObeyed:
		return "an application on this machine may obey it, and run what is written there"
	case !write && v.Granted(path):
	case hostpath.Within(path, home) || strings.HasPrefix(path, home+string(filepath.Separator)+"."):
		return "your own settings are there, which may hold credentials and can run commands"
	case policy.MayHoldSecrets(filepath.Base(path)):
		return "it may hold secrets, which the program will see"
	}
	return ""
}

// GrantFor returns the narrowest Grant that would get past a denial at path, if there is one.
func (v View) GrantFor(path string, write bool) (Grant, bool) {
	// To make a file takes its folder. So does to remove or replace one, as is plain if it was granted by itself.
	if write && !v.CheckWrite(filepath.Dir(path)).Allowed {
		path = existing(path)
		if slices.ContainsFunc(v.site.grants, func(g Grant) bool { return g.Write && g.Named == path }) {
			path = filepath.Dir(path)
		}
	}
	g, err := v.CheckGrant(path, write)
	if _, real, _ := hostpath.Trace(path); err != nil && real != path {
		g, err = v.CheckGrant(real, write)
	}
	return g, err == nil && g.Path != ""
}

// Granting returns the View with one more Grant.
func (v View) Granting(g Grant) (View, error) {
	site := v.site
	site.Root, site.Folder, site.grants = v.Root, v.folder, append(slices.Clip(site.grants), g)
	return v.workspace.View(site)
}

// Grants returns those that the View has.
func (v View) Grants() []Grant { return v.site.grants }

// applyGrants adds the site's grants to the rules. Under read-only, what they open for writing is all that is.
func (v *View) applyGrants() {
	var opened []string
	for _, g := range v.site.grants {
		if g.Write {
			opened = append(opened, g.Path)
		} else {
			v.files.Read = append(v.files.Read, g.Path)
		}
		if g.Named != g.Path {
			v.aliases = append(v.aliases, backend.Link{Path: g.Named, Target: g.Path})
		}
	}
	if opened == nil {
		return
	}
	v.files.Read = slices.DeleteFunc(v.files.Read, func(path string) bool { return slices.Contains(opened, path) })
	v.files.Write, v.files.Mode = append(v.files.Write, opened...), policy.WorkspaceWrite
}

// closeUngranted makes the paths that read-only would have kept read-only stay so, once a Grant has let writes in.
func (v *View) closeUngranted() {
	for _, path := range v.files.Write {
		holds := func(g Grant) bool { return g.Write && hostpath.Within(g.Path, path) }
		if v.Mode != v.files.Mode && !slices.ContainsFunc(v.site.grants, holds) {
			v.files.Read = append(v.files.Read, path)
		}
	}
}
