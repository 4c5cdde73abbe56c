package grade

import (
	"fmt"
	"iter"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A comparison says where two outputs first differ, or returns "" if they count as the same.
type comparison func(expected, got string) string

func compareExactly(expected, got string) string {
	return firstDifference("line", strings.Lines(expected), strings.Lines(got), identical)
}

func compareLines(expected, got string) string {
	return firstDifference("line", trimmedLines(expected), trimmedLines(got), identical)
}

func compareTokens(expected, got string, tolerance float64) string {
	tokens := func(text string) iter.Seq[string] { return strings.FieldsSeq(withoutMark(text)) }
	return firstDifference("token", tokens(expected), tokens(got), func(expected, got string) bool {
		return expected == got || nearlyEqual(expected, got, tolerance)
	})
}

func identical(expected, got string) bool { return expected == got }

// withoutMark drops the byte order mark with which an editor may have saved an expected output.
func withoutMark(text string) string { return strings.TrimPrefix(text, "\ufeff") }

func trimmedLines(text string) iter.Seq[string] {
	const space = " \t\r\n"
	return func(yield func(string) bool) {
		for line := range strings.Lines(strings.TrimRight(withoutMark(text), space)) {
			if !yield(strings.TrimRight(line, space)) {
				return
			}
		}
	}
}

func firstDifference(unit string, expected, got iter.Seq[string], same func(expected, got string) bool) string {
	next, stop := iter.Pull(got)
	defer stop()
	number := 1
	for want := range expected {
		have, more := next()
		if !more {
			return fmt.Sprintf("%s %d: expected %s, got the end of the output", unit, number, quoteNear(want, ""))
		}
		if !same(want, have) {
			return fmt.Sprintf("%s %d: expected %s, got %s", unit, number, quoteNear(want, have), quoteNear(have, want))
		}
		number++
	}
	if have, more := next(); more {
		return fmt.Sprintf("%s %d: expected the end of the output, got %s", unit, number, quoteNear(have, ""))
	}
	return ""
}

// quoteNear quotes the part of text that is around where it first differs from other.
func quoteNear(text, other string) string {
	const before, shown = 40, 100
	common := 0
	for common < min(len(text), len(other)) && text[common] == other[common] {
		common++
	}
	start := max(common-before, 0)
	end := min(start+shown, len(text))
	quoted := strconv.Quote(text[start:end])
	if start > 0 {
		quoted = "…" + quoted
	}
	if end < len(text) {
		quoted += "…"
	}
	return quoted
}

// decimal bounds the digits, since a submission could otherwise have us compute with a number of any size.
// It is compiled on first use, since that would add half a millisecond to the start of every command.
var decimal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?$`)
})

// nearlyEqual reports whether two tokens are numbers within tolerance of each other. For a large expected value the
// tolerance is relative, unless that is written as a whole number. The arithmetic is exact, so that two long integers
// never pass for the same.
func nearlyEqual(expected, got string, tolerance float64) bool {
	if !decimal().MatchString(expected) || !decimal().MatchString(got) {
		return false
	}
	want, _ := new(big.Rat).SetString(expected)
	have, _ := new(big.Rat).SetString(got)
	// By way of its shortest decimal, a tolerance of 1e-6 is a millionth and not the nearest binary fraction.
	allowed, _ := new(big.Rat).SetString(strconv.FormatFloat(tolerance, 'g', -1, 64))
	size := new(big.Rat).Abs(want)
	if strings.ContainsAny(expected, ".eE") && size.Cmp(big.NewRat(1, 1)) > 0 {
		allowed.Mul(allowed, size)
	}
	difference := new(big.Rat).Sub(want, have)
	return difference.Abs(difference).Cmp(allowed) <= 0
}
