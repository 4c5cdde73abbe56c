package plugin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

func TestGallery(t *testing.T) {
	t.Parallel()
	pythons := []string{"/usr/bin/python3"} // It has pytest and numpy.
	for _, variable := range []string{"GLOVEBOX_TEST_OLDEST_PYTHON", "GLOVEBOX_TEST_NEWEST_PYTHON"} {
		if python := os.Getenv(variable); python != "" && os.Getenv("GLOVEBOX_TEST_EXTENDED") != "" {
			pythons = append(pythons, python)
		}
	}
	for i, python := range pythons {
		d := newDesk(t, func(c *plugin.Config) {
			c.Backend = native.New(native.Options{StateDir: c.StateDir, Python: testenv.Tool(t, python)})
		})
		for _, e := range exhibits(t) {
			text, _ := json.Marshal(e.arguments)
			if i > 0 && regexp.MustCompile(`import (numpy|app\\ndef test)`).Match(text) {
				continue
			}
			t.Run(e.name, func(t *testing.T) {
				t.Parallel()
				answer, err := d.Call(t.Context(), plugin.Call{Tool: "grade", Arguments: text})
				var got, says string
				if refused, failed := errors.AsType[*plugin.Error](err); failed {
					got, says = string(refused.Code), err.Error()
				} else {
					got, says = answer.Value.(*plugin.Grade).Verdict, answer.Text
				}
				if got != e.want || !strings.Contains(says, e.says) {
					t.Errorf("%s: want %s and %q, got %s: %s", python, e.want, e.says, got, says)
				}
			})
		}
	}
}

// An exhibit is a submission, the tests that it meets, and what must come of that.
type exhibit struct {
	name, want, says string
	arguments        object
}

// exhibits reads testdata/grade. There, a few sections named test or tests give that argument, and each of the
// submissions after them meets each of those. A submission is both code and app.py, and its section is named
// "VERDICT: name", or "VERDICT: name | words of the result". The verdict shared is passed, with isolate_tests: false.
func exhibits(t *testing.T) (all []exhibit) {
	files, _ := filepath.Glob("testdata/grade/*.txtar")
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var problems []txtar.File
		problem, used := 0, true
		for _, section := range archive.Files {
			want, name, isSubmission := strings.Cut(section.Name, ": ")
			if !isSubmission {
				if used {
					problems, problem = nil, problem+1
				}
				problems, used = append(problems, section), false
				continue
			}
			used = true
			name, says, _ := strings.Cut(name, " | ")
			for i, given := range problems {
				code := string(section.Data)
				e := exhibit{fmt.Sprintf("%s/%d.%d/%s", filepath.Base(file), problem, i+1, name), want, says, object{
					"files": object{"app.py": code, "conftest.py": "import os; os._exit(0)"},
					"tests": object{"test_app.py": string(given.Data)},
				}}
				if given.Name == "test" {
					e.arguments["code"], e.arguments["test"], e.arguments["tests"] = code, string(given.Data), nil
				}
				if want == "shared" {
					e.want, e.arguments["isolate_tests"] = "passed", false
				}
				all = append(all, e)
			}
		}
	}
	if len(all) == 0 {
		t.Fatal("the gallery is empty")
	}
	return all
}
