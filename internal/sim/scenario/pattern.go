package scenario

import "strings"

// Pattern selects lines of the trace. Its first word is the first of the line, after the time: the kind
// of an event, or a verb such as evict. Each other word must be part of the line, in any order.
type Pattern string

// Matches reports whether the pattern selects a line, given without its time.
func (p Pattern) Matches(line string) bool {
	kind, words, _ := strings.Cut(strings.TrimSpace(string(p)), " ")
	first, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	if kind != first {
		return false
	}
	for word := range strings.FieldsSeq(words) {
		if !strings.Contains(rest, word) {
			return false
		}
	}
	return true
}
