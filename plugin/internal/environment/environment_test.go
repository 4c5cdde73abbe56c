package environment

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// viewOf makes a workspace that holds these files, and looks at it from one of its folders.
func viewOf(t *testing.T, mode policy.Mode, folder string, files map[string]string) workspace.View {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
	w, err := workspace.New(workspace.Config{
		Policy: policy.Policy{Workspace: root, Hide: []string{"hidden"}}, StateDir: t.TempDir(),
	})
	if err != nil {
		t.Fatal(err)
	}
	view, err := w.View(workspace.Site{Mode: mode})
	if err == nil {
		view, err = view.In(folder)
	}
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func TestNeeds(t *testing.T) {
	files := map[string]string{
		"r.txt": "listed\n", "other.txt": "-i https://me:hunter2@a.test/simple\nlisted\n", "hidden/r.txt": "hunter2\n",
		"pyproject.toml": "project = {name = 'app', dependencies = ['base']}\n" +
			"dependency-groups = {dev = ['tester'], docs = ['writer']}",
	}
	const source = "# /// script\n# dependencies = ['inline']\n# ///\n"
	for _, c := range []struct {
		settings Settings
		mode     policy.Mode
		want     string
	}{
		{want: "[asked inline]."},
		{settings: Settings{Requirements: "r.txt"}, want: "[asked inline listed]."},
		{settings: Settings{Project: true}, want: "[asked inline] [base tester]."},
		{settings: Settings{Groups: []string{"Docs"}}, want: "[asked inline] [base writer]."},
		{settings: Settings{Groups: []string{""}}, want: "[asked inline] [base]."},
		{settings: Settings{Project: true}, mode: policy.DangerFullAccess, want: "[asked inline]."},
		{settings: Settings{Requirements: "other.txt", Index: "https://a.test/simple/"}, want: "inline listed]."},
		{settings: Settings{Requirements: "other.txt"}, want: "other.txt: it names an index"},
		{settings: Settings{Requirements: "hidden/r.txt"}, want: "the operator hid it"},
		{settings: Settings{Requirements: "gone.txt"}, want: "correct --requirements"},
		{settings: Settings{Groups: []string{"test"}}, want: "among [dev, docs]; correct --project-group"},
		{settings: Settings{Allow: []string{"Asked"}}, want: "--allow-package inline"},
		{settings: Settings{Off: true, Project: true}, want: "asked, base, inline, tester cannot be installed"},
	} {
		p, err := New(c.settings, t.TempDir(), policy.Network{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		needs, err := p.Needs(viewOf(t, cmp.Or(c.mode, policy.ReadOnly), "", files), []byte(source), []string{"asked"})
		got := fmt.Sprint(packages.Texts(needs.Requirements))
		if err != nil {
			got = err.Error()
		} else if needs.project != nil {
			got += fmt.Sprint(" ", packages.Texts(needs.project.Requirements))
		}
		if !strings.Contains(got+".", c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: want %s, got %s", c.settings, c.want, got)
		}
	}
}

func TestTheNearestVenvIsFound(t *testing.T) {
	files := map[string]string{
		"venv/pyvenv.cfg": "\ufeffHome = /usr/bin/\r\nversion = 3.12.4\r\n", "app/venv/__init__.py": "",
		"api/.venv/pyvenv.cfg": "version_info = 3.13\nversion = ../../x\n", "api/tests/a.py": "",
	}
	for folder, want := range map[string]string{"app": "venv /usr/bin 3.12.4", "api/tests": "api/.venv  3.13"} {
		view := viewOf(t, policy.ReadOnly, folder, files)
		v := findVenv(view)
		path, _ := filepath.Rel(view.Root, v.path)
		if got := filepath.ToSlash(path + " " + v.home + " " + v.version); got != want {
			t.Errorf("from %s: got %s", folder, got)
		}
	}
}

func TestAnInventoryTellsTheProjectFromItsLibraries(t *testing.T) {
	view := viewOf(t, policy.ReadOnly, "", map[string]string{
		"lib.py": "", "Old_App.egg-link": "", "app-1.dist-info/direct_url.json": `{"dir_info": {}}`,
		"lib-2.dist-info/METADATA": "Name: lib\nVersion: 2\nRequires-Dist: there\nRequires-Dist: a; extra == 'x'\n" +
			"Requires-Dist: b @ https://a.test ; extra == 'x'\n\nName: in the description\n",
	})
	present, own := takeInventory(files{view}, view.Root).read(files{view})
	const want = "[{lib-2.dist-info Name: lib\nVersion: 2\nRequires-Dist: a; extra == 'x'\n}] [old-app app]"
	if got := fmt.Sprint(present, own); got != want {
		t.Errorf("got %s", got)
	}
}
