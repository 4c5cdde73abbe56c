// Package problem reads a problem's folder, and the submissions to it, as arguments of grade.
package problem

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	maxProgram = 16 << 20
	maxFiles   = 1000
)

// A Problem is what all its submissions are graded with.
type Problem struct {
	// Args lacks only the submission.
	Args      plugin.GradeArgs
	root      *os.Root
	languages map[string]plugin.Language
}

// Read reads a Kattis package, a folder of cases or a folder of tests. folder is absolute.
func Read(folder string, languages map[string]plugin.Language) (*Problem, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, fmt.Errorf("PROBLEM must be a folder, so unpack an archive first: %w", err)
	}
	defer root.Close()
	p := &Problem{Args: plugin.GradeArgs{TextFiles: true}, root: root, languages: languages}
	names, err := list(root, ".")
	if err != nil {
		return nil, err
	}
	isTest := func(name string) bool {
		base := path.Base(name)
		return strings.HasPrefix(base, "test") && path.Ext(base) == ".py" || strings.HasSuffix(base, "_test.py")
	}
	switch {
	case slices.Contains(names, "problem.yaml"):
		err = p.readPackage(names)
	case slices.ContainsFunc(names, isTest):
		p.Args.Tests, err = readFiles(root, ".", names)
	default:
		if p.Args.Cases, err = p.cases(names, ""); err == nil && len(p.Args.Cases) == 0 {
			err = errors.New("it has no problem.yaml, no test_*.py and no *.in")
		}
	}
	return p, err
}

// list returns the files below a folder, without hidden ones and those that tools leave.
func list(root *os.Root, folder string) (names []string, err error) {
	err = fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == folder && entry.IsDir() {
			return err
		}
		isLitter := strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__pycache__" || entry.Name() == "__MACOSX"
		if isLitter && entry.IsDir() {
			return fs.SkipDir
		} else if !isLitter && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// cases pairs each NAME.in below a folder with its NAME.ans or NAME.out.
func (p *Problem) cases(names []string, folder string) (cases []plugin.GradeCase, err error) {
	byExtension := map[string]map[string]string{".in": {}, ".ans": {}, ".out": {}}
	for _, name := range names {
		if found := byExtension[strings.ToLower(path.Ext(name))]; found != nil && strings.HasPrefix(name, folder) {
			found[strings.TrimSuffix(name, path.Ext(name))] = filepath.Join(p.root.Name(), name)
		}
	}
	inputs, answers := byExtension[".in"], byExtension[".out"]
	maps.Copy(answers, byExtension[".ans"])
	for _, stem := range slices.Sorted(maps.Keys(inputs)) {
		if answers[stem] == "" {
			return nil, fmt.Errorf("%s.in has no %[1]s.ans or %[1]s.out beside it", stem)
		}
		cases = append(cases, plugin.GradeCase{
			Name: strings.TrimPrefix(stem, folder), StdinFile: inputs[stem], StdoutFile: answers[stem],
		})
		delete(answers, stem)
	}
	for stem := range byExtension[".ans"] {
		if answers[stem] != "" {
			return nil, fmt.Errorf("%s.ans has no %[1]s.in beside it", stem)
		}
	}
	return cases, nil
}

// readFiles reads files, and names them from a folder.
func readFiles(root *os.Root, folder string, names []string) (map[string]plugin.GradeFile, error) {
	files, room := map[string]plugin.GradeFile{}, int64(maxProgram)
	for _, name := range names {
		info, err := root.Stat(name)
		if err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file", name)
		} else if room -= info.Size(); room < 0 || len(names) > maxFiles {
			return nil, fmt.Errorf("a program may have %d files, of 16 MiB in all", maxFiles)
		}
		file, err := root.Open(name)
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(io.LimitReader(file, info.Size()))
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		files[strings.TrimPrefix(name, folder+"/")] = content
	}
	return files, nil
}

// program reads a file or a folder as one program, whose language goes by its files' names.
func (p *Problem) program(root *os.Root, name string) (program plugin.GradeValidator, err error) {
	names, err := list(root, name)
	if err != nil {
		return program, err
	}
	if program.Files, err = readFiles(root, name, names); err != nil {
		return program, err
	}
	found := p.languagesOf(names...)
	if len(found) == 0 { // A single file is renamed, so MAIN.CPP will do. Case is tried first, since .C is C++.
		found = p.languagesOf(strings.ToLower(name))
	}
	if len(found) > 1 { // A script beside a program only builds or runs it.
		found = slices.DeleteFunc(found, func(language string) bool { return language == "bash" })
	}
	switch {
	case len(p.Args.Tests) > 0 && slices.Contains(found, "python"):
		program.Language = "python"
	case len(found) == 1:
		program.Language = found[0]
	case len(found) == 0:
		return program, errors.New("its language is unknown; give a file an extension such as .py or .cpp")
	default:
		return program, fmt.Errorf("it has files in %s; keep to one language", strings.Join(found, " and "))
	}
	if content, isFile := program.Files[name]; isFile && name == names[0] {
		program.Code, program.Files = new(string(content)), nil
	}
	return program, nil
}

func (p *Problem) languagesOf(names ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.languages)), func(language string) bool {
		return !slices.ContainsFunc(names, p.languages[language].Owns)
	})
}

// Submit returns the arguments for a submission, which is a file or a folder.
func (p *Problem) Submit(submission string) (plugin.GradeArgs, error) {
	args, folder, name := p.Args, filepath.Clean(submission), "."
	// A link could lead to an answer, or to any file of the user's.
	info, err := os.Lstat(folder)
	if err != nil {
		return args, err
	} else if info.Mode().IsRegular() {
		folder, name = filepath.Dir(folder), info.Name()
	} else if !info.IsDir() {
		return args, errors.New("it is a link or a device; a submission is a file or a folder")
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return args, err
	}
	defer root.Close()
	if real, _ := filepath.EvalSymlinks(folder); name == "." && holds(real, p.root.Name()) {
		return args, errors.New("it holds the problem, and so its answers; keep the two in folders apart")
	}
	program, err := p.program(root, name)
	args.Language, args.Code, args.Files = program.Language, program.Code, program.Files
	return args, err
}

func holds(folder, other string) bool {
	folder, _ = filepath.Abs(folder)
	return hostpath.Within(folder, other)
}
