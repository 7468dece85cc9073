package scenario

import (
	"strings"
	"testing"
)

func TestAnExpectedLineMustBeAbleToFail(t *testing.T) {
	for entry, want := range map[string]string{
		"{max: 1}":                      "line is required",
		"{line: evict, min: 0}":         "min must be at least 1",
		"{line: evict, max: 0}":         "max must be at least 1",
		"{line: evict, min: 3, max: 2}": "max must be at least 3",
	} {
		_, err := Parse("test.yaml", []byte(file("duration: 1h, expect: {trace: ["+entry+"]}")), machines)
		if err == nil || !strings.Contains(err.Error(), "spec.expect.trace[0]: "+want) {
			t.Errorf("%s gave %v, want %q", entry, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	const line = "  ScaleDownFailed node/a Empty: the node stays after all"
	for pattern, want := range map[Pattern]bool{
		"ScaleDownFailed":              true,
		"ScaleDownFailed Empty node/a": true,
		"ScaleDownFailed Drifted":      false,
		"ScaleDown":                    false,
		"Empty":                        false,
	} {
		if got := pattern.Matches(line); got != want {
			t.Errorf("%q matches: %t, want %t", pattern, got, want)
		}
	}
}
