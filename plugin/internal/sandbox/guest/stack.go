package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	maxStackThreads = 6
	// A thread is shown by this many of its innermost calls, and this many more from the program's own source.
	innermostCalls = 2
	ownCalls       = 3
	maxQuotedLine  = 120
)

// A call is one frame of a Python stack.
type call struct {
	file     string
	line     int
	function string
}

// describeStack condenses what Python's faulthandler wrote. The main thread comes first, and in each thread the
// innermost call. Threads that are at the same place are shown once.
func describeStack(dump string, req Request) string {
	var places []string
	count := map[string]int{}
	threads := parseStack(dump)
	for i, calls := range slices.Backward(threads) {
		place := describeThread(calls, req)
		if i == len(threads)-1 {
			places = append(places, place)
		} else if count[place]++; count[place] == 1 {
			places = append(places, place)
		}
	}
	var text strings.Builder
	for i, place := range places {
		switch {
		case i == maxStackThreads:
			return text.String() + "and more threads"
		case i == 0:
			text.WriteString("main thread:\n")
		case count[place] == 1:
			text.WriteString("another thread:\n")
		default:
			fmt.Fprintf(&text, "%d other threads:\n", count[place])
		}
		text.WriteString(place)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// parseStack returns the calls of each thread that was running the program's code.
func parseStack(dump string) (threads [][]call) {
	pattern := regexp.MustCompile(`(?m)^  File "(.*)", line (\d{1,9}) in (.*)$`)
	for section := range strings.SplitSeq(dump, "\n\n") {
		var calls []call
		for _, match := range pattern.FindAllStringSubmatch(section, -1) {
			line, _ := strconv.Atoi(match[2])
			calls = append(calls, call{unescape(match[1]), line, unescape(match[3])})
		}
		// The outermost calls of the main thread are the guest's.
		for len(calls) > 0 && calls[len(calls)-1].file == "<string>" {
			calls = calls[:len(calls)-1]
		}
		if len(calls) > 0 {
			threads = append(threads, calls)
		}
	}
	return threads
}

// unescape undoes faulthandler's escaping of all that is not ASCII.
func unescape(text string) string {
	if plain, err := strconv.Unquote(`"` + strings.ReplaceAll(text, `\x`, `\u00`) + `"`); err == nil {
		return plain
	}
	return text
}

func describeThread(calls []call, req Request) string {
	file := cmp.Or(req.File, "<stdin>")
	var text strings.Builder
	own := 0
	for i, c := range calls {
		inSource := req.Module == "" && (c.file == file || c.file == path.Join(req.Workdir, file))
		inProject := inSource || strings.HasPrefix(c.file, req.Workdir+"/") && !strings.Contains(c.file, "-packages/")
		if i >= innermostCalls {
			if !inProject || own == ownCalls {
				continue
			}
			own++
		}
		line := fmt.Sprintf(`  File "%s", line %d, in %s`, c.file, c.line, c.function)
		if inSource {
			line += quoteLine(req.Source, c.line)
		}
		text.WriteString(inert.Line(line) + "\n")
	}
	return text.String()
}

func quoteLine(source []byte, number int) string {
	for line := range bytes.Lines(source) {
		if number--; number == 0 {
			return ": " + inert.LineOf(string(bytes.TrimSpace(line)), maxQuotedLine)
		}
	}
	return ""
}
