package bench

import (
	"fmt"
	"math"
	"strings"
)

// point is the cost of a number of empty managed namespaces.
type point struct {
	Namespaces int `json:"namespaces"`
	// Milliseconds is the time for each namespace added since the last point.
	Milliseconds float64 `json:"millisecondsEach"`
	// Megabytes is the PSS of the largest sidecar.
	Megabytes float64 `json:"largestSidecarMB"`
}

const panelWidth, panelHeight, margin = 380, 240, 45

func plot(curve []point) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="100%%" height="100%%" fill="white"/>
%s%s</svg>
`, 2*panelWidth, panelHeight,
		panel(0, "Onboarding time for each namespace, ms", curve, func(p point) float64 { return p.Milliseconds }),
		panel(panelWidth, "Largest sidecar, MB", curve, func(p point) float64 { return p.Megabytes }))
}

// panel draws values from zero against a logarithmic axis of namespaces.
func panel(left int, title string, curve []point, value func(point) float64) string {
	const right, bottom = panelWidth - margin, panelHeight - margin
	first, last, top := float64(curve[0].Namespaces), float64(curve[len(curve)-1].Namespaces), 0.0
	for _, p := range curve {
		top = max(top, value(p)*1.1)
	}
	var line, marks strings.Builder
	for _, p := range curve {
		x := margin + (right-margin)*math.Log(float64(p.Namespaces)/first)/math.Log(last/first)
		y := bottom - (bottom-margin)*value(p)/top
		fmt.Fprintf(&line, "%.0f,%.0f ", x, y)
		fmt.Fprintf(&marks, `<circle cx="%.0f" cy="%.0f" r="3" fill="#1f6feb"/><text x="%.0[1]f" y="%.0[3]f">%[4]s</text><text x="%.0[1]f" y="%[5]d">%[6]d</text>`+"\n",
			x, y, y-8, rounded(value(p)), bottom+16, p.Namespaces)
	}
	return fmt.Sprintf(`<g transform="translate(%d)"><text x="%d" y="22" font-weight="bold">%s</text><text x="%[2]d" y="%[4]d">managed namespaces</text>
<path d="M%d %dV%dH%d" fill="none" stroke="#888"/><polyline points="%s" fill="none" stroke="#1f6feb" stroke-width="2"/>
%s</g>
`, left, panelWidth/2, title, panelHeight-10, margin-20, margin, bottom, right+20, line.String(), marks.String())
}
