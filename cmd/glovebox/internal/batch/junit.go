package batch

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A JUnit is a report in the XML that CI viewers read: one test for each run, request or case, in a class that is named
// by its line's id. The totals come first, so the tests wait in a temporary file.
type JUnit struct {
	file, tests                      *os.File
	count, failures, errors, skipped int
	milliseconds                     int64
	err                              error
}

type junitTest struct {
	XMLName xml.Name      `xml:"testcase"`
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Seconds string        `xml:"time,attr"`
	Skipped *struct{}     `xml:"skipped"`
	Error   *junitProblem `xml:"error"`
	Failure *junitProblem `xml:"failure"`
	Stdout  string        `xml:"system-out,omitempty"`
	Stderr  string        `xml:"system-err,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// NewJUnit starts a report in file. Close writes it.
func NewJUnit(file *os.File) (*JUnit, error) {
	tests, err := os.CreateTemp("", "glovebox-junit-")
	return &JUnit{file: file, tests: tests}, err
}

// Add adds the tests of one line.
func (j *JUnit) Add(o Outcome) {
	class := cmp.Or(inert.Line(o.ID), "(no id)")
	if o.Error != "" {
		j.errors++
		problem := &junitProblem{Message: inert.Line(o.Error), Text: o.Error}
		j.write(junitTest{Class: class, Name: "call", Error: problem}, 0)
	}
	for _, c := range o.checks {
		test := junitTest{Class: class, Name: inert.Line(c.name), Stdout: asText(c.stdout), Stderr: asText(c.stderr)}
		if c.skipped {
			j.skipped++
			test.Skipped = &struct{}{}
		} else if c.problem != "" {
			j.failures++
			test.Failure = &junitProblem{Message: c.problem, Type: c.kind, Text: c.problem + "\n" + test.Stderr}
		}
		j.write(test, c.milliseconds)
	}
}

// asText defuses the marker by which Jenkins and GitLab let a test's output attach a file of the machine's.
func asText(output string) string {
	return strings.ReplaceAll(output, "[[ATTACHMENT|", "[[ ATTACHMENT|")
}

func (j *JUnit) write(test junitTest, milliseconds int64) {
	j.count++
	j.milliseconds += milliseconds
	test.Seconds = seconds(milliseconds)
	text, err := xml.MarshalIndent(test, "    ", "  ")
	if err == nil {
		_, err = j.tests.Write(append(text, '\n'))
	}
	j.err = cmp.Or(j.err, err)
}

func seconds(milliseconds int64) string { return fmt.Sprintf("%.3f", float64(milliseconds)/1000) }

// Close writes the report, and closes its file.
func (j *JUnit) Close() error {
	defer discard(j.tests)
	totals := fmt.Sprintf(`name="glovebox" tests="%d" failures="%d" errors="%d" skipped="%d" time="%s"`,
		j.count, j.failures, j.errors, j.skipped, seconds(j.milliseconds))
	_, rewindErr := j.tests.Seek(0, io.SeekStart)
	_, copyErr := io.Copy(j.file, io.MultiReader(
		strings.NewReader(xml.Header+"<testsuites "+totals+">\n  <testsuite "+totals+">\n"),
		j.tests,
		strings.NewReader("  </testsuite>\n</testsuites>\n"),
	))
	return errors.Join(j.err, rewindErr, copyErr, j.file.Close())
}
