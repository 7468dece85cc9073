package backoff_test

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func TestAPauseDoublesToItsLongestAndStartsOverInTheEnd(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{Backoff: time.Minute, BackoffMax: 3 * time.Minute})
	b := backoff.New(l.Turn)
	lifted := func() bool { return b.Offering(parttest.Medium) == nil }
	for _, minutes := range []time.Duration{1, 2, 3, 3} {
		b.ForgetOld()
		b.FailOffering(parttest.Medium, "broken")
		l.Pass(10 * time.Second)
		b.FailOffering(parttest.Medium, "more of the same")
		l.ExpectAfter(minutes*time.Minute-10*time.Second, "the end of the pause", lifted)
	}
	l.Pass(19 * time.Minute)
	b.ForgetOld()
	b.FailOffering(parttest.Medium, "broken")
	l.ExpectAfter(time.Minute, "the end of a first pause", lifted)
}

func TestAGroupIsAvoidedAsAWholeAndNeverForLonger(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{Avoid: time.Minute})
	b := backoff.New(l.Turn)
	for range 2 {
		b.Avoid(model.Key{Group: "workers", Zone: "zone-a"}, "sold out")
		l.Expect("avoided", b.Offerings(), []model.Key{{Group: "workers"}})
		l.ExpectAfter(time.Minute, "the other zone", func() bool { return b.Offering(model.Key{Group: "workers", Zone: "zone-b"}) == nil })
	}
	l.Expect("still listed", len(b.Offerings()), 0)
}

func TestAChangeOfPoolsLiftsOnlyTheBackoffsOfWholePools(t *testing.T) {
	l := parttest.NewLoop(t, pace.Timers{})
	b := backoff.New(l.Turn)
	spot := backoff.CapacityType{Pool: "a", Type: model.Spot}
	b.FailCapacityType(spot, "refused")
	b.FailReplacements("a", "never joined")
	b.FailOffering(parttest.Medium, "never joined")
	b.FailGang("job", model.Blocker{})
	inForce := func() []bool {
		return []bool{b.CapacityType(spot) != nil, b.Replacements("a") != nil, b.Offering(parttest.Medium) != nil, b.Gang("job") != nil}
	}
	l.Expect("before", inForce(), []bool{true, true, true, true})
	b.PoolsChanged()
	l.Expect("after", inForce(), []bool{false, false, true, true})
}
