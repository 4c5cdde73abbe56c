// Package grade reads a submission and its cases, and judges what came of running it. It runs nothing itself.
package grade

import (
	"cmp"
	"encoding/base64"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

const (
	maxCases = 1000
	maxFiles = 1000
	maxArgs  = 10000
	// minMemory leaves room for the guest and an interpreter, so that a limit cannot kill a sandbox before it starts.
	minMemory = 32 << 20
)

// A Submission is a grade call's arguments, but for packages.
type Submission struct {
	// Exactly one of Code and Argv is set.
	Code  string
	Argv  []string
	Trial guest.Trial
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

// A Case is one run of a submission.
type Case struct {
	Name, Stdin string
	Args        []string
	// Stdout is the output to expect, or nil if any will do. It stays on the host.
	Stdout *string
}

// Input describes the arguments that Read reads.
func Input() schema.Properties {
	text := schema.String("")
	file := schema.Schema{OneOf: []schema.Schema{text, schema.Object(schema.Properties{"base64": text}, "base64")}}
	return schema.Properties{
		"code":  schema.String("Python source."),
		"argv":  schema.List("In place of code: a command.", text),
		"files": {Type: "object", Description: "The folder's files, by path.", AdditionalProperties: file},
		"test":  schema.String("Python that runs after code, in its namespace. It must run to its end."),
		"cases": schema.List("Default: one, with no input.", schema.Object(schema.Properties{
			"name": text, "stdin": text, "args": schema.List("", text), "stdout": schema.String("The expected output."),
		})),
		"compare":         schema.Enum("lines, the default, ignores trailing space.", "lines", "exact", "tokens"),
		"tolerance":       schema.Number("For numbers, under tokens."),
		"stop_on_failure": schema.Boolean(""),
		"cpu_ms":          schema.Number("Processor time for each case."),
		"timeout_ms":      schema.Number("Wall-clock time for each case."),
		"memory":          schema.String("Such as 256MiB."),
		"collect":         schema.List("Files to return.", text),
	}
}

// Read reads a submission. What is wrong with it is left in args.
func Read(args *arguments.Object) Submission {
	s := Submission{
		Code: args.String("code"), Argv: args.Strings("argv", maxArgs), Cases: readCases(args),
		Trial: guest.Trial{
			Files: readFiles(args), Test: args.String("test"), CPU: args.Milliseconds("cpu_ms"),
			Collect: readCollect(args),
		},
		StopOnFailure: args.Bool("stop_on_failure"), Timeout: args.Milliseconds("timeout_ms"),
		Memory: readMemory(args), compare: readComparison(args),
	}
	s.uncalledTests = onlyDefinesTests(s.Trial.Test)
	if len(s.Cases) == 0 {
		s.Cases, s.emptyCases = []Case{{Name: "1"}}, args.Raw("cases") != nil
	}
	switch {
	case s.Code != "" && len(s.Argv) > 0:
		args.Add("give either code or argv, not both")
	case len(s.Argv) > 0 && s.Argv[0] == "":
		args.Add("argv must start with the program to run")
	case len(s.Argv) > 0 && s.Trial.Test != "":
		args.Add("test runs in the namespace of code, so it cannot be used with argv; put it in files instead")
	case s.Code == "" && len(s.Argv) == 0 && args.Err() == nil:
		args.Add("give the submission as code, or as argv and files")
	}
	if strings.ContainsRune(s.Trial.Test, 0) {
		args.Add("test has a NUL, so it is UTF-16 or not text; save it as UTF-8")
	}
	return s
}

func readCases(args *arguments.Object) (cases []Case) {
	for i, given := range args.Objects("cases", maxCases) {
		c := Case{
			Name:  cmp.Or(given.String("name"), strconv.Itoa(i+1)),
			Stdin: given.String("stdin"), Args: given.Strings("args", maxArgs),
		}
		if given.Raw("stdout") != nil {
			c.Stdout = new(given.String("stdout"))
		}
		given.RejectUnknown()
		cases = append(cases, c)
	}
	return cases
}

func readFiles(args *arguments.Object) map[string][]byte {
	given := args.Object("files")
	if given == nil {
		return nil
	}
	files := map[string][]byte{}
	for _, name := range given.Names() {
		if !checkPath(args, "files", name) {
			continue
		}
		clean := path.Clean(name)
		if _, twice := files[clean]; twice {
			args.Add("files names %.100q twice", clean)
		}
		if raw := given.Raw(name); raw != nil && raw[0] == '{' {
			files[clean] = readBase64(given, name)
		} else if raw != nil {
			files[clean] = []byte(given.String(name))
		}
	}
	for name := range files {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, isFile := files[folder]; isFile {
				args.Add("files has %.100q both as a file and as a folder", folder)
			}
		}
	}
	return files
}

func readBase64(files *arguments.Object, name string) []byte {
	file := files.Object(name)
	if file == nil {
		return nil
	}
	content, err := base64.StdEncoding.DecodeString(file.String("base64"))
	if err != nil {
		files.Add("the file %.100q is not standard base64: %w", name, err)
	}
	file.RejectUnknown()
	return content
}

func readCollect(args *arguments.Object) (names []string) {
	for _, name := range args.Strings("collect", maxFiles) {
		if checkPath(args, "collect", name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// checkPath reports whether name can be that of a file in the submission's folder.
func checkPath(args *arguments.Object, argument, name string) bool {
	const maxPath, maxPart = 1024, 255
	clean := path.Clean(name)
	tooLong := func(part string) bool { return len(part) > maxPart }
	switch {
	case len(name) > maxPath || slices.ContainsFunc(strings.Split(name, "/"), tooLong):
		args.Add("%s: a path %w of %d bytes, or %d for one name", argument, arguments.ErrTooMany, maxPath, maxPart)
	case !fs.ValidPath(clean) || clean == "." || strings.HasSuffix(name, "/") || strings.ContainsRune(name, 0):
		args.Add("%s: %.100q must be a file's path within the folder, such as lib/util.py", argument, name)
	default:
		return true
	}
	return false
}

func readMemory(args *arguments.Object) int64 {
	text := args.String("memory")
	if text == "" {
		return 0
	}
	size, err := units.RAMInBytes(text)
	if err != nil || size < minMemory {
		args.Add("memory must be a size of at least 32MiB, such as 256MiB")
	}
	return size
}

func readComparison(args *arguments.Object) comparison {
	tolerance, _ := args.Number("tolerance")
	if tolerance < 0 {
		args.Add("tolerance cannot be negative")
	}
	compare := compareLines
	switch name := strings.ToLower(args.String("compare")); name {
	case "tokens":
		return func(expected, got string) string { return compareTokens(expected, got, tolerance) }
	case "exact":
		compare = compareExactly
	case "", "lines":
	default:
		args.Add("compare is %.40q; it must be lines, exact or tokens", name)
	}
	return func(expected, got string) string {
		difference := compare(expected, got)
		if difference != "" && tolerance > 0 && compareTokens(expected, got, tolerance) == "" {
			difference += `; that is within tolerance, which applies only with compare: "tokens"`
		}
		return difference
	}
}
