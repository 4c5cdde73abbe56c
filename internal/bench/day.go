//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/toolchain"
)

// builds are small projects, each with the command that tests it.
var builds = []struct {
	argv  []string
	files map[string]string
}{
	{[]string{"go", "test", "."}, map[string]string{
		"go.mod":    "module a\ngo 1.22\n",
		"a_test.go": "package a\nimport (\"encoding/json\"; \"testing\")\nfunc Test(*testing.T) { json.Marshal(42) }\n",
	}},
	{[]string{"cargo", "test", "-q"}, map[string]string{
		"Cargo.toml": "[package]\nname = 'a'\nedition = '2021'\n[lib]\npath = 'a.rs'\n",
		"a.rs":       "#[test] fn it() { assert_eq!(6 * 7, 42) }\n",
	}},
}

// day times an unchanged project's tests outside and on native, and what the user's toolchains add to a start.
func (b *bench) day() {
	in := func(dir string, argv ...string) func() error {
		return func() error {
			cmd := b.command(argv...)
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %.300s", err, out)
			}
			return nil
		}
	}
	inside := b.glovebox("native", "exec", "--keep-home", "--")
	start := func(name string, env ...string) *way {
		return &way{name: name, run: in(b.workspace, slices.Concat([]string{"env"}, env, inside, []string{"true"})...),
			rest: briefRest}
	}
	for _, build := range builds {
		if _, err := exec.LookPath(build.argv[0]); !works(build.argv[0], func() error { return err }) {
			continue
		}
		// Each has a copy, so that neither finds the other's build.
		here, there := b.newFolder(build.argv[0]+"-outside"), b.newFolder(build.argv[0]+"-inside")
		for name, text := range build.files {
			must(os.WriteFile(filepath.Join(here, name), []byte(text), 0o644))
			must(os.WriteFile(filepath.Join(there, name), []byte(text), 0o644))
		}
		compare(fmt.Sprintf("An unchanged second `%s test`", build.argv[0]),
			&way{name: "Outside", run: in(here, build.argv...), rest: briefRest},
			&way{name: label("native", "`exec`"), run: in(there, slices.Concat(inside, build.argv)...),
				rest: briefRest},
			start("Our start alone, `exec -- true`"))
	}

	search := toolchain.Search{
		Getenv:     os.Getenv,
		Visible:    func(path string) bool { return hostpath.Within("/usr", path) },
		Distrusted: func(string) bool { return false },
	}
	compare("What toolchains add to a one-shot command",
		start("With none", "HOME="+b.newFolder("empty"), "PATH=/usr/bin:/bin"),
		start(fmt.Sprintf("With this user's, in %d mounts", len(toolchain.Find(search).Files))),
		&way{name: "Finding them, alone", run: func() error {
			toolchain.Find(search)
			return nil
		}})
}
