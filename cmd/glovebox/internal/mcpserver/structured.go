package mcpserver

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
)

// Claude Code and VS Code give the model a result's structured content in place of its text. So that content
// has the text's markers, and keeps to the text's size limit.

// maxStructured is the size that [plugin.Result.Text] stays under.
const maxStructured = 48000

const shortenedMarker = "[shortened to fit 48,000 bytes; send long output to a file, and read that in parts]"

// declareMarkers adds markers to each tool's output schema.
func declareMarkers(tools []plugin.Tool) []plugin.Tool {
	for i, tool := range tools {
		var schema map[string]any
		_ = json.Unmarshal(tool.Output, &schema)
		if properties, ok := schema["properties"].(map[string]any); ok {
			properties["markers"] = json.RawMessage(`{"type":"array","items":{"type":"string"}}`)
		}
		tools[i].Output = plainjson.Must(schema)
	}
	return tools
}

// structured returns the result's object, with its markers and these further ones, but for any that repeats a note.
func structured(result *plugin.Result, further []string) json.RawMessage {
	var own struct {
		Notes []string `json:"notes"`
	}
	_ = plainjson.Unmarshal(result.JSON, &own)
	markers := slices.DeleteFunc(slices.Concat(result.Markers, further), func(marker string) bool {
		return slices.ContainsFunc(own.Notes, func(note string) bool { return marker == "["+note+"]" })
	})
	content := withMarkers(result.JSON, markers)
	markers = append(markers, shortenedMarker)
	// Every long part gets the same room, so a short stderr survives beside a long stdout.
	for room := maxStructured - 2000; len(content) >= maxStructured && room > 0; room = room * 9 / 10 {
		shorter := shorten(result.Value, room)
		if shorter == nil {
			break
		}
		content = withMarkers(plainjson.Must(shorter), markers)
	}
	return content
}

// withMarkers adds a last member to an object that has others.
func withMarkers(object json.RawMessage, markers []string) json.RawMessage {
	if len(markers) == 0 {
		return object
	}
	return slices.Concat(object[:len(object)-1], []byte(`,"markers":`), plainjson.Must(markers), []byte("}"))
}

// shorten returns a copy of a result in which no part takes over room bytes of JSON. It returns nil for a result that
// must stay whole, as a grade's files must.
func shorten(value any, room int) any {
	switch v := value.(type) {
	case *plugin.Run:
		return shortenRun(*v, room)
	case *plugin.Cell:
		return plugin.Cell{Run: shortenRun(v.Run, room), Repl: v.Repl}
	case *plugin.JobOutput:
		read, run := *v, plugin.Run{Stdout: v.Stdout, Stderr: v.Stderr}
		if v.Ending != nil {
			run.Ending, read.Ending = *v.Ending, &run.Ending
		}
		run = shortenRun(run, room)
		read.Stdout, read.Stderr = run.Stdout, run.Stderr
		return read
	case *plugin.Undone:
		undone := *v
		undone.Changes, undone.Notes = firstOf(v.Changes, room), firstOf(v.Notes, room)
		undone.ChangesOmitted += len(v.Changes) - len(undone.Changes)
		return undone
	case *plugin.Changes:
		changes := *v
		changes.Runs, changes.Changes = firstOf(v.Runs, room), firstOf(v.Changes, room/8)
		changes.ChangesOmitted += len(v.Changes) - len(changes.Changes)
		changes.Diff = startOf(v.Diff, room)
		changes.Truncated = v.Truncated || changes.Diff != v.Diff
		return changes
	case *plugin.HTTPResult:
		return shortenResponse(*v, room)
	}
	return nil
}

func shortenRun(run plugin.Run, room int) plugin.Run {
	run.Stdout.Text = cutMiddle(run.Stdout.Text, room, &run.Stdout.Truncated)
	run.Stderr.Text = cutMiddle(run.Stderr.Text, room, &run.Stderr.Truncated)
	changes := firstOf(run.Changes, room)
	run.Changes, run.ChangesOmitted = changes, run.ChangesOmitted+len(run.Changes)-len(changes)
	run.Denials, run.Notes = firstOf(run.Denials, room), firstOf(run.Notes, room)
	return run
}

func shortenResponse(result plugin.HTTPResult, room int) plugin.HTTPResult {
	if result.Response == nil {
		return result
	}
	result.Response = new(*result.Response)
	if len(result.JSON) > room { // A part of it would not be JSON.
		result.Body, result.JSON = new(string(result.JSON)), nil
	}
	if result.Body != nil {
		body := startOf(*result.Body, room)
		result.Body, result.Truncated = &body, result.Truncated || len(body) < len(*result.Body)
	}
	result.ContentType, result.RedirectTo = startOf(result.ContentType, room), startOf(result.RedirectTo, room)

	var headers [][2]string
	for _, name := range slices.Sorted(maps.Keys(result.Headers)) {
		headers = append(headers, [2]string{name, result.Headers[name]})
	}
	slices.SortStableFunc(headers, func(a, b [2]string) int { return cmp.Compare(len(a[1]), len(b[1])) })
	result.Headers = map[string]string{}
	for _, header := range firstOf(headers, room) {
		result.Headers[header[0]] = header[1]
	}
	return result
}

// firstOf returns as many of the first items as fit.
func firstOf[T any](items []T, room int) []T {
	for i, item := range items {
		if room -= len(plainjson.Must(item)) + 1; room < 0 {
			return items[:i]
		}
	}
	return items
}

// startOf returns as much of text as fits once it is escaped.
func startOf(text string, room int) string {
	for i, r := range text {
		if room -= escapedSize(r); room < 0 {
			return text[:i]
		}
	}
	return text
}

// cutMiddle keeps the start and the end of a text that does not fit, and then sets cut.
func cutMiddle(text string, room int, cut *bool) string {
	if startOf(text, room) == text {
		return text
	}
	*cut = true
	left := room / 2
	lastOmitted := strings.LastIndexFunc(text, func(r rune) bool {
		left -= escapedSize(r)
		return left < 0
	})
	return startOf(text, room/2) + "\n[… omitted …]\n" + strings.ToValidUTF8(text[lastOmitted+1:], "")
}

// escapedSize is how many bytes a character takes in a JSON string, at most.
func escapedSize(r rune) int {
	switch {
	case strings.ContainsRune("\"\\\n\r\t", r):
		return 2
	case r < ' ' || r == '\u2028' || r == '\u2029':
		return len(`\u0000`)
	}
	return len(string(r))
}
