package client

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	maxStackLength = 900
	// A thread is shown by this many of its innermost calls, and this many more from the program's own source.
	innermostCalls = 2
	ownCalls       = 3
	maxQuotedLine  = 80
)

// A frame is one call in a Python stack.
type frame struct {
	file     string
	line     int
	function string
}

// describeStack condenses what Python's faulthandler wrote into one line. The main thread comes first, and in each
// thread the innermost call. Other threads that are at the same place are shown once.
func describeStack(dump string, req protocol.Start) string {
	threads := parseStack(dump)
	if len(threads) == 0 {
		return ""
	}
	// The dump has the newest thread first.
	slices.Reverse(threads)
	var places []string
	count := map[string]int{}
	for _, calls := range threads[1:] {
		place := describeThread(calls, req)
		if count[place]++; count[place] == 1 {
			places = append(places, place)
		}
	}
	text := describeThread(threads[0], req)
	for _, place := range places {
		if count[place] == 1 {
			text += "; another thread: " + place
		} else {
			text += fmt.Sprintf("; %d other threads: %s", count[place], place)
		}
		if len(text) > maxStackLength {
			break
		}
	}
	return inert.LineOf(text, maxStackLength)
}

// parseStack returns the calls of each thread that was running the program's code.
func parseStack(dump string) (threads [][]frame) {
	pattern := regexp.MustCompile(`(?m)^  File "(.*)", line (\d{1,9}) in (.*)$`)
	for section := range strings.SplitSeq(dump, "\n\n") {
		var calls []frame
		for _, match := range pattern.FindAllStringSubmatch(section, -1) {
			line, _ := strconv.Atoi(match[2])
			calls = append(calls, frame{unescape(match[1]), line, unescape(match[3])})
		}
		// The outermost calls of the main thread are the shim's.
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

// describeThread leaves out the calls in between that belong to libraries.
func describeThread(calls []frame, req protocol.Start) string {
	file := cmp.Or(req.File, "<stdin>")
	var shown []string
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
		name := c.file
		if req.TestRun == nil {
			name = strings.TrimPrefix(name, req.Workdir+"/")
		}
		text := fmt.Sprintf(`File "%s", line %d, in %s`, name, c.line, c.function)
		if inSource {
			text += quoteLine(req.Source, c.line)
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, ", called from ")
}

func quoteLine(source []byte, number int) string {
	for line := range bytes.Lines(source) {
		if number--; number == 0 {
			return " (`" + inert.LineOf(string(bytes.TrimSpace(line)), maxQuotedLine) + "`)"
		}
	}
	return ""
}
