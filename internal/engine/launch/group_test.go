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

func TestAGrowthThatIsNeverAnsweredIsRecognisedInTheList(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	c := requestMember(b)
	b.Cloud.LoseNextReply(fake.OpGrow)
	settle(b)
	b.Pass(b.Turn.Timers.Launch + b.Turn.Timers.ListLag)
	b.List()
	settle(b)
	b.Expect("phase", c.Status.Phase, v1alpha1.Launched)
	b.Expect("calls", resizes(b), "0>1")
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

func TestAListThatLagsDoesNotUndoARefusedCancellation(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	c := requestMember(b)
	settle(b)
	b.Removals.GiveUp(c, model.NoLongerNeeded)
	b.Cloud.FailNext(fake.OpCancel, cloud.ErrConflict)
	settle(b)
	setTarget(b, 0)
	b.List()
	b.Expect("dropped", c.Dropped(), false)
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

func TestAMachineThatAGroupStartsByItselfServesAClaimThatHasYetToAsk(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	c := requestMember(b)
	setTarget(b, 1)
	b.Cloud.Deliver("workers", 1)
	b.List()
	b.Expect("claims", len(b.Claims.All()), 1)
	b.Expect("has the machine", c.Status.ProviderID != "", true)
}

func TestAGroupIsNotGrownForAFloorWhileItMayReplaceALostMember(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	setTarget(b, 1)
	lost := b.Cloud.Deliver("workers", 1)[0]
	b.List()
	b.Removals.Terminate(b.Claims.OfInstance(lost.ID), model.InstanceGone)
	c := requestMember(b)
	c.Spec.Reason = string(model.BelowFloor)
	b.Groups.Step()
	b.Expect("asks for a floor", c.Status.Attempt != nil, false)
	c.Spec.Reason = ""
	b.Groups.Step()
	b.Expect("asks for pods", c.Status.Attempt != nil, true)
}

func TestAListingDuringAnUnansweredGrowthIsNotFollowed(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	requestMember(b)
	b.Cloud.LoseNextReply(fake.OpGrow)
	settle(b)
	b.Pass(b.Turn.Timers.ListLag)
	b.List()
	b.Expect("size", b.Groups.Size("workers"), 1)
}

func TestAMemberTakesNoClaimFromAGrowthThatIsYetToHappen(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	c := requestMember(b)
	arm(b)
	b.Cloud.AddInstance(cloud.Instance{ID: "stand-in", State: cloud.Running, Group: "workers"})
	b.List()
	b.Expect("its machine", c.Status.ProviderID, "")
}

func TestAfterAnUnansweredTerminationAGroupWaitsForAListing(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	setTarget(b, 2)
	b.List()
	b.Groups.BeginTermination("workers").End(false, true)
	requestMember(b)
	settle(b)
	b.Expect("calls", resizes(b), "")
	b.List()
	settle(b)
	b.Expect("calls after a listing", resizes(b), "2>3")
}

func TestAGangIsAskedForByItselfAndAllAtOnce(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	requestMember(b).Status.Gangs = []string{"job"}
	requestMember(b)
	requestMember(b).Status.Gangs = []string{"job"}
	settle(b)
	b.Expect("calls", b.Cloud.Calls(fake.OpGrow, fake.OpGrowAtomically), []fake.Call{
		{Op: fake.OpGrowAtomically, Target: "workers", From: 0, To: 2},
		{Op: fake.OpGrow, Target: "workers", From: 2, To: 3},
	})
}

func TestTheMachineOfAMissingGroupIsGivenUpAndLaterNoLongerCounted(t *testing.T) {
	b := withGroup(t, pace.Timers{ListLag: 7 * time.Minute, Unlisted: 20 * time.Minute})
	c := requestMember(b)
	settle(b)
	b.Cloud.RemoveGroup("workers")
	b.List()
	b.ExpectAfter(7*time.Minute, "giving its machine up", func() bool {
		b.List()
		return !c.Coming()
	})
	b.ExpectAfter(13*time.Minute, "no longer counting it", func() bool {
		b.List()
		return c.Dropped()
	})
}

func TestAGroupThatNeapMadeIsDeletedOnceEmptyButNotUnderAPlanOrAStaleView(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	b.Expect("error", b.Cloud.UpdateGroup("workers", func(g *cloud.Group) { g.Created = true }), nil)
	deleted := func() bool {
		b.List()
		return b.Asked("cloud.DeleteGroup") > 0
	}
	b.List()
	b.Pass(b.Turn.Timers.EmptyGroup)
	b.Growth.Gate.Enter()
	b.Expect("during a plan", deleted(), false)
	b.Growth.Gate.Succeed()
	b.SetStale(parttest.ErrNoAnswer)
	b.Expect("on a stale view", deleted(), false)
	b.SetStale(nil)
	c := requestMember(b)
	b.Expect("with a claim", deleted(), false)
	c.Drop()
	b.List()
	b.ExpectAfter(b.Turn.Timers.EmptyGroup, "the deletion", deleted)
	b.Expect("closed to plans", b.Groups.Deleting("workers"), true)
}
