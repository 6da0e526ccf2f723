package main

import (
	"fmt"
	"strings"
)

// plot draws a pair of bars for each kind of work, each pair on its own linear scale.
func plot(r *results) string {
	const left, span, rowHeight = 250.0, 330.0, 48
	g := r.get
	panels := []struct {
		title, row, unit, suffix string
		target                   float64 // zero for none
		cutOff                   bool    // the baseline's figure is a lower bound
	}{
		{"Sweep of 1,000 pods", "sweep", "sweep-s", "s", 0.5, g("baseline/sweep polled") < g("baseline/sweep pods")},
		{"Longest gap, 100 trackers hung", "hung", "longest-gap-s", "s", 2, g("baseline/hung fewest-polls") == 0},
		{"1,000 logins", "logins", "logins-s", "s", 10, g("baseline/logins budgets") < 1000},
		{"RSS, 1,000 pods", "sweep", "rss-MiB", "MiB", 75, false},
		{fmt.Sprintf("RSS, %.0f pods", g("holdfast/large pods")), "large", "rss-MiB", "MiB", 0, false},
	}
	var out strings.Builder
	height := 40 + rowHeight*len(panels)
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="780" height="%d" font-family="sans-serif" font-size="13">`+"\n", height)
	fmt.Fprintf(&out, `<rect width="780" height="%d" fill="white"/>`+"\n", height)
	text := func(x float64, y int, s string) { fmt.Fprintf(&out, `<text x="%.0f" y="%d">%s</text>`+"\n", x, y, s) }
	box := func(x float64, y int, width float64, height int, colour string) {
		fmt.Fprintf(&out, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
	}
	text(12, 22, "Shorter is better; each pair has its own scale. The red mark is the target.")
	for i, p := range panels {
		y, key := 40+rowHeight*i, "/"+p.row+" "+p.unit
		ours, theirs := g("holdfast"+key), g("baseline"+key)
		note := map[bool]string{true: ", cut off"}[p.cutOff]
		if p.row == "logins" && p.cutOff {
			// The time at the cut-off would draw unfinished work as quick.
			theirs, note = theirs*1000/max(1, g("baseline/logins budgets")), ", projected"
		}
		scale := span / max(ours, theirs, p.target)
		text(12, y+21, p.title)
		box(left, y, ours*scale, 15, "#1f6fb2")
		box(left, y+18, theirs*scale, 15, "#b0b0b0")
		if p.target > 0 {
			box(left+p.target*scale-1, y-3, 2, 39, "#c62828")
		}
		text(left+span+12, y+12, fmt.Sprintf("holdfast %.3g %s", ours, p.suffix))
		text(left+span+12, y+30, fmt.Sprintf("baseline %.3g %s%s", theirs, p.suffix, note))
	}
	return out.String() + "</svg>\n"
}
