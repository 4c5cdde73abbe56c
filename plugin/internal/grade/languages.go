package grade

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Language says how to compile and run a program. In the commands, {file} is the main file, {name} is that without
// its extension, {sources} is every file with one of the language's extensions, and {memory} is the limit in MiB.
type Language struct {
	// File is the name that code gets.
	File string `toml:"file"`
	// Compile may be empty. What it leaves in its folder is there for Run.
	Compile []string `toml:"compile"`
	Run     []string `toml:"run"`

	// extensions are those besides File's.
	extensions []string
	// namedBy are patterns that find, in code, the name that its file must have.
	namedBy []string
	// outOfMemory begins the line with which the runtime gives up, before the limit has killed it.
	outOfMemory string
}

// python has no command, since the sandbox's interpreter is running already.
const python = "python"

// Languages returns the built-in ones, and those of the operator in their place or beside them.
func Languages(configured map[string]Language) map[string]Language {
	words := strings.Fields
	all := map[string]Language{
		python: {File: "main.py", outOfMemory: "MemoryError"},
		"c":    {File: "main.c", Compile: words("gcc -O2 -o main {sources} -lm"), Run: words("./main")},
		"cpp": {
			File: "main.cpp", extensions: words(".cc .cxx .c++ .C"),
			Compile: words("g++ -O2 -std=gnu++20 -pthread -o main {sources}"), Run: words("./main"),
			outOfMemory: "terminate called after throwing an instance of 'std::bad_alloc'",
		},
		"go": {
			File: "main.go", Compile: words("go build -o main {sources}"), Run: words("./main"),
			outOfMemory: "fatal error: runtime: out of memory",
		},
		"rust": {
			File: "main.rs", Run: words("./main"), outOfMemory: "memory allocation of",
			Compile: words("rustc -O --edition 2021 -C strip=debuginfo --crate-name main -o main {file}"),
		},
		"java": {
			File: "Main.java", Compile: words("javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -d . {sources}"),
			Run: words("java -XX:+UseSerialGC -XX:-UsePerfData -XX:MaxRAM={memory}m -XX:MaxRAMPercentage=80 " +
				"-Xss256m -ea -Dfile.encoding=UTF-8 -cp . {name}"),
			namedBy: []string{
				`(?m)^public\s+(?:final\s+)?class\s+(\w+)`, `(?ms).*^(?:final\s+)?class\s+(\w+).*static\s+void\s+main`,
			},
			outOfMemory: `Exception in thread "main" java.lang.OutOfMemoryError`,
		},
		"javascript": {
			File: "main.js", Run: words("node --stack-size={memory}000 {file}"),
			outOfMemory: "FATAL ERROR: Reached heap limit",
		},
		"bash": {File: "main.sh", Run: words("bash {file}")},
	}
	maps.Copy(all, configured)
	return all
}

// Check returns what is wrong with a configured language.
func (l Language) Check() error {
	if path.Ext(l.File) == "" || path.Base(l.File) != l.File || len(l.Run) == 0 {
		return errors.New(`it needs a file with an extension and a command to run, as file = "main.rb" and ` +
			`run = ["ruby", "{file}"]`)
	}
	return nil
}

// Owns reports whether a file's name says that it is in this language.
func (l Language) Owns(file string) bool {
	extension := path.Ext(file)
	return extension != "" && (extension == path.Ext(l.File) || slices.Contains(l.extensions, extension))
}

func (l Language) fileFor(code string) string {
	for _, pattern := range l.namedBy {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(code); match != nil && len(match[1]) < 200 {
			return match[1] + path.Ext(l.File)
		}
	}
	return l.File
}

// A source is a program's files, and how to start them.
type source struct {
	language Language
	files    map[string][]byte
	// main is the file to run. Python that has none runs code as if from stdin, and argv takes the place of both.
	main, code string
	argv       []string
}

func (s source) isPython() bool { return len(s.language.Run) == 0 && len(s.argv) == 0 }

// sources returns the files that are in the language.
func (s source) sources() []string {
	isOther := func(name string) bool { return !s.language.Owns(name) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), isOther)
}

// entry returns the one of the files with which a program that has no code starts, or "".
func (s source) entry() string {
	sources := s.sources()
	isNamed := func(name string) bool { return strings.EqualFold(name, s.language.File) || name == "__main__.py" }
	if i := slices.IndexFunc(sources, isNamed); i >= 0 {
		return sources[i]
	}
	// A compiler that is given every file finds the start by itself.
	usesName := func(word string) bool { return strings.Contains(word, "{file}") || strings.Contains(word, "{name}") }
	needsName := s.isPython() || slices.ContainsFunc(slices.Concat(s.language.Compile, s.language.Run), usesName)
	if len(sources) == 1 || len(sources) > 1 && !needsName {
		return sources[0]
	}
	return ""
}

// expand fills in a command. Each file gets ./ before it, so that its name is never taken for an option.
func (s source) expand(command []string, memory int64) (argv []string) {
	name := strings.TrimLeft(strings.TrimSuffix(s.main, path.Ext(s.main)), "-@")
	fill := strings.NewReplacer("{file}", "./"+s.main, "{name}", name, "{memory}", strconv.FormatInt(memory>>20, 10))
	for _, word := range command {
		if word != "{sources}" {
			argv = append(argv, fill.Replace(word))
			continue
		}
		for _, file := range s.sources() {
			argv = append(argv, "./"+file)
		}
	}
	return argv
}

// program returns what runs the source, once it is compiled. memory is the limit in force.
func (s source) program(memory int64, args []string) Program {
	var p Program
	p.Files = s.files
	switch {
	case len(s.argv) > 0:
		p.Argv = slices.Concat(s.argv, args)
	case !s.isPython():
		p.Argv = slices.Concat(s.expand(s.language.Run, memory), args)
	case s.main != "":
		p.Source, p.File, p.Args = s.files[s.main], s.main, args
	default:
		p.Source, p.Args = []byte(s.code), args
	}
	return p
}
