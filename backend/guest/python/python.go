// Package python is the shim: the part of the guest that has to be inside the program's interpreter. It shows
// tracebacks, captures figures, preloads modules and runs cells. The program can take it over, so all that it
// reports is the program's word.
//
// The guest starts an interpreter with [Boot] and four descriptors: requests, reports, an input file and a channel.
//
// On the first it writes messages, each 8 hex digits of length and then key=value fields with NUL between them, two
// NULs and any source. The first message has the settings and the shim's modules, and each later one a program.
//
// On the second the shim writes lines: a NUL, a kind, and values in hex with a space before each. Any other text
// there is a stack, which Python's faulthandler writes as the program is killed.
package python

import (
	"embed"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
)

//go:embed *.py
var sources embed.FS

// Boot is the source with which an interpreter is started. It loads the other modules.
//
//go:embed gb_boot.py
var Boot string

// Descriptors are the numbers to which the shim moves those four, as gb_boot.py has them.
var Descriptors = [...]int{254, 255, 253, 252}

// Modules returns name=source for each of the others.
var Modules = sync.OnceValue(func() (modules []string) {
	entries, _ := sources.ReadDir(".")
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".py"); name != "gb_boot" {
			text, _ := sources.ReadFile(entry.Name())
			modules = append(modules, name+"="+string(text))
		}
	}
	return modules
})

// Compiler is a program that turns Modules on stdin, with NUL between them, into a file of bytecode for the shim.
const Compiler = `import marshal, sys
sources = dict(entry.split("=", 1) for entry in sys.stdin.buffer.read().decode().split("\0"))
code = {name: marshal.dumps(compile(source, "<string>", "exec")) for name, source in sources.items()}
sys.stdout.buffer.write(marshal.dumps((sys.implementation.cache_tag, code)))`

// Fields are the key=value part of a message.
type Fields []string

// Add adds a field for each value that is not empty.
func (f *Fields) Add(key string, values ...string) {
	for _, value := range values {
		if value != "" {
			*f = append(*f, key+"="+value)
		}
	}
}

// Flag adds a field whose presence is all that counts.
func (f *Fields) Flag(key string, set bool) {
	if set {
		f.Add(key, "1")
	}
}

// Message encodes the fields, of which there must be one or more, and source.
func (f Fields) Message(source []byte) []byte {
	head := strings.Join(f, "\x00") + "\x00\x00"
	return fmt.Appendf(nil, "%08x%s%s", len(head)+len(source), head, source)
}

// A Report is one line from the shim. One with no Kind is part of a stack.
type Report struct {
	Kind   string
	Values []string
}

// ParseReport reads a line, whatever the program has made of it.
func ParseReport(line string) Report {
	rest, framed := strings.CutPrefix(line, "\x00")
	if !framed {
		return Report{Values: []string{line}}
	}
	words := strings.Split(rest, " ")
	report := Report{Kind: words[0]}
	for _, word := range words[1:] {
		value, _ := hex.DecodeString(word)
		report.Values = append(report.Values, string(value))
	}
	return report
}

// Value returns the value at i, or nothing.
func (r Report) Value(i int) string {
	if i < len(r.Values) {
		return r.Values[i]
	}
	return ""
}
