// Package packages parses requirements, stands between an installer and the
// package index, and keeps what was installed. It starts no process.
package packages

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// MaxRequirements bounds the requirements of one program.
	MaxRequirements = 1000
	maxRequirement  = 2000
)

// A Spec is what a call, a script, a requirements file or a project asks for.
type Spec struct {
	Requirements []Requirement
	// Constraints limit the versions of whatever is installed, and install nothing themselves.
	Constraints []Requirement
	// Options are pip's, and only choose among the index's files.
	Options []string
	// Indexes are the addresses at which the packages are said to be. They are only compared with the operator's.
	Indexes []string
	// Python is the value of requires-python, if any.
	Python string
}

// Add adds what another Spec asks for, apart from its version of Python.
func (s *Spec) Add(other Spec) {
	s.Requirements = append(s.Requirements, other.Requirements...)
	s.Constraints = append(s.Constraints, other.Constraints...)
	s.Options = append(s.Options, other.Options...)
	s.Indexes = append(s.Indexes, other.Indexes...)
}

// Hashes returns, for each package that is limited to certain files, the hashes of those.
func (s Spec) Hashes() map[string][]string {
	hashes := map[string][]string{}
	for _, r := range slices.Concat(s.Requirements, s.Constraints) {
		if len(r.Hashes) > 0 {
			hashes[r.Name] = append(hashes[r.Name], r.Hashes...)
		}
	}
	return hashes
}

// A Requirement names a package on the index, and nothing else.
type Requirement struct {
	// Name is in its normal form.
	Name string
	// Text is the whole requirement, spelled the same however it was typed.
	Text string
	// Hashes, if there are any, are those of the files that will do, each written as sha256:1f….
	Hashes []string
}

// The grammar of PEP 508 without its URLs, and with fewer characters in strings.
const (
	namePattern    = `[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?`
	extrasPattern  = `(?:\[\s*(` + namePattern + `(?:\s*,\s*` + namePattern + `)*)?\s*\])?`
	suffixPattern  = `(?:[._-]?(?:alpha|beta|preview|pre|rc|a|b|c|post|rev|r|dev)[._-]?\d*|-\d+)`
	versionPattern = `v?(?:\d+!)?\d+(?:\.\d+)*(?:\.\*|` + suffixPattern + `*(?:\+[a-z0-9._-]+)?)`
	clausePattern  = `\s*(?:===|[=!~<>]=|[<>])\s*` + versionPattern + `\s*`
	clausesPattern = clausePattern + `(?:,` + clausePattern + `)*,?`
	valuePattern   = `(?:"[\w .,*+!-]*"|'[\w .,*+!-]*'|os_name|sys_platform|extra|implementation_(?:name|version)|` +
		`python_(?:full_)?version|platform_(?:machine|release|system|version|python_implementation))`
	testPattern = `[\s(]*` + valuePattern + `\s*(?:===|[=!~<>]=|[<>]|in|not\s+in)\s*` + valuePattern + `[\s)]*`
)

// Pattern compiles when first used, so that a call without packages pays nothing.
func Pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

var (
	nameForm        = Pattern(`^` + namePattern + `$`)
	requirementForm = Pattern(`^(` + namePattern + `)\s*` + extrasPattern +
		`\s*(?:(` + clausesPattern + `)|\((` + clausesPattern + `)\))?$`)
	markerForm = Pattern(`^` + testPattern + `(?:(?:and|or)` + testPattern + `)*$`)
	// pip takes anything with such an ending for a file.
	archiveForm = Pattern(`\.(?:whl|zip|egg|tar|tgz|tbz|txz|tlz|tar\.(?:gz|bz2|xz|lz|lzma))(?:$|[\s\[(<>=!~,)])`)
	optionForm  = Pattern(`(?:^|\s)(--[\w-]*|-\w?)`)
	separators  = Pattern(`[._-]+`)
)

// ParseName returns the normal form of a package's name.
func ParseName(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if len(name) > maxRequirement || !nameForm().MatchString(name) {
		return "", fmt.Errorf("%.60q is not a package's name; give one name, with no version", text)
	}
	return separators().ReplaceAllString(name, "-"), nil
}

// Parse reads one requirement. Its errors do not quote a URL, which may hold a password.
func Parse(text string) (Requirement, error) {
	const fix = `give one package's name, with any extras and versions, such as "httpx[http2]>=0.27"`
	text = strings.TrimSpace(text)
	head, marker, marked := strings.Cut(text, ";")
	head = strings.ToLower(strings.TrimSpace(head))
	if len(text) > maxRequirement {
		return Requirement{}, fmt.Errorf("a requirement is over the limit of %d bytes; %s", maxRequirement, fix)
	}
	switch option := optionForm().FindStringSubmatch(text); {
	case option != nil:
		return Requirement{}, fmt.Errorf("%.30q is an option, which is not accepted; %s", option[1], fix)
	case strings.ContainsAny(text, `@:/\`) || strings.HasPrefix(text, ".") || archiveForm().MatchString(head):
		return Requirement{}, fmt.Errorf("a path or a URL is not accepted, since packages come only from the index; %s",
			fix)
	}
	parts := requirementForm().FindStringSubmatch(head)
	if parts == nil || strings.ContainsAny(text, "\r\n\f") ||
		marked && (!markerForm().MatchString(marker) || strings.Count(marker, "(") != strings.Count(marker, ")")) {
		return Requirement{}, fmt.Errorf("%.100q is not a requirement; %s", text, fix)
	}
	name := separators().ReplaceAllString(parts[1], "-")
	r := Requirement{Name: name, Text: name}
	if parts[2] != "" {
		r.Text += "[" + sortedList(parts[2]) + "]"
	}
	r.Text += sortedList(parts[3] + parts[4])
	if marked {
		r.Text += "; " + strings.TrimSpace(marker)
	}
	return r, nil
}

func sortedList(list string) string {
	items := strings.FieldsFunc(strings.Join(strings.Fields(list), ""), func(r rune) bool { return r == ',' })
	slices.Sort(items)
	return strings.Join(items, ",")
}

// Extras returns the names of the extras that the requirement asks for.
func (r Requirement) Extras() []string {
	rest, found := strings.CutPrefix(r.Text, r.Name+"[")
	if !found {
		return nil
	}
	list, _, _ := strings.Cut(rest, "]")
	return strings.Split(separators().ReplaceAllString(list, "-"), ",")
}

// Texts returns the requirements' texts, sorted and each once.
func Texts(requirements []Requirement) (texts []string) {
	for _, r := range requirements {
		texts = append(texts, r.Text)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// Merge returns the requirements of later, and those of earlier for packages that later does not name.
func Merge(earlier, later []string) []string {
	named := map[string]bool{}
	for _, text := range later {
		requirement, _ := Parse(text) // Whoever installs them says what is wrong.
		named[requirement.Name] = true
	}
	return append(slices.DeleteFunc(slices.Clone(earlier), func(text string) bool {
		requirement, _ := Parse(text)
		return named[requirement.Name]
	}), later...)
}
