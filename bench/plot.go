package main

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
)

// curve has a share of the ideal, in percent, for each of sweepLengths.
type curve struct {
	name   string
	shares []float64
}

const (
	plotWidth, plotHeight                    = 640, 340
	plotLeft, plotRight, plotTop, plotBottom = 64, 610, 16, 290
)

// These middle tones can be read on white and on dark pages. The dashes are for those who cannot tell them apart.
const plotGrey = "#7d8590"

var curveStyles = map[string]struct{ color, dashes string }{
	"actorgrid": {"#2f81f7", "none"},
	"NATS":      {"#2a9d5c", "8 4"},
	"Ray":       {"#d9730d", "2 4"},
	"Dask":      {"#b462d6", "10 4 2 4"},
}

// plotX is logarithmic, as each of sweepLengths is ten times the last.
func plotX(step float64) float64 {
	return plotLeft + step*(plotRight-plotLeft)/float64(len(sweepLengths)-1)
}

func plotY(share float64) float64 { return plotBottom - share*(plotBottom-plotTop)/100 }

// plot draws the sweep as SVG.
func plot(curves []curve) []byte {
	var svg bytes.Buffer
	put := func(format string, values ...any) { fmt.Fprintf(&svg, format+"\n", values...) }

	put(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="%s">`,
		plotWidth, plotHeight, plotGrey)
	put(`<title>Share of the ideal against the length of a task</title>`)
	for share := 0.0; share <= 100; share += 25 {
		put(`<path d="M%d %.1fH%d" stroke="%s" opacity=".3"/>`, plotLeft, plotY(share), plotRight, plotGrey)
		put(`<text x="%d" y="%.1f" text-anchor="end">%g%%</text>`, plotLeft-8, plotY(share)+4, share)
	}
	for step, length := range sweepLengths {
		spaced := regexp.MustCompile(`\d+`).ReplaceAllString(length.String(), "$0 ")
		put(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, plotX(float64(step)), plotBottom+20, spaced)
	}
	put(`<text x="%d" y="%d" text-anchor="middle">length of a task</text>`, (plotLeft+plotRight)/2, plotHeight-8)
	put(`<text transform="translate(14 %d) rotate(-90)" text-anchor="middle">share of the ideal</text>`, (plotTop+plotBottom)/2)

	for i, c := range curves {
		style := curveStyles[c.name]
		put(`<g fill="%s">`, style.color)
		var points []byte
		for step, share := range c.shares {
			x, y := plotX(float64(step)), plotY(share)
			points = fmt.Appendf(points, " %.1f,%.1f", x, y)
			put(`<circle cx="%.1f" cy="%.1f" r="3"/>`, x, y)
		}
		put(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s"/>`, points[1:], style.color, style.dashes)
		x, y := labelPlace(c, slices.Delete(slices.Clone(curves), i, i+1))
		put(`<text x="%.1f" y="%.1f" text-anchor="middle" font-weight="bold">%s</text></g>`, x, y+4, c.name)
	}
	put(`</svg>`)
	return svg.Bytes()
}

// along calls visit for points all along a curve.
func (c curve) along(visit func(x, y float64)) {
	const parts = 20
	for step := range len(c.shares) - 1 {
		for part := range parts {
			share := c.shares[step] + (c.shares[step+1]-c.shares[step])*float64(part)/parts
			visit(plotX(float64(step)+float64(part)/parts), plotY(share))
		}
	}
}

// clearance is the distance from a curve to a label's box.
func (c curve) clearance(labelX, labelY, halfWidth float64) float64 {
	const halfHeight = 7
	nearest := math.Inf(1)
	c.along(func(x, y float64) {
		nearest = min(nearest, math.Hypot(max(0, math.Abs(x-labelX)-halfWidth), max(0, math.Abs(y-labelY)-halfHeight)))
	})
	return nearest
}

// labelPlace is the spot just beside a curve that is furthest from the others.
func labelPlace(c curve, others []curve) (bestX, bestY float64) {
	halfWidth, best := 4*float64(len(c.name)), -1.0
	for x := plotLeft + halfWidth; x < plotRight-halfWidth; x += 4 {
		for y := plotTop + 10.0; y < plotBottom-10; y += 2 {
			if gap := c.clearance(x, y, halfWidth); gap < 4 || gap > 7 {
				continue
			}
			room := math.Inf(1)
			for _, other := range others {
				room = min(room, other.clearance(x, y, halfWidth))
			}
			if room > best {
				best, bestX, bestY = room, x, y
			}
		}
	}
	return bestX, bestY
}
