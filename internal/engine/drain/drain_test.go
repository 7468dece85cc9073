package drain_test

import (
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/drain"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

type bed struct {
	*parttest.Bed
	drainer *drain.Drainer
	// claim is that of the node n1, which has the pod web.
	claim *store.Claim
}

// closing returns a bed in which the removal of a node has begun, and another has room for its pod.
func closing(t *testing.T, reason model.Reason) bed {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1", parttest.Pod("web", 1))
	b.Ready("n2", parttest.Pod("db", 1))
	b.Pass(time.Hour)
	b.Growth.Done(b.Growth.Begin())
	b.Removals.BeginAlone(c, reason)
	c.CountRemoval()
	b.StoreLedger()
	return bed{Bed: b, claim: c, drainer: &drain.Drainer{
		Turn: b.Turn, Cluster: b.Cluster, Ledger: b.Ledger, Claims: b.Claims, Inventory: b.Inventory, Fleet: b.Fleet, Demand: b.Demand,
		Marks: b.Marks, Steering: b.Evictions, Planner: b.Planner, Removals: b.Removals, Moves: b.Moves, Savings: b.Savings, Growth: b.Growth,
	}}
}

// settle lets the drain go as far as it can with no time passing, and with the ledger not stored.
func (b bed) settle() {
	for range 20 {
		b.StoreClaims()
		b.Marks.Keep(b.claim)
		b.TryAll("cluster.")
		b.TryAll("plan.")
		b.Observe()
		b.drainer.Step()
	}
}

// run lets the drain go on for a time, with everything stored.
func (b bed) run(d time.Duration) {
	for range d / (10 * time.Second) {
		b.settle()
		b.StoreLedger()
		b.settle()
		b.Pass(10 * time.Second)
	}
}

// charges counts the evictions of web that a ledger knows of.
func charges(b *parttest.Bed) int {
	return b.Ledger.Rations.Spending(b.Turn.Now).Workloads[model.IDOf("deployment/default/web")].Evictions
}

func TestAWaveWaitsUntilItsChargesAreStored(t *testing.T) {
	b := closing(t, model.Underutilized)
	b.settle()
	b.Expect("charges", charges(b.Bed), 1)
	b.Expect("evictions before the ledger is stored", b.Cluster.Evictions, 0)
	b.StoreLedger()
	b.settle()
	b.Expect("evictions", b.Cluster.Evictions, 1)
	b.Expect("charges that a successor knows of", charges(b.Successor()), 1)
}

func TestAPodThatIsRefusedAndGrantedAgainIsChargedOnce(t *testing.T) {
	b := closing(t, model.Underutilized)
	b.Cluster.Refusal = &model.Blocker{Reason: model.NotEnoughPdb}
	b.run(time.Minute)
	b.Expect("refused more than once", b.Cluster.Evictions > 1, true)
	b.Cluster.Refusal = nil
	b.run(time.Minute)
	b.Expect("evicted", b.Told(effect.Evicted), 1)
	b.Expect("charges", charges(b.Bed), 1)
}

func TestADrainThatSavesNoMoneyChargesNothingAndEndsInTerminating(t *testing.T) {
	b := closing(t, model.Drifted)
	b.run(time.Minute)
	b.Expect("evicted", b.Told(effect.Evicted), 1)
	b.Expect("charges", charges(b.Bed), 0)
	stored := b.Store.Kept[b.claim.Name].Status
	b.Expect("phase", stored.Phase, v1alpha1.Terminating)
	b.Expect("the removal's", stored.Removal.Phase, v1alpha1.Done)
	b.Expect("reason", b.claim.RemovalReason(), model.Drifted)
}

func TestNothingIsEvictedUntilTheReplacementIsReady(t *testing.T) {
	b := closing(t, model.Drifted)
	replacement := b.Launched("n3")
	replacement.Status.Replaces = b.claim.Status.Removal.Move
	b.Boot("n3")
	b.run(time.Minute)
	b.Expect("while it starts", b.claim.Status.Removal.Phase, v1alpha1.Replacing)

	replacement.Enter(v1alpha1.Ready)
	b.Change("n3", func(n *model.Node) { n.State = model.Unready })
	b.run(time.Minute)
	b.Expect("while its node is unready", b.claim.Status.Removal.Phase, v1alpha1.Replacing)
	b.Expect("evictions", b.Cluster.Evictions, 0)

	b.Change("n3", func(n *model.Node) { n.State = model.Ready })
	b.run(time.Minute)
	b.Expect("phase", b.claim.Status.Phase, v1alpha1.Terminating)
	b.Expect("what it replaces once the move is over", b.Store.Kept[replacement.Name].Status.Replaces, "")
}

func TestNothingIsEvictedOnAStaleView(t *testing.T) {
	b := closing(t, model.Drifted)
	b.SetStale(parttest.ErrNoAnswer)
	b.run(time.Minute)
	b.Expect("evictions", b.Cluster.Evictions, 0)
}

func TestAMoveIsCheckedOnAViewNoOlderThanItsReads(t *testing.T) {
	b := closing(t, model.Underutilized)
	b.StoreClaims()
	b.Marks.Keep(b.claim)
	b.Run("cluster.Mark")
	b.drainer.Step()
	b.Cluster.Remove("n2")
	b.Run("cluster.ReadNode")
	b.Observe()
	b.drainer.Step()
	b.Run("plan.recheck")
	b.drainer.Step()
	b.Expect("phase, with the pod's room gone", b.claim.Status.Phase, v1alpha1.Ready)
}

func TestAPodThatLandsBeforeTheMachineIsTerminatedIsEvictedToo(t *testing.T) {
	b := closing(t, model.Drifted)
	b.run(time.Minute)
	b.drainer.TakeBack()
	b.Expect("phase of the empty node", b.claim.Status.Phase, v1alpha1.Terminating)

	b.Change("n1", func(n *model.Node) { n.Pods = []*model.Pod{parttest.Pod("late", 1)} })
	b.drainer.TakeBack()
	b.Expect("phase with the pod", b.claim.Status.Phase, v1alpha1.Draining)
	b.run(time.Minute)
	b.Expect("evictions", b.Cluster.Evictions, 2)
	b.Expect("phase at last", b.claim.Status.Phase, v1alpha1.Terminating)

	b.claim.Machine.TerminatedAt = b.Turn.Now
	b.Change("n1", func(n *model.Node) { n.Pods = []*model.Pod{parttest.Pod("later", 1)} })
	b.drainer.TakeBack()
	b.Expect("phase once the cloud has accepted", b.claim.Status.Phase, v1alpha1.Terminating)
}

func TestADeposedLeaderEvictsNothing(t *testing.T) {
	b := closing(t, model.Underutilized)
	b.settle()
	b.StoreLedger()
	b.drainer.Step()
	b.Successor()
	b.Expect("error", b.Try("cluster.Drain"), adapter.ErrDeposed)
}

func TestAMoveIsNotCheckedBeforeItsNodeIsClosedAndASuccessorWouldKnow(t *testing.T) {
	b := closing(t, model.Drifted)
	checks := func() int {
		b.drainer.Step()
		return b.Asked("cluster.ReadNode")
	}
	b.StoreClaims()
	b.Expect("while it is open", checks(), 0)
	b.Marks.Keep(b.claim)
	b.Run("cluster.Mark")
	b.claim.Touch()
	b.Expect("while a change is not stored", checks(), 0)
	b.StoreClaims()
	b.Expect("checks", checks(), 1)
}

func TestAWaveWaitsUntilItsShortfallsAreStored(t *testing.T) {
	b := closing(t, model.Drifted)
	replica := parttest.Pod("web-2", 1)
	replica.Shape = b.claim.Node.Pods[0].Shape
	b.Ready("n3", parttest.Pod("filler", 3), replica)
	b.settle()
	b.Expect("shortfalls and evictions", []int{len(b.Moves.Shortfalls()), b.Cluster.Evictions}, []int{1, 0})
	b.StoreLedger()
	b.settle()
	b.Expect("evictions", b.Cluster.Evictions, 1)
}
