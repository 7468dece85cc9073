package removal_test

import (
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// replacing returns the claim of a closed node, and one that has been requested to replace it.
func replacing(b *parttest.Bed, reason model.Reason) (old, replacement *store.Claim) {
	old = b.Ready("n1")
	b.Removals.BeginAlone(old, reason)
	replacement = b.Requested()
	replacement.Status.Replaces = old.Status.Removal.Move
	return old, replacement
}

func TestOnlyAMachineWithNoNodeIsGivenUpWithNoDrain(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Replace: 7 * time.Minute}})
	requested := b.Requested()
	launched := b.Launched("n1")
	joined := b.Launched("n2")
	b.Boot("n2")
	ready := b.Ready("n3")
	for _, c := range b.Claims.All() {
		b.Removals.GiveUp(c, model.NoLongerNeeded)
	}
	b.Expect("requested", requested.Dropped(), true)
	b.Expect("launched", launched.Status.Phase, v1alpha1.Terminating)
	b.Expect("ready", ready.Status.Phase, v1alpha1.Ready)
	b.Expect("joined", joined.Closing(), true)
	b.Expect("its time to be cordoned", joined.Status.Removal.Deadline.Sub(b.Turn.Now), 7*time.Minute)

	b.Removals.Reopen(joined, 0, "work has landed")
	b.Expect("reopened before it had its labels", joined.Status.Phase, v1alpha1.Launched)
}

func TestALostReplacementReopensItsNodeAndKeepsItForAPause(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Undo: 7 * time.Second}})
	old, replacement := replacing(b, model.Drifted)
	b.Growth.Done(b.Growth.Begin())
	b.Removals.Lose(replacement, model.OfferingUnavailable)
	b.Expect("phase", old.Status.Phase, v1alpha1.Ready)
	b.Expect("a new plan", b.Growth.Due(b.Turn.Now), true)
	b.ExpectAfter(7*time.Second, "the end of the pause", func() bool { return b.Backoffs.Removal(old.Name) == nil })
}

func TestAMoveThatIsCalledOffDropsOnlyTheReplacementsNotAskedFor(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	old, unasked := replacing(b, model.Drifted)
	launched := b.Launched("n2")
	launched.Status.Replaces = unasked.Status.Replaces
	b.Removals.Abandon(unasked.Status.Replaces, 0, "waiting work needs the node")
	b.Expect("dropped", unasked.Dropped(), true)
	b.Expect("the launched one", launched.Status.Phase, v1alpha1.Launched)
	b.Expect("paused", b.Backoffs.Removal(old.Name) != nil, false)
}

func TestAMoveThatIsForcedOrHasEvictedIsNotAbandoned(t *testing.T) {
	for reason, evicting := range map[model.Reason]bool{model.Unhealthy: false, model.Drifted: true} {
		b := parttest.New(t, parttest.Options{})
		old, replacement := replacing(b, reason)
		if evicting {
			old.Status.Removal.Phase = v1alpha1.Evicting
		}
		b.Removals.Lose(replacement, model.OfferingUnavailable)
		b.Expect(string(reason), old.Status.Phase, v1alpha1.Draining)
	}
}
