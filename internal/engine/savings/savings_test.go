package savings

import (
	"testing"
	"time"
)

var timers = Timers{Settle: time.Minute, Pause: time.Minute, LongestPause: 20 * time.Minute}

// play runs one move that is to save 1, and returns what it did save and when it was over.
func play(t *testing.T, b *Book, now time.Time, meanwhile func()) (float64, time.Time) {
	t.Helper()
	b.Begin("move", "general", []string{"a", "b"}, 1, now)
	b.Evicted("move", "web")
	if over := b.Step(map[string]bool{"move": true}, now.Add(time.Hour)); len(over) > 0 {
		t.Fatalf("%+v is over while its node drains", over)
	}
	meanwhile()
	now = now.Add(time.Hour + timers.Settle)
	over := b.Step(nil, now)
	if len(over) != 1 {
		t.Fatalf("got %+v", over)
	}
	return over[0].Realised, now
}

func TestWhatAMoveAnswersFor(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*Book)
		realised  float64
		backsOff  bool
	}{
		"nothing":                        {func(*Book) {}, 1, false},
		"a machine for another workload": {func(b *Book) { b.BoughtFor("db", 1) }, 1, false},
		"one for its successor, no more": {func(b *Book) { b.BoughtFor("web", 0.25); b.BoughtFor("web", 1) }, 0.75, false},
		"one more replacement":           {func(b *Book) { b.Added("move", 0.75) }, 0.25, true},
		"a node that stays":              {func(b *Book) { b.Stays("move", 1.5) }, -0.5, true},
		"both that stay":                 {func(b *Book) { b.Stays("move", 1.5); b.Stays("move", 1.5) }, 0, true},
	} {
		b := New(timers)
		realised, now := play(t, b, time.Unix(0, 0), func() { test.meanwhile(b) })
		if realised != test.realised || len(b.Halts(now)) > 0 != test.backsOff {
			t.Errorf("%s: saves %v, with the halts %+v", name, realised, b.Halts(now))
		}
	}
}

func TestTheBackOffGrowsAcrossRestartsUntilAMovePays(t *testing.T) {
	b := New(timers)
	now := time.Unix(0, 0)
	for i, minutes := range []time.Duration{1, 4, 16, 20, 0, 1} {
		_, now = play(t, b, now, func() {
			if minutes > 0 {
				b.Added("move", 1)
			}
		})
		stored := b.Accounts()
		b = New(timers)
		b.Inherit(stored)
		if got := max(b.Accounts()["general"].Until.Sub(now), 0); got != minutes*time.Minute {
			t.Errorf("move %d: backs off for %s", i, got)
		}
	}
	if a := b.Accounts()["general"]; a.Planned != 6 || a.Realised != 1 {
		t.Errorf("got %+v", a)
	}
}

func TestAMoveThatPaysDuringABackOffEndsIt(t *testing.T) {
	for planned, lifted := range map[float64]bool{0.5: false, 2: true} {
		b := New(timers)
		now := time.Unix(0, 0)
		b.Inherit(map[string]Account{"general": {Misses: 3, Owed: 1, Until: now.Add(timers.LongestPause)}})
		b.Begin("move", "general", []string{"a"}, planned, now)
		now = now.Add(timers.Settle)
		b.Step(nil, now)
		if halts := b.Halts(now.Add(timers.Pause)); len(halts) == 0 != lifted {
			t.Errorf("after a saving of %v the halts are %+v", planned, halts)
		}
	}
}

func TestTheBackOffGrowsFasterWhileMovesAreUndone(t *testing.T) {
	b := New(timers)
	now := time.Unix(0, 0)
	for i, minutes := range []time.Duration{1, 16, 20} {
		_, now = play(t, b, now, func() { b.Stays("move", 1) })
		if got := b.Accounts()["general"].Until.Sub(now); got != minutes*time.Minute {
			t.Errorf("move %d: backs off for %s", i, got)
		}
	}
}

func TestAMoveThatOnlyTakesBackAMissDoesNotShortenTheNextBackOff(t *testing.T) {
	b := New(timers)
	now := time.Unix(0, 0)
	for i, minutes := range []time.Duration{1, 4, 16} {
		_, now = play(t, b, now, func() { b.Added("move", 2) })
		if got := b.Accounts()["general"].Until.Sub(now); got != minutes*time.Minute {
			t.Errorf("cycle %d: backs off for %s", i, got)
		}
		_, now = play(t, b, now, func() {})
	}
}

func TestASavingLastsUntilItsRoomWouldHaveBeenUsedOrEmptied(t *testing.T) {
	b := New(timers)
	_, now := play(t, b, time.Unix(0, 0), func() { b.Grown("general", 0.2, time.Unix(0, 0)) })
	after := func(hours int, want float64) {
		t.Helper()
		now = now.Add(time.Duration(hours) * time.Hour)
		if got := b.Accounts()["general"].Total.By(now); got < want-1e-9 || got > want+1e-9 {
			t.Errorf("saved %v, want %v", got, want)
		}
	}
	after(10, 8)
	b.Grown("other", 5, now)
	b.Grown("general", 0.3, now)
	after(2, 9)
	b.Emptied("general", 0.5, now)
	after(4, 10)
	b.Grown("general", 7, now)
	after(100, 10)
	if moves := b.Moves(); len(moves) != 1 || !moves[0].Over || moves[0].Evictions != 1 {
		t.Errorf("the moves are %+v", moves)
	}
}
