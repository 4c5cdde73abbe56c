package grade

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

// A comparison splits two outputs into units, and holds no more than one of each at a time.
type comparison struct {
	unit  string
	split func(*bufio.Scanner) iter.Seq[string]
	same  func(expected, got string) bool
	// remark, if set, may add to a difference.
	remark func(expected, got string) string
	// exact keeps the byte order mark, with which an editor may have saved an expected output.
	exact bool
}

func (s Submission) comparison(c Case) (comparison, error) {
	if c.ValidatorFlags != nil {
		return defaultValidator(c.ValidatorFlags)
	}
	isNear := func(expected, got string) bool { return expected == got || nearlyEqual(expected, got, s.Tolerance) }
	compare := comparison{unit: "line", split: trimmedLines, same: identical}
	switch strings.ToLower(s.Compare) {
	case "tokens":
		return comparison{unit: "token", split: splitBy(bufio.ScanWords), same: isNear}, nil
	case "exact":
		compare.split, compare.exact = splitBy(wholeLine), true
	}
	compare.remark = func(expected, got string) string {
		if s.Tolerance > 0 && slices.EqualFunc(strings.Fields(expected), strings.Fields(got), isNear) {
			return `; that is within tolerance, which applies only with compare: "tokens"`
		}
		return ""
	}
	return compare, nil
}

// defaultValidator compares as the Kattis package format does for a problem that has no validator of its own.
func defaultValidator(flags []string) (comparison, error) {
	same, split := strings.EqualFold, bufio.ScanWords
	relative, absolute := -1.0, -1.0
	for i := 0; i < len(flags); i++ {
		switch flag := flags[i]; flag {
		case "case_sensitive":
			same = identical
		case "space_change_sensitive":
			split = wordOrSpace
		case "float_tolerance", "float_relative_tolerance", "float_absolute_tolerance":
			i++
			tolerance, err := strconv.ParseFloat(strings.Join(flags[i:min(i+1, len(flags))], ""), 64)
			if err != nil {
				return comparison{}, refusal.Invalid.Errorf("the validator's flag %s needs a number after it", flag)
			}
			if flag != "float_absolute_tolerance" {
				relative = tolerance
			}
			if flag != "float_relative_tolerance" {
				absolute = tolerance
			}
		default:
			return comparison{}, refusal.Invalid.Errorf("the default validator has no flag %.40q", flag)
		}
	}
	return comparison{unit: "token", split: splitBy(split), same: func(expected, got string) bool {
		if same(expected, got) {
			return true
		}
		if max(relative, absolute) < 0 || !decimal().MatchString(expected) || !decimal().MatchString(got) {
			return false
		}
		want, wantErr := strconv.ParseFloat(expected, 64)
		have, haveErr := strconv.ParseFloat(got, 64)
		return wantErr == nil && haveErr == nil && math.Abs(want-have) <= max(absolute, relative*math.Abs(want))
	}}, nil
}

// stream compares what is written to output. difference ends that, and says where the two first differ, if they do.
func (c comparison) stream(expected io.Reader) (output io.Writer, difference func() (string, error)) {
	got, written := io.Pipe()
	var found string
	done := make(chan error)
	go func() {
		wanted, printed := c.scanner(expected), c.scanner(got)
		found = c.firstDifference(c.split(wanted), c.split(printed))
		_ = got.Close()
		done <- cmp.Or(wanted.Err(), printed.Err())
	}()
	return ignoreErrors{written}, func() (string, error) {
		_ = written.Close()
		err := <-done
		return found, err
	}
}

func (c comparison) scanner(text io.Reader) *bufio.Scanner {
	if !c.exact {
		text = usertext.Reader(text)
	}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, math.MaxInt32)
	return scanner
}

func identical(expected, got string) bool { return expected == got }

func splitBy(split bufio.SplitFunc) func(*bufio.Scanner) iter.Seq[string] {
	return func(scanner *bufio.Scanner) iter.Seq[string] {
		scanner.Split(split)
		return func(yield func(string) bool) {
			for scanner.Scan() && yield(scanner.Text()) {
			}
		}
	}
}

func wholeLine(text []byte, atEnd bool) (int, []byte, error) {
	return upTo(bytes.IndexByte(text, '\n')+1, text, atEnd)
}

func wordOrSpace(text []byte, atEnd bool) (int, []byte, error) {
	isSpace := func(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }
	return upTo(slices.IndexFunc(text, func(b byte) bool { return isSpace(b) != isSpace(text[0]) }), text, atEnd)
}

// upTo ends a unit at end if that was found, and otherwise at the end of the input.
func upTo(end int, text []byte, atEnd bool) (int, []byte, error) {
	switch {
	case end > 0:
		return end, text[:end], nil
	case atEnd && len(text) > 0:
		return len(text), text, nil
	}
	return 0, nil, nil
}

// trimmedLines leaves out the space at the end of each line, and blank lines at the end of all.
func trimmedLines(scanner *bufio.Scanner) iter.Seq[string] {
	return func(yield func(string) bool) {
		blank := 0
		for scanner.Scan() {
			line := strings.TrimRight(scanner.Text(), " \t\r")
			if line == "" {
				blank++
				continue
			}
			for ; blank > 0; blank-- {
				if !yield("") {
					return
				}
			}
			if !yield(line) {
				return
			}
		}
	}
}

func (c comparison) firstDifference(expected, got iter.Seq[string]) string {
	next, stop := iter.Pull(got)
	defer stop()
	unit, number := c.unit, 1
	for want := range expected {
		have, more := next()
		if !more {
			return fmt.Sprintf("%s %d: expected %s, got the end of the output", unit, number, quoteNear(want, ""))
		}
		if !c.same(want, have) {
			text := fmt.Sprintf("%s %d: expected %s, got %s",
				unit, number, quoteNear(want, have), quoteNear(have, want))
			if c.remark != nil {
				text += c.remark(want, have)
			}
			return text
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
