// Package hint keeps advice to add a flag true where the config has a list that the flag would replace.
package hint

import (
	"regexp"
	"slices"
	"sync"
)

// Listed names the flags, such as allow-net, whose keys have such a list.
type Listed []string

// advice matches a flag that a message says to add, up to its value. "With --read or --write" has no value.
var advice = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:add|with|or|and) --([a-z-]+) (['"]?)(or |and |\+)?`)
})

// Adjust puts a + before the values that text says to add, so that they are added to the lists.
func (l Listed) Adjust(text string) string {
	if len(l) == 0 {
		return text
	}
	return advice().ReplaceAllStringFunc(text, func(match string) string {
		if parts := advice().FindStringSubmatch(match); slices.Contains(l, parts[1]) && parts[3] == "" {
			return match + "+"
		}
		return match
	})
}

// AdjustError is Adjust for an error's text. What the error wraps stays as it is.
func (l Listed) AdjustError(err error) error { return adjusted{l.Adjust(err.Error()), err} }

type adjusted struct {
	text  string
	cause error
}

func (m adjusted) Error() string { return m.text }
func (m adjusted) Unwrap() error { return m.cause }
