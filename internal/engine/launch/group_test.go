package launch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// withGroup returns a bed whose pool has an empty group of at most three, which delivers nothing by itself.
func withGroup(t *testing.T, timers pace.Timers) *parttest.Bed {
	b := parttest.New(t, parttest.Options{Timers: timers})
	medium := fake.Default()[1]
	b.Cloud.AddGroup(cloud.Group{Name: "workers", Pool: "a", Max: 3, Template: fake.TemplateOf(medium, medium.Offerings[0])})
	b.Cloud.HoldDelivery("workers", true)
	b.List()
	return b
}

func requestMember(b *parttest.Bed) *store.Claim {
	key := parttest.Medium
	key.Group = "workers"
	return b.Claims.New("a", "", key, v1alpha1.Requested)
}

func setTarget(b *parttest.Bed, target int) {
	b.Expect("error", b.Cloud.UpdateGroup("workers", func(g *cloud.Group) { g.Target = target }), nil)
}

// resizes lists the targets, from and to, of every call so far.
func resizes(b *parttest.Bed) string {
	var all []string
	for _, call := range b.Cloud.Calls(fake.OpGrow, fake.OpGrowAtomically, fake.OpCancel) {
		all = append(all, fmt.Sprint(call.From, ">", call.To))
	}
	return strings.Join(all, " ")
}

func TestAGrowthIsRepeatedAsItWasAndTheNextWaitsForIt(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	requestMember(b)
	requestMember(b)
	b.Cloud.LoseNextReply(fake.OpGrow)
	settle(b)
	requestMember(b)
	settle(b)
	b.Expect("calls", resizes(b), "0>2")
	b.Expect("may terminate", b.Groups.MayTerminate("workers"), false)

	b.Pass(b.Turn.Timers.Retry)
	settle(b)
	b.Expect("calls", resizes(b), "0>2 0>2 2>3")
	b.Expect("may terminate", b.Groups.MayTerminate("workers"), true)
}

func TestAGroupGrowsFromWhereATerminationLeftIt(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	setTarget(b, 2)
	b.List()
	termination := b.Groups.BeginTermination("workers")
	requestMember(b)
	settle(b)
	b.Expect("calls during the termination", resizes(b), "")
	setTarget(b, 1)
	termination.End(true, true)
	settle(b)
	b.Expect("calls", resizes(b), "1>2")
}

func TestAfterAConflictTheGroupIsAskedAgainFromItsListedTarget(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	setTarget(b, 1)
	b.List()
	c := requestMember(b)
	setTarget(b, 0)
	settle(b)
	b.Expect("calls before a new listing", resizes(b), "1>2")

	b.Pass(b.Turn.Timers.ListLag)
	b.List()
	settle(b)
	b.Expect("calls", resizes(b), "1>2 0>1")
	b.Expect("phase", c.Status.Phase, v1alpha1.Launched)
}

func TestAListedTargetThatTrailsAGrowthIsNotBelievedByAnyLeader(t *testing.T) {
	for _, crash := range []bool{false, true} {
		b := withGroup(t, pace.Timers{ListLag: 7 * time.Minute})
		requestMember(b)
		settle(b)
		setTarget(b, 0)
		if crash {
			b = b.Successor()
		}
		b.ExpectAfter(7*time.Minute, "following the list", func() bool {
			b.List()
			return b.Groups.Size("workers") == 0
		})
	}
}

func TestAGroupIsNotAskedForMoreThanItsMaximum(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	for range 5 {
		requestMember(b)
	}
	settle(b)
	b.Expect("calls", resizes(b), "0>3")
	b.Expect("claims", len(b.Store.Kept), 3)
}

func TestAMachineIsCancelledOnlyOnceThatIsStoredAndTheViewIsTrusted(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	c := requestMember(b)
	settle(b)
	b.Removals.GiveUp(c, model.NoLongerNeeded)
	stepOnly(b)
	b.Expect("calls before it is stored", b.Asked("cloud.Cancel"), 0)
	b.SetStale(parttest.ErrNoAnswer)
	settle(b)
	b.Expect("calls on a stale view", resizes(b), "0>1")
	b.SetStale(nil)
	settle(b)
	b.Expect("calls", resizes(b), "0>1 1>0")
	b.Expect("claims", len(b.Store.Kept), 0)
}

func TestADeliveredMachineGoesToAClaimThatStillWantsIt(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	cancelled := requestMember(b)
	wanted := requestMember(b)
	settle(b)
	b.Removals.GiveUp(cancelled, model.NoLongerNeeded)
	delivered := b.Cloud.Deliver("workers", 1)
	b.List()
	b.Expect("its machine", wanted.Status.ProviderID, delivered[0].ID)
}
