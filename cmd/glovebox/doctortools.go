package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
)

// whichScript reads a name and a path from each two lines, and prints the names that are another file inside, or none.
const whichScript = `while IFS= read -r name && IFS= read -r path; do
	found=
	IFS=:
	for folder in $PATH; do [ -f "$folder/$name" ] && found=$folder/$name && break; done
	[ "$found" -ef "$path" ] || printf '%s\n' "$name"
done`

// differingTools returns a line for each folder that has tools which the user's shell finds and programs do not.
func differingTools(ctx context.Context, c plugin.Config) (lines []string) {
	session, err := trialSession(c)
	if err != nil {
		return nil
	}
	defer session.Close()
	outside := toolsOnPath()
	var input, output strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outside)) {
		fmt.Fprintf(&input, "%s\n%s\n", name, outside[name])
	}
	console := &plugin.Console{Stdin: strings.NewReader(input.String()), Stdout: &output}
	script := plugin.ExecArgs{Argv: []string{"/bin/sh", "-fc", whichScript}}
	if _, err := session.Exec(ctx, plugin.Caller{Console: console}, script); err != nil {
		return nil
	}
	byFolder := map[string][]string{}
	for line := range strings.Lines(output.String()) {
		if path := outside[strings.TrimSuffix(line, "\n")]; path != "" {
			real, _ := filepath.EvalSymlinks(path)
			byFolder[filepath.Dir(real)] = append(byFolder[filepath.Dir(real)], filepath.Base(path))
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		lines = append(lines, fmt.Sprintf("%s (in %s)", firstFew(byFolder[folder]), folder))
	}
	return lines
}

// toolsOnPath returns the file that the user's shell runs for each name.
func toolsOnPath() map[string]string {
	tools := map[string]string{}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if tools[entry.Name()] == "" && filepath.IsAbs(path) && !strings.Contains(path, "\n") {
				tools[entry.Name()], _ = exec.LookPath(path)
			}
		}
	}
	maps.DeleteFunc(tools, func(_, path string) bool { return path == "" })
	return tools
}
