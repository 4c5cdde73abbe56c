// Package grade reads a submission and its cases, and judges what came of running it. It runs nothing itself.
package grade

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

// minMemory leaves room for the guest and an interpreter, so that a limit cannot kill a sandbox before it starts.
const minMemory = 32 << 20

// A Submission is a grade call's arguments, but for packages.
type Submission struct {
	// Exactly one of Code and Argv is set.
	Code  string
	Argv  []string
	Trial protocol.Trial
	// Cases has at least one.
	Cases         []Case
	StopOnFailure bool
	// Timeout and Memory, in bytes, are zero if they were not given.
	Timeout time.Duration
	Memory  int64

	compare comparison
	// emptyCases says that the call gave a list of cases with nothing in it.
	emptyCases bool
	// uncalledTests says that test seems only to define tests.
	uncalledTests bool
}

// Args are the arguments of grade.
type Args struct {
	Code  string          `json:"code" help:"Python source."`
	Argv  []string        `json:"argv" help:"In place of code: a command."`
	Files map[string]File `json:"files" help:"The folder's files, by path."`
	Test  string          `json:"test" help:"Python that runs after code, in its namespace. It must run to its end."`
	Cases []Case          `json:"cases" max:"1000" help:"Default: one, with no input."`

	Compare string `json:"compare" enum:"lines,exact,tokens" help:"lines, the default, ignores trailing space."`

	Tolerance     float64       `json:"tolerance" help:"For numbers, under tokens."`
	StopOnFailure bool          `json:"stop_on_failure"`
	CPU           time.Duration `json:"cpu_ms" help:"Processor time for each case."`
	Timeout       time.Duration `json:"timeout_ms" help:"Wall-clock time for each case."`
	Memory        string        `json:"memory" help:"Such as 256MiB."`
	Collect       []string      `json:"collect" max:"1000" help:"Files to return."`
	Packages      []string      `json:"packages" max:"1000"`

	// CodeFile, if set, is the one of Files that Code runs as.
	CodeFile string `json:"-"`
}

// A Case is one run of a submission.
type Case struct {
	Name  string   `json:"name"`
	Stdin string   `json:"stdin"`
	Args  []string `json:"args"`
	// Stdout is nil if any output will do. It stays on the host.
	Stdout *string `json:"stdout" help:"The expected output."`
}

// A File is a file's content. In JSON it is text, or {"base64": text}.
type File []byte

// Schema describes both forms.
func (File) Schema() schema.Schema {
	return schema.Schema{OneOf: []schema.Schema{{Type: "string"}, arguments.Schema(encodedFile{})}}
}

type encodedFile struct {
	Base64 string `json:"base64" required:"true"`
}

// UnmarshalJSON reads both forms.
func (f *File) UnmarshalJSON(text []byte) (err error) {
	var plain string
	if json.Unmarshal(text, &plain) == nil {
		*f = File(plain)
		return nil
	}
	var encoded encodedFile
	var faults arguments.Faults
	if arguments.Decode(text, &encoded, &faults); faults.Err() != nil {
		return errors.New(`must be a string, or {"base64": "…"}`)
	}
	if *f, err = base64.StdEncoding.DecodeString(encoded.Base64); err != nil {
		return fmt.Errorf("is not standard base64: %w", err)
	}
	return nil
}

// Read checks a submission, and adds what is wrong with it to faults.
func Read(args Args, faults *arguments.Faults) Submission {
	s := Submission{
		Code: args.Code, Argv: args.Argv, Cases: slices.Clone(args.Cases),
		Trial: protocol.Trial{
			Files: readFiles(args.Files, faults), Test: args.Test, CPU: args.CPU,
			Collect: readCollect(args.Collect, faults),
		},
		StopOnFailure: args.StopOnFailure, Timeout: args.Timeout,
		Memory: readMemory(args.Memory, faults), compare: readComparison(args, faults),
	}
	for i := range s.Cases {
		s.Cases[i].Name = cmp.Or(s.Cases[i].Name, strconv.Itoa(i+1))
	}
	s.uncalledTests = onlyDefinesTests(s.Trial.Test)
	if len(s.Cases) == 0 {
		s.Cases, s.emptyCases = []Case{{Name: "1"}}, args.Cases != nil
	}
	switch {
	case s.Code != "" && len(s.Argv) > 0:
		faults.Add("give either code or argv, not both")
	case len(s.Argv) > 0 && s.Argv[0] == "":
		faults.Add("argv must start with the program to run")
	case len(s.Argv) > 0 && s.Trial.Test != "":
		faults.Add("test runs in the namespace of code, so it cannot be used with argv; put it in files instead")
	case s.Code == "" && len(s.Argv) == 0 && faults.Err() == nil:
		faults.Add("give the submission as code, or as argv and files")
	}
	if strings.ContainsRune(s.Trial.Test, 0) {
		faults.Add("test has a NUL, so it is UTF-16 or not text; save it as UTF-8")
	}
	return s
}

func readFiles(given map[string]File, faults *arguments.Faults) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !checkPath(faults, "files", name) {
			continue
		}
		clean := path.Clean(name)
		if _, twice := files[clean]; twice {
			faults.Add("files names %.100q twice", clean)
		}
		files[clean] = append([]byte{}, given[name]...)
	}
	for name := range files {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, isFile := files[folder]; isFile {
				faults.Add("files has %.100q both as a file and as a folder", folder)
			}
		}
	}
	return files
}

func readCollect(given []string, faults *arguments.Faults) (names []string) {
	for _, name := range given {
		if checkPath(faults, "collect", name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// checkPath reports whether name can be that of a file in the submission's folder.
func checkPath(faults *arguments.Faults, argument, name string) bool {
	const maxPath, maxPart = 1024, 255
	clean := path.Clean(name)
	tooLong := func(part string) bool { return len(part) > maxPart }
	switch {
	case len(name) > maxPath || slices.ContainsFunc(strings.Split(name, "/"), tooLong):
		faults.Add("%s: a path %w of %d bytes, or %d for one name", argument, arguments.ErrTooMany, maxPath, maxPart)
	case !fs.ValidPath(clean) || clean == "." || strings.HasSuffix(name, "/") || strings.ContainsRune(name, 0):
		faults.Add("%s: %.100q must be a file's path within the folder, such as lib/util.py", argument, name)
	default:
		return true
	}
	return false
}

func readMemory(text string, faults *arguments.Faults) int64 {
	if text == "" {
		return 0
	}
	size, err := units.RAMInBytes(text)
	if err != nil || size < minMemory {
		faults.Add("memory must be a size of at least 32MiB, such as 256MiB")
	}
	return size
}

func readComparison(args Args, faults *arguments.Faults) comparison {
	tolerance := args.Tolerance
	if tolerance < 0 {
		faults.Add("tolerance cannot be negative")
	}
	compare := compareLines
	switch name := strings.ToLower(args.Compare); name {
	case "tokens":
		return func(expected, got string) string { return compareTokens(expected, got, tolerance) }
	case "exact":
		compare = compareExactly
	case "", "lines":
	default:
		faults.Add("compare is %.40q; it must be lines, exact or tokens", name)
	}
	return func(expected, got string) string {
		difference := compare(expected, got)
		if difference != "" && tolerance > 0 && compareTokens(expected, got, tolerance) == "" {
			difference += `; that is within tolerance, which applies only with compare: "tokens"`
		}
		return difference
	}
}
