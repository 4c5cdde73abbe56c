package grade

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

// minMemory leaves room for the guest and an interpreter, so that a limit cannot kill a sandbox before it starts.
const minMemory = 32 << 20

// A Submission is a grade call's arguments, checked.
type Submission struct {
	// Cases has at least one.
	Args
	source source
	// validator is the checker or the interactor, if there is one.
	validator *source
	tests     map[string][]byte
	collect   []string
	// memory is zero if it was not given.
	memory int64
	// emptyCases says that the call gave a list of cases with nothing in it, and isEmpty that it gave no program.
	emptyCases, isEmpty bool
}

// Args are the arguments of grade.
type Args struct {
	Language string          `json:"language" help:"Python (default), c, cpp, go, rust, java, javascript or bash."`
	Code     *string         `json:"code" help:"The source."`
	Argv     []string        `json:"argv" help:"In place of code: a command."`
	Files    map[string]File `json:"files" help:"The folder's files, by path."`
	Cases    []Case          `json:"cases" max:"1000" help:"Default: one, with no input."`

	Test         string          `json:"test" help:"Python that checks the names which code defines."`
	Tests        map[string]File `json:"tests" help:"unittest or pytest files, which import the modules in files."`
	IsolateTests *bool           `json:"isolate_tests" help:"false runs tests in the submission's process."`
	Checker      *Validator      `json:"checker" help:"A Kattis output validator."`
	Interactor   *Validator      `json:"interactor" help:"One that talks with the submission."`

	Compare string `json:"compare" enum:"lines,exact,tokens" help:"lines, the default, ignores trailing space."`

	Tolerance     float64       `json:"tolerance" help:"For numbers, under tokens."`
	StopOnFailure bool          `json:"stop_on_failure"`
	CPU           time.Duration `json:"cpu_ms" help:"Processor time for each case."`
	Timeout       time.Duration `json:"timeout_ms" help:"Wall-clock time for each case."`
	Memory        string        `json:"memory" help:"Such as 256MiB."`
	Collect       []string      `json:"collect" max:"1000" help:"Files to return."`
	Packages      []string      `json:"packages" max:"1000"`

	// Main, if set, is the one of Files that runs, in place of Code.
	Main string `json:"-"`
	// TextFiles reads the files of cases as text, whatever their byte order mark and line ends.
	TextFiles bool `json:"-"`
	// CompileTimeout, if set, replaces the compiler's usual time.
	CompileTimeout time.Duration `json:"-"`
	// Stdout and Stderr, if set, get the output of a call with one case, whose result then has none.
	Stdout, Stderr io.Writer `json:"-"`
	// Asleep, if set, is told when the submission stops using the processor, and when it starts again.
	Asleep func(bool) `json:"-"`
}

// A Case is one run of a submission.
type Case struct {
	Name  string   `json:"name"`
	Stdin string   `json:"stdin"`
	Args  []string `json:"args"`
	// Stdout is nil if any output will do. It stays on the host.
	Stdout     *string  `json:"stdout" help:"The expected output."`
	StdinFile  string   `json:"stdin_file" help:"In the workspace."`
	StdoutFile string   `json:"stdout_file"`
	Test       string   `json:"test"`
	Weight     *float64 `json:"weight" help:"Default: 1."`
	Group      string   `json:"group" help:"A group scores only if all of it passes."`

	// ValidatorFlags, unless it is nil, goes to the checker or the interactor. With neither, output is compared as by
	// the Kattis package format's default validator.
	ValidatorFlags []string `json:"-"`
}

// A Validator is a program that judges a submission's output.
type Validator struct {
	Language string          `json:"language"`
	Code     *string         `json:"code"`
	Files    map[string]File `json:"files"`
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
	if plainjson.Unmarshal(text, &plain) == nil {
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
func Read(args Args, languages map[string]Language, faults *arguments.Faults) Submission {
	s := Submission{
		Args: args, tests: readFiles("tests", args.Tests, faults), collect: readCollect(args.Collect, faults),
		memory: readMemory(args.Memory, faults), emptyCases: args.Cases != nil && len(args.Cases) == 0,
	}
	s.Cases = readCases(args.Cases, faults)
	hasTest := args.Test != "" || slices.ContainsFunc(s.Cases, func(c Case) bool { return c.Test != "" })
	isTested := hasTest || len(s.tests) > 0

	s.source = readSource("", Validator{args.Language, args.Code, args.Files}, languages, faults)
	s.source.argv, s.source.main = args.Argv, cmp.Or(args.Main, s.source.main)
	s.isEmpty = args.Code != nil && *args.Code == "" && len(args.Argv) == 0 && len(s.source.sources()) <= 1 && !isTested
	if given := cmp.Or(args.Checker, args.Interactor); given != nil {
		s.validator = new(readSource("the checker's or interactor's ", *given, languages, faults))
	}
	for _, rule := range []struct {
		broken bool
		fault  string
	}{
		{s.source.code != "" && len(args.Argv) > 0, "give either code or argv, not both"},
		{len(args.Argv) > 0 && args.Argv[0] == "", "argv must start with the program to run"},
		{len(args.Argv) > 0 && len(s.source.language.Run) > 0, "give either language or argv, not both"},
		{isTested && !s.source.isPython(), "test and tests are for Python in code or files, and not for argv"},
		{hasTest && len(s.tests) > 0, "give either test or tests, not both"},
		{len(args.Cases) > 0 && len(s.tests) > 0, "each test in tests is a case, so leave cases out"},
		{args.Checker != nil && args.Interactor != nil, "give either checker or interactor, not both"},
		{isTested && s.validator != nil, "a checker or an interactor cannot be used with test or tests"},
		{s.validator != nil && s.validator.main+s.validator.code == "", "give the checker or interactor its code"},
		{strings.ContainsRune(args.Test, 0), "test has a NUL, so it is UTF-16 or not text; save it as UTF-8"},
		{args.Tolerance < 0, "tolerance cannot be negative"},
		{!slices.Contains([]string{"", "lines", "exact", "tokens"}, strings.ToLower(args.Compare)),
			"compare must be lines, exact or tokens"},
	} {
		if rule.broken {
			faults.Add("%s", rule.fault)
		}
	}
	hasProgram := args.Code != nil || len(args.Argv) > 0 || s.source.main != "" || isTested && args.Files != nil
	if !hasProgram && faults.Err() == nil {
		faults.Add("give the submission as code, as files that have %s, or as argv and files", s.source.language.File)
	}
	return s
}

// Text returns the submission's code, or else its main file.
func (s Submission) Text() []byte {
	return []byte(cmp.Or(s.source.code, string(s.source.files[s.source.main])))
}

// Python returns the source in which to look for the packages that the submission declares.
func (s Submission) Python() []byte {
	if !s.source.isPython() {
		return nil
	}
	return s.source.program(0, nil).Source
}

func readCases(given []Case, faults *arguments.Faults) []Case {
	cases := append([]Case{}, given...)
	if len(cases) == 0 {
		cases = []Case{{}}
	}
	total := 0.0
	for i, c := range cases {
		cases[i].Name = cmp.Or(c.Name, strconv.Itoa(i+1))
		weight := *cmp.Or(c.Weight, new(1.0))
		switch total += weight; {
		case c.Stdin != "" && c.StdinFile != "":
			faults.Add("cases[%d] has both stdin and stdin_file", i)
		case c.Stdout != nil && c.StdoutFile != "":
			faults.Add("cases[%d] has both stdout and stdout_file", i)
		case weight < 0 || weight > 1e12:
			faults.Add("cases[%d].weight must be from 0 to 1e12", i)
		}
	}
	if total == 0 {
		faults.Add("some case must have a weight above 0")
	}
	return cases
}

// readSource reads a program. whose begins each fault.
func readSource(whose string, given Validator, languages map[string]Language, faults *arguments.Faults) source {
	language, known := languages[cmp.Or(strings.ToLower(given.Language), python)]
	if !known {
		faults.Add("%slanguage is %.40q; it must be one of %s", whose, given.Language,
			strings.Join(slices.Sorted(maps.Keys(languages)), ", "))
	}
	s := source{language: language, files: readFiles(whose+"files", given.Files, faults)}
	if given.Code == nil || *given.Code == "" && s.entry() != "" {
		s.main = s.entry()
		return s
	}
	if s.code = *given.Code; !s.isPython() {
		s.main = language.fileFor(s.code)
		if _, taken := s.files[s.main]; taken {
			faults.Add("%sfiles has %s, which is the name that code gets", whose, s.main)
		}
		s.files[s.main] = []byte(usertext.Decode(s.code))
	}
	return s
}

func readFiles(argument string, given map[string]File, faults *arguments.Faults) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !checkPath(faults, argument, name) {
			continue
		}
		clean := path.Clean(name)
		if _, twice := files[clean]; twice {
			faults.Add("%s names %.100q twice", argument, clean)
		}
		files[clean] = append([]byte{}, given[name]...)
	}
	for name := range files {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, isFile := files[folder]; isFile {
				faults.Add("%s has %.100q both as a file and as a folder", argument, folder)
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
