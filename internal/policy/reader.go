package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// reader turns a policy's text into values, and keeps the first error.
type reader struct {
	err   error
	notes []string
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) note(text string) { r.notes = append(r.notes, text) }

func (r *reader) duration(key, text string, fallback time.Duration) time.Duration {
	if text == "" {
		return fallback
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		r.fail(fmt.Errorf("%s is %q, not a length of time such as 90s or 5m", key, text))
	}
	return d
}

func (r *reader) oneOf(key, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		r.fail(fmt.Errorf("%s is %q, not one of %s", key, value, strings.Join(allowed, ", ")))
	}
}

// settings are the keys of a target or a strategy. Those that are left were never asked for.
type settings struct {
	*reader
	left map[string]string
}

func (s settings) has(key string) bool { return s.left[key] != "" }

func (s settings) take(key string) string {
	defer delete(s.left, key)
	return s.left[key]
}

func (s settings) flag(key string) bool {
	text := s.take(key)
	on, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		s.fail(fmt.Errorf("%s is %q, not true or false", key, text))
	}
	return on
}

func (s settings) number(key string, fallback float64) float64 {
	text := s.take(key)
	if text == "" {
		return fallback
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		s.fail(fmt.Errorf("%s is %q, not a number", key, text))
	}
	return number
}

func (s settings) whole(key string, least, fallback int) int {
	number := s.number(key, float64(fallback))
	if number != math.Trunc(number) || number < float64(least) || number > maxNodes {
		s.fail(fmt.Errorf("%s is %v, not a whole number from %d to %d", key, number, least, maxNodes))
	}
	return int(number)
}
