package pace

import "time"

// Earliest returns the earlier of two times. The zero time stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// TimeOfDay spells a time that is less than a day away, for events and blockers.
func TimeOfDay(t time.Time) string { return t.UTC().Format(time.TimeOnly + " MST") }
