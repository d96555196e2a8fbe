// Package scale has only tests, behind the build tag "scale": they run real node
// processes for long, in numbers, or under ten times the usual work. See docs/scale.md.
package scale
