//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

// draw returns a bar chart of the medians.
func draw(ways []*way) []byte {
	const row, labels, bars = 24, 300, 400
	ways = byMedian(ways)
	longest := ways[len(ways)-1].median()
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d"
 font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="20" font-weight="bold">A one-line program: median milliseconds</text>
`, labels+bars+70, row*(len(ways)+2), labels)
	for i, w := range ways {
		y, width, colour := row*(i+2), bars*w.median()/longest, "#9aa0a6"
		if strings.HasPrefix(w.name, "glovebox") {
			colour = "#1a73e8"
		}
		name := html.EscapeString(strings.ReplaceAll(w.name, "`", ""))
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>
<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>
<text x="%.0f" y="%d">%.1f</text>
`, labels-8, y, name, labels, y-13, width, colour, labels+width+6, y, w.median())
	}
	return append(svg, "</svg>\n"...)
}
