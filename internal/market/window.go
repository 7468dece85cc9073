package market

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/neap/neap/api/v1alpha1"
)

// isOpen reports whether a valid window holds the moment: from its opening, up to but not at its end.
func isOpen(w v1alpha1.Window, now time.Time) bool {
	if w.Schedule == "" {
		return true
	}
	schedule, err := parseSchedule(w)
	if err != nil {
		return false
	}
	opening := schedule.Next(now.Add(-w.Duration.Duration.Duration))
	return !opening.IsZero() && !opening.After(now)
}

func parseSchedule(w v1alpha1.Window) (cron.Schedule, error) {
	// The library would take a zone from the text, and panics on one with nothing after it.
	if strings.Contains(w.Schedule, "=") || strings.HasPrefix(strings.TrimSpace(w.Schedule), "@every") {
		return nil, errors.New("must be five cron fields or a word such as @daily; a zone goes in timeZone")
	}
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("timeZone %q is not an IANA name such as Europe/Berlin", w.TimeZone)
	}
	return cron.ParseStandard("CRON_TZ=" + zone.String() + " " + w.Schedule)
}
