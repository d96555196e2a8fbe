package messages

import "strings"

// Clip returns about the first limit bytes of a text, as valid UTF-8 that keeps no frame in memory.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, "\uFFFD"))
}
