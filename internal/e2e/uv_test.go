package e2e

import (
	"crypto/sha512"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const groupsProject = `[project]
name = "app"
version = "1"
requires-python = ">=3.9"
dependencies = ["a", "b; sys_platform == 'darwin' and platform_release >= '20'"]
optional-dependencies = {windows = ["c"], posix = ["d; extra == 'posix'"]}
[dependency-groups]
dev = ["e"]
Type_Check = ["app[windows]; os_name == 'nt'", "app[posix]; os_name == 'posix'", {include-group = "lint"}]
lint = ["f"]
empty = []
[tool.uv]
default-groups = ["type-check", "empty"]
constraint-dependencies = ["shared<2"]
`

const conflictsProject = `[project]
name = "app"
version = "1"
requires-python = ">=3.9"
dependencies = ["a"]
optional-dependencies = {old = ["b<2"], new = ["b>=2"]}
[dependency-groups]
dev = ["shared>=2"]
old-dev = ["shared<2"]
[tool.uv]
conflicts = [[{group = "dev"}, {group = "old-dev"}], [{extra = "old"}, {extra = "new"}]]
`

func member(name, dependencies, dev string) string {
	return fmt.Sprintf("[project]\nname = %q\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = [%s]\n"+
		"[dependency-groups]\ndev = [%s]\n", name, dependencies, dev)
}

// Each case is installed by uv and by glovebox, which must end with the same versions of the same packages.
func TestProjectGetsWhatUVInstalls(t *testing.T) {
	const members = "[tool.uv.workspace]\nmembers = ['one', 'two', 'three']\n"
	workspace := func(root string) files {
		return files{"pyproject.toml": root + members,
			"one/pyproject.toml": member("one", "'a'", "'c'"), "two/pyproject.toml": member("two", "'b'", "'d'"),
			"three/pyproject.toml": "project = {name = 'three', version = '1', dependencies = ['b']}"}
	}
	virtual := workspace("[dependency-groups]\ndev = ['e']\nlint = ['f']\n")
	rooted := workspace(member("top", "'f'", "'e'"))
	groups, conflicts := files{"pyproject.toml": groupsProject}, files{"pyproject.toml": conflictsProject}
	all := files{"pyproject.toml": strings.Replace(groupsProject, `["type-check", "empty"]`, `"all"`, 1)}
	for name, c := range map[string]struct {
		files         files
		locked        bool
		folder, group string
	}{
		"default groups":         {files: groups},
		"default groups, locked": {files: groups, locked: true},
		"conflicts":              {files: conflicts, locked: true},
		"a chosen group":         {files: conflicts, locked: true, group: "old-dev"},
		"a chosen group, loose":  {files: groups, group: "dev"},
		"all groups":             {files: all},
		"all groups, locked":     {files: all, locked: true},
		"a bare root":            {files: virtual, locked: true},
		"its member":             {files: virtual, locked: true, folder: "one"},
		"its member, with lint":  {files: virtual, locked: true, folder: "one", group: "lint"},
		"one with no groups":     {files: virtual, locked: true, folder: "three"},
		"and with a project":     {files: rooted, locked: true, folder: "three"},
		"the root's group":       {files: rooted, locked: true, folder: "three", group: "dev"},
		"a project as the root":  {files: rooted, locked: true},
		"that one's member":      {files: rooted, locked: true, folder: "one"},
	} {
		t.Run(name, func(t *testing.T) {
			u, x := userOfUV(t)
			for path, text := range c.files {
				u.write(path, text)
			}
			sync := []string{"sync", "--no-install-workspace", "--directory", u.path(c.folder)}
			flags := []string{"--project"}
			if c.group != "" {
				sync = append(sync, "--no-default-groups", "--group", c.group)
				flags = []string{"--project-group", c.group}
			}
			u.host("uv", append(sync, "--python", systemPython, "--default-index", x.URL+x.prefix+"/simple")...)
			u.host("mv", ".venv", filepath.Join(u.home, "theirs"))
			if c.locked {
				x.wheel("a", "3.0")
			} else {
				u.host("rm", "uv.lock")
			}
			u.compareWithUV(c.folder, flags...)
		})
	}
}

func TestPylockGetsWhatUVInstalls(t *testing.T) {
	u, x := userOfUV(t)
	lock := "lock-version = '1.0'\ncreated-by = 'test'\nextras = ['x']\n" +
		"dependency-groups = ['dev', 'x']\ndefault-groups = ['x']\n"
	markers := map[string]string{
		"a": "sys_platform == 'darwin' and platform_release >= '20'", "b": "platform_release >= '0'",
		"c": "'dev' in dependency_groups", "d": "'X' in dependency_groups", "e": "'x' in extras",
		"f": "'x' not in extras and 'no such' not in platform_version",
	}
	for _, name := range slices.Sorted(maps.Keys(markers)) {
		file := name + "-1.0-py3-none-any.whl"
		lock += fmt.Sprintf("[[packages]]\nname = %q\nversion = '1.0'\nmarker = %q\n"+
			"wheels = [{url = '%s/%s', hashes = {sha512 = '%x'}}]\n",
			name, markers[name], x.URL, file, sha512.Sum512(x.files[file]))
	}
	u.write("pylock.toml", lock)
	theirs := filepath.Join(u.home, "theirs")
	u.host("uv", "venv", "--python", systemPython, theirs)
	u.host("uv", "pip", "sync", "--python", theirs, "pylock.toml")
	u.compareWithUV("", "--project")
}

// userOfUV has an index with two versions of each of a few packages.
func userOfUV(t *testing.T) (*user, *index) {
	u := newUser(t, "native")
	u.needs("pip")
	x := u.newIndex()
	for _, version := range []string{"1.0", "2.0"} {
		x.wheel("a", version, "shared", "absent; os_name == 'nt' and os_name == 'posix'")
		for _, name := range []string{"b", "c", "d", "e", "f", "shared"} {
			x.wheel(name, version)
		}
	}
	return u, x
}

func (u *user) compareWithUV(folder string, flags ...string) {
	const list = `import importlib.util as i
print("got", [(n, __import__(n).version) for n in [*"abcdef", "shared"] if i.find_spec(n)])`
	want := u.host(filepath.Join(u.home, "theirs/bin/python"), "-c", list)
	if want == "got []\n" {
		u.Fatal("uv installed nothing")
	}
	u.serve(flags...).call("python", args{"code": list, "workdir": folder}).is(want)
}
