package packages

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ParsePythonRange checks a value of requires-python, which may be empty, and returns it as [Spec.Python] has it.
func ParsePythonRange(text string) (string, error) {
	if text != "" && (len(text) > 200 || !clausesForm().MatchString(text)) {
		return "", fmt.Errorf("requires-python %.40q is not a range of versions", text)
	}
	return sortedList(text), nil
}

var (
	clausesForm = Pattern(`^` + clausesPattern + `$`)
	clauseParts = Pattern(`([=!~<>]+)v?([\d.]*\d)(\.\*)?`)
)

// Accepts reports whether a Python such as 3.13.5 will do.
func (s Spec) Accepts(version string) bool {
	if s.Python == "" {
		return true
	}
	have, _ := release(version)
	for _, clause := range clauseParts().FindAllStringSubmatch(s.Python, -1) {
		want, given := release(clause[2])
		order := slices.Compare(have, want)
		equal := order == 0 || clause[3] != "" && slices.Equal(have[:given], want[:given])
		if !map[string]bool{
			"==": equal, "===": equal, "!=": !equal,
			"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0,
			"~=": order >= 0 && slices.Equal(have[:given-1], want[:given-1]),
		}[clause[1]] {
			return false
		}
	}
	return true
}

// release returns a version's three numbers, and how many of them were given.
func release(version string) (numbers []int, given int) {
	numbers = make([]int, 3)
	for part := range strings.SplitSeq(version, ".") {
		if given < len(numbers) {
			numbers[given], _ = strconv.Atoi(part)
			given++
		}
	}
	return numbers, given
}
