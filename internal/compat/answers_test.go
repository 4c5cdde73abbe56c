package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

const answeredLines = `{"id": 1, "tool": "python", "arguments": {"code": "print(6 * 7)"}}
{"id": "two", "tool": "exec", "arguments": {"command": "exit 3"}}
{"id": [3], "tool": "grade", "arguments": {"code": "print(1)", "cases": [{"stdout": "1"}]}}
{"id": 4, "tool": "grade", "arguments": {"code": "print(1)", "cases": [{"stdout": "2"}]}}
`

// TestAnswersFile resumes a batch that a release began.
func TestAnswersFile(t *testing.T) {
	t.Parallel()
	eachReleaseWith(t, "answers.jsonl", func(t *testing.T, release string) {
		u := newUser(t)
		resume := func(lines string) (answers string) {
			must(t, os.WriteFile(filepath.Join(u.dir, "lines.jsonl"), []byte(lines), 0o644))
			batch := []string{"batch", "lines.jsonl", "--output", "answers.jsonl", "--resume", "--junit", "junit.xml"}
			u.run(t, append(batch, testenv.Backend(t, "native")...)...)
			return read(t, u.dir, "answers.jsonl")
		}
		if recording(release) {
			keep(t, release, "answers.jsonl", resume(answeredLines))
		}
		released := read(t, release, "answers.jsonl")
		must(t, os.WriteFile(filepath.Join(u.dir, "answers.jsonl"), []byte(released), 0o644))

		answers := resume(answeredLines + `{"id": 5, "tool": "python", "arguments": {"code": "print(5)"}}`)
		added, kept := strings.CutPrefix(answers, released)
		if !kept || strings.Count(added, "\n") != 1 || !strings.HasPrefix(added, `{"id":5,`) {
			t.Errorf("want the release's answers and one more, got:\n%s", answers)
		}
		if report := read(t, u.dir, "junit.xml"); !strings.Contains(report, `tests="5" failures="2"`) {
			t.Errorf("the report does not count the release's answers:\n%s", report)
		}
	})
}
