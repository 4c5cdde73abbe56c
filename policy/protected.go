package policy

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// An Obeyed is a file or folder from which an application on the host takes commands, without being asked to.
type Obeyed struct {
	// Name is a pattern, as for path.Match, in lower case.
	Name string
	By   string
	// Inert lists the entries of the folder that can run nothing, and so stay writable.
	Inert []string
}

// obeyed is what is protected at the top of the workspace and of each writable path.
var obeyed = []Obeyed{
	{Name: ".mcp.json", By: "Claude Code"},
	{Name: ".claude", By: "Claude Code"},
	{Name: ".codex", By: "Codex"},
	{Name: ".cursor", By: "Cursor", Inert: []string{"rules"}},
	{Name: ".gemini", By: "Gemini CLI"},
	{Name: ".agents", By: "an agent application"},
	{Name: ".dsh", By: "DeepSeek Harness"},
	{Name: ".opencode", By: "opencode"},
	{Name: "opencode.json", By: "opencode"},
	{Name: "opencode.jsonc", By: "opencode"},
	{Name: ".vscode", By: "VS Code", Inert: []string{"extensions.json"}},
	{Name: "*.code-workspace", By: "VS Code"},
	{Name: ".devcontainer", By: "a dev container's launcher"},
	{Name: ".idea", By: "a JetBrains IDE"},
	{Name: ".envrc", By: "direnv"},
}

// ObeyedAtTop says who obeys what has this name at the top of a writable path, if anyone does.
func ObeyedAtTop(name string) (Obeyed, bool) {
	name = Fold(name)
	for _, entry := range obeyed {
		if fits, _ := path.Match(entry.Name, name); fits {
			return entry, true
		}
	}
	return Obeyed{}, false
}

// ObeyedNames returns the names that ObeyedAtTop knows, other than by a pattern.
func ObeyedNames() (names []string) {
	for _, entry := range obeyed {
		if !strings.Contains(entry.Name, "*") {
			names = append(names, entry.Name)
		}
	}
	return names
}

// ObeyedInHome lists what shells and other programs obey in the user's home folder, in case that is writable.
func ObeyedInHome() []string {
	return strings.Fields(`.bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv
		.zprofile .zlogin .xprofile .vimrc .tmux.conf .claude.json .ssh .config .local/bin bin Library/LaunchAgents`)
}

// Fold returns one spelling for all the names, or paths, that some file system takes for the same.
func Fold(name string) string {
	if utf8.RuneCountInString(name) == len(name) && utf8.ValidString(name) {
		return strings.ToLower(name)
	}
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) { // HFS+ and ext4 ignore these.
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, ligatures.Replace(name))
}

var ligatures = strings.NewReplacer("ß", "ss", "ẞ", "ss", "ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬅ", "st", "ﬆ", "st")

// An Effect is what a change does to one path.
type Effect int

// The kinds of Effect.
const (
	// Edit changes a file or its attributes, or gives it a second name.
	Edit Effect = iota
	// MakeFile and MakeFolder make something empty.
	MakeFile
	MakeFolder
	// Bring puts there a link, or something that was prepared under another name.
	Bring
	// Delete removes a file, a link or an empty folder.
	Delete
	// MoveAway renames what is there, with all that it holds.
	MoveAway
)

// Making returns the Effect of making a file of this type.
func Making(mode fs.FileMode) Effect {
	switch {
	case mode&fs.ModeSymlink != 0:
		return Bring
	case mode.IsDir():
		return MakeFolder
	}
	return MakeFile
}

// A Protection is why one path, and all below it, must not change.
type Protection struct {
	// Why completes the sentence "it is protected, because".
	Why string
	// Removable says that it may be deleted or moved away, though nothing may take its place.
	Removable bool
	// Inert lists the entries of the folder that stay writable.
	Inert []string
}

// Protected is a set of protected paths, which need not exist. It also guards the folders on the way to each, since
// whoever can replace such a folder can replace the path. The zero value is empty.
type Protected struct{ held, ways map[string]protectedPath }

type protectedPath struct {
	path string
	Protection
}

// Hold protects a path that is absolute, and has no link before its last name.
func (p *Protected) Hold(path string, protection Protection) {
	p.Pin(filepath.Dir(path), protection)
	if old, known := p.held[Fold(path)]; !known || old.Removable {
		p.held[Fold(path)] = protectedPath{path, protection}
	}
}

// Pin keeps a folder in its place, and leaves what is in it writable.
func (p *Protected) Pin(dir string, protection Protection) {
	if p.held == nil {
		p.held, p.ways = map[string]protectedPath{}, map[string]protectedPath{}
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if old, known := p.ways[Fold(dir)]; known && (protection.Removable || !old.Removable) {
			return
		}
		p.ways[Fold(dir)] = protectedPath{dir, protection}
	}
}

// Paths returns the paths that are held, in order.
func (p *Protected) Paths() (paths []string) {
	for _, held := range p.held {
		paths = append(paths, held.path)
	}
	slices.Sort(paths)
	return paths
}

// Concerns reports whether anything is protected at or below path.
func (p *Protected) Concerns(path string) bool {
	_, isWay := p.ways[Fold(path)]
	return isWay || !p.Check(Files{}, path, Edit).Allowed
}

// Check decides on one Effect. A protection stops short of a path that files opens for writing by its own name.
func (p *Protected) Check(files Files, path string, effect Effect) Verdict {
	folded, opened := Fold(path), Fold(files.WritableRoot(path))
	entry := ""
	for at := folded; len(at) > len(opened); {
		held, found := p.held[at]
		switch {
		case !found, held.Removable && (effect == Delete || effect == MoveAway), slices.Contains(held.Inert, entry):
		case entry == "" && held.Inert != nil && (effect == MakeFolder || effect == Delete): // It is empty.
		default:
			return Refuse(held.Why, held.path)
		}
		last := max(strings.LastIndexByte(at, filepath.Separator), 0)
		at, entry = at[:last], at[last+1:]
	}
	if way, found := p.ways[folded]; found && (effect == Bring || effect == MoveAway && !way.Removable) {
		return Verdict{Reason: "it cannot be moved or replaced, because it leads to a protected path (" + way.Why +
			"); change the files in it one by one, or move it on the host"}
	}
	return Verdict{Allowed: true}
}

// Refuse returns the Verdict on a change to a protected path, with the way through.
func Refuse(why, path string) Verdict {
	return Verdict{Reason: "it is protected, because " + why + "; change it on the host, or if it exists open it " +
		"with --write " + inert.Word(path)}
}

// WritableRoot returns the deepest of the Write paths that holds path, or "".
func (f Files) WritableRoot(path string) string { return path[:deepest(f.Write, path)] }
