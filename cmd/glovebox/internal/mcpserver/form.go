package mcpserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// shortLine is what fits on a line of a narrow terminal, beside a client's margins.
const shortLine = 60

// shownApart are the arguments that a form does not list with the rest.
var shownApart = []string{"code", "command", "argv", "justification", "sandbox_permissions", "allow"}

// form returns the question that a person is shown. Claude Code shows three lines of its message, each cut at the
// screen's edge, and Codex as much as fits, with no sign that there is more. So one short line says what is at stake
// and how long the call is, the call follows at once, and the model's own words come last. The call's lines are
// numbered, so that none can pass for its end.
func form(e plugin.Escalation, arguments map[string]any) *mcp.ElicitParams {
	subject, source := "program", pythonLines(e.Source)
	if e.IsCommand { // A shell does not end a line at a CR, so it is left to show as a control.
		subject, source = "command", e.Source
	}
	grants := ""
	for _, grant := range e.Grants {
		grants += "MAY " + grant + "\n"
	}
	lines := strings.Split(grants+strings.TrimSuffix(source, "\n"), "\n")
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if !slices.Contains(shownApart, name) {
			lines = append(lines, fmt.Sprintf("(%s: %s)", name, plainjson.Must(arguments[name])))
		}
	}
	listing := ""
	for i, line := range lines {
		listing += fmt.Sprintf("%d/%d| %s\n", i+1, len(lines), line)
	}
	listing = printable(listing)

	stake, meaning := "under "+string(e.Mode), "It could change files in the workspace."
	if e.Mode == policy.DangerFullAccess {
		stake, meaning = "with no sandbox", "Under danger-full-access it could do anything that you can."
	}
	if !e.Wider {
		stake, meaning = "with more access", "It stays in its sandbox, apart from what the lines with MAY add."
	}
	size := len(strings.Join(lines, "\n"))
	heading := fmt.Sprintf("Run %s? Read all %d lines (%d bytes), to END:", stake, len(lines), size)
	if len(lines) == 1 {
		heading = fmt.Sprintf("Run %s? Read all %d bytes, to END:", stake, size)
	}
	message := fmt.Sprintf("%s\n%sEND\nThis %s would run once. %s\nJustification: %s",
		heading, listing, subject, meaning, printable(oneLine(e.Justification)))

	// A person must tick a box. Codex, in its automatic modes, accepts a form with no fields by itself, and other
	// clients accept any form and leave it empty.
	box := map[string]any{"type": "boolean", "default": false, "title": "Run it " + stake + ", this once"}
	// Claude Code shows a field's description whole, and scrolls to its end, which therefore repeats how it began.
	if len(lines) > 1 || size > shortLine {
		box["description"] = fmt.Sprintf("%sEND. It runs %s.\n%sIt begins: %.*s",
			listing, stake, printable(grants), shortLine, printable(oneLine(source)))
	}
	schema := map[string]any{
		"type": "object", "required": []string{"approve"}, "properties": map[string]any{"approve": box},
	}
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: plainjson.Must(schema)}
}

// pythonLines breaks lines where Python does, which includes a bare CR.
func pythonLines(source string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// printable replaces the controls that could hide or reorder what a person is shown.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
