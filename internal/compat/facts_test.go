package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var record = flag.String("record", "", "keep this build as the release of this `name`, in testdata")

// facts is a set of lines, each "subject: statement".
type facts map[string]bool

func (f facts) add(subject, format string, args ...any) {
	f[subject+": "+fmt.Sprintf(format, args...)] = true
}

func (f facts) sorted() (lines []string) {
	for line := range f {
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func parseFacts(text string) facts {
	parsed := facts{}
	for line := range strings.Lines(text) {
		parsed[strings.TrimSpace(line)] = true
	}
	return parsed
}

// breaks lists what a user of the release would find broken in the current build.
func breaks(released, current facts) (broken []string) {
	releasedSubjects := map[string]bool{}
	for _, line := range released.sorted() {
		subject, statement, _ := strings.Cut(line, ": ")
		releasedSubjects[subject] = true
		if !current[line] && !strings.HasPrefix(statement, "requires ") {
			broken = append(broken, "removed or changed: "+line)
		}
	}
	for _, line := range current.sorted() {
		subject, statement, _ := strings.Cut(line, ": ")
		if !released[line] && releasedSubjects[subject] && strings.HasPrefix(statement, "requires ") {
			broken = append(broken, "newly demanded: "+line)
		}
	}
	return broken
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// eachRelease runs test with the folder of each release.
func eachRelease(t *testing.T, test func(t *testing.T, release string)) {
	releases, err := os.ReadDir("testdata")
	must(t, err)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", release.Name())) })
	}
}

// eachReleaseWith runs test with the folder of each release that has this file, which the first ones may not.
func eachReleaseWith(t *testing.T, file string, test func(t *testing.T, release string)) {
	eachRelease(t, func(t *testing.T, release string) {
		if _, err := os.Stat(filepath.Join(release, file)); err == nil || recording(release) {
			test(t, release)
		}
	})
}

func recording(release string) bool { return filepath.Base(release) == *record }

// keep writes one of a release's files, if that is the release being recorded.
func keep(t *testing.T, release, file, text string) {
	t.Helper()
	if recording(release) {
		must(t, os.WriteFile(filepath.Join(release, file), []byte(text), 0o644))
	}
}

// check compares the current facts with those in one of a release's files.
func check(t *testing.T, release, file string, current facts) {
	t.Helper()
	keep(t, release, file, strings.Join(current.sorted(), "\n")+"\n")
	for _, broken := range breaks(parseFacts(read(t, release, file)), current) {
		t.Error(broken)
	}
}
