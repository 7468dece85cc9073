package disrupt

import (
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

func neverReady(pod *model.Pod, _ string) string {
	pod.NotStarted = false
	return "spare"
}

func TestAWaveIsAQuarterOfAWorkloadOverAllDrains(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web web pair")
	b.node("b", "web web web pair")
	b.node("c", "web web")
	b.remove("a", model.Drifted)
	b.remove("b", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("gone", "0 web-01", "0 web-02", "0 pair-04", "15 web-03", "15 web-05", "15 pair-08", "30 web-06", "30 web-07")
}

func TestPodsOfOneBudgetGoInTurn(t *testing.T) {
	b := newBed(t)
	b.node("a", "db db db")
	b.node("b", "db db db db db")
	b.budget("db")
	b.remove("a", model.Underutilized)
	b.run(2 * time.Minute)
	b.expect("gone", "0 db-01", "15 db-02", "30 db-03")
}

func TestAWorkloadWhoseSuccessorsFailLosesOneWaveAndNoMore(t *testing.T) {
	for name, successor := range map[string]func(*model.Pod, string) string{
		"they never become ready": neverReady,
		"they cannot be created":  func(*model.Pod, string) string { return "" },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.successor = successor
			b.node("a", "web web web web")
			for range 3 {
				b.remove("a", model.Drifted)
				b.run(time.Minute)
				b.restart()
				b.run(5 * time.Minute)
				b.expect("rolled back: its drain was not done by its deadline: pod/web-02 belongs to web, which has 3 ready of the 4", "0 web-01")
			}
		})
	}
}

func TestAScaleDownDuringADrainIsNoShortfall(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web")
	b.node("b", "web web")
	b.successor = func(*model.Pod, string) string {
		b.wanted["web"] = 3
		return ""
	}
	b.remove("a", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("gone", "0 web-01", "10 web-02")
}

func TestAnOwnerThatDoesNotSayNeverLosesItsLastReplica(t *testing.T) {
	for _, budgeted := range []bool{false, true} {
		b := newBed(t)
		b.node("a", "db db")
		delete(b.wanted, "db")
		if budgeted {
			// It allows whatever is asked of it, as a budget that covers other pods too may.
			b.budget("db")
		}
		b.successor = func(*model.Pod, string) string { return "" }
		for range 2 {
			b.remove("a", model.Drifted)
			b.run(6 * time.Minute)
			b.expect("rolled back", "0 db-01")
			b.now = b.now.Add(24 * time.Hour)
		}
	}
}

func TestAReplicaWhoseTwinIsStoppingIsNotALoneOne(t *testing.T) {
	b := newBed(t)
	b.node("a", "db")
	*b.node("b", "db").Pods[0] = model.Pod{Name: "db-02", Shape: b.app("db"), Terminating: true, GraceEnds: b.now.Add(20 * time.Second)}
	delete(b.wanted, "db")
	b.remove("a", model.Drifted)
	b.run(time.Minute)
	b.expect("gone", "20 db-01")
}

func TestTheSizeOfAWave(t *testing.T) {
	b := newBed(t)
	b.node("a", "own own own own ill ill")
	b.app("own").Guards.MaxParallel = 9
	for _, pod := range b.node("b", "ill ill ill ill ill ill ill ill ill ill").Pods[2:] {
		pod.Ready = false
	}
	b.remove("a", model.Drifted)
	b.run(time.Minute)
	b.expect("gone", "0 own-01", "0 own-02", "0 own-03", "0 ill-05", "15 own-04", "15 ill-06")
}

func TestAPodWhoseDiskMigratesGoesFirstAndAlone(t *testing.T) {
	b := newBed(t)
	b.node("a", "web db db")
	b.app("db").Guards.MigratesDisk = true
	b.remove("a", model.Drifted)
	b.run(time.Minute)
	b.expect("gone", "0 db-02", "15 db-03", "20 web-01")
}

func TestExpendablePodsGoAfterTheWorkWhoseRoomTheyWouldTake(t *testing.T) {
	b := newBed(t)
	b.node("a", "filler web web")
	b.app("filler").Priority = -100
	b.remove("a", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("gone", "0 web-02", "15 web-03", "20 filler-01")
}

func TestWhereWorkNeedsFreeRoomExpendablePodsGoLastOfAll(t *testing.T) {
	b := newBed(t)
	b.node("a", "filler agent")
	b.app("filler").Priority = -100
	b.app("agent").Tolerations = toleratesAll
	b.remove("a", model.Drifted)
	b.removals["a"].NeedsFreeRoom = true
	b.run(2 * time.Minute)
	b.expect("gone", "0 agent-02", "5 filler-01")
}

func TestADrainThatWillBeForcedLetsLaterTurnsGoInWavesBeforeThat(t *testing.T) {
	stuck := func(force bool) *bed {
		b := newBed(t)
		b.rules.Force = force
		b.node("a", "db db dns dns")
		b.budget("db")
		b.app("dns").Priority = 2_000_000_000
		b.successor = func(pod *model.Pod, _ string) string {
			pod.NotStarted = pod.Shape.Owner != "db"
			return "spare"
		}
		b.remove("a", model.Drifted)
		b.run(6 * time.Minute)
		return b
	}
	stuck(true).expect("gone", "0 db-01", "150 dns-03", "165 dns-04", "300 override", "300 db-02")
	stuck(false).expect("rolled back", "0 db-01")
}

func TestADaemonThatStopsSlowlyIsWaitedFor(t *testing.T) {
	b := newBed(t)
	b.rules.DrainDeadline = 5 * time.Second
	b.stopTime = time.Minute
	b.node("a", "logs")
	b.app("logs").Daemon = true
	b.remove("a", model.Empty)
	b.run(40 * time.Second)
	b.restart()
	b.run(2 * time.Minute)
	b.expect("gone at 90", "30 logs-01")
}

func TestAReplicaThatWasDownBeforeHoldsUpNoWave(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web")
	b.node("b", "web").Pods[0].Ready = false
	b.remove("a", model.Drifted)
	b.run(time.Minute)
	b.expect("gone", "0 web-01", "15 web-02")
}

func TestTheLastReadyReplicaStays(t *testing.T) {
	const undone = "rolled back: its drain was not done by its deadline: pod/web-01 is the last ready replica"
	for name, harm := range map[string]func(*bed){
		"the other is not ready":                 func(b *bed) { b.find("b").Pods[0].Ready = false },
		"the view has missed that":               func(b *bed) { b.freeze(); b.find("b").Pods[0].Ready = false },
		"the other is wanted and does not exist": func(b *bed) { b.find("b").Pods = nil },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.node("a", "web")
			b.node("b", "web")
			b.remove("a", model.Drifted)
			harm(b)
			b.run(6 * time.Minute)
			b.expect(undone)
		})
	}
}

func TestAPodThatHasJustLandedIsGivenTimeIfItsWorkloadHasNoReadyReplica(t *testing.T) {
	b := newBed(t)
	b.successor = neverReady
	for _, name := range []string{"a", "b"} {
		b.node(name, "web").Pods[0].Ready = false
	}
	b.find("a").PodsChanged = b.now
	b.remove("a", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("gone", "60 web-01")
}

func TestAViewThatLagsGetsNoSecondWave(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web web web")
	b.remove("a", model.Drifted)
	b.freeze()
	b.run(10 * time.Second)
	b.restart()
	b.run(20 * time.Second)
	b.expect("", "0 web-01")
}

func TestWhatAnInterruptionTakesCountsAgainstTheWave(t *testing.T) {
	b := newBed(t)
	b.node("a", "web")
	b.node("b", "web web")
	b.node("c", "web web web web web")
	b.interrupt("b", 90*time.Second)
	b.run(7 * time.Second)
	b.remove("a", model.Underutilized)
	b.run(time.Minute)
	b.expect("gone", "0 web-02", "0 web-03", "15 web-01")
}

func TestFitIsCheckedAgainBeforeEachWave(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web")
	b.remove("a", model.Underutilized)
	b.run(5 * time.Second)
	b.find("spare").Allocatable = model.Resources{model.CPU: 1000}
	b.run(55 * time.Second)
	b.node("bought", "")
	b.run(time.Minute)
	b.expect("gone", "0 web-01", "60 web-02")
}

func TestADrainIsRolledBackOnceItsPodsCouldLandOnSpot(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web")
	b.remove("a", model.Drifted)
	b.run(5 * time.Second)
	foreign := b.node("foreign", "")
	foreign.Pool = ""
	foreign.CapacityType = model.Spot
	b.run(time.Minute)
	b.expect("rolled back: pod/web-02 could land on foreign", "0 web-01")
}

func TestADrainDoesNotWaitOutARiskUntilItIsForced(t *testing.T) {
	b := newBed(t)
	b.rules.Force = true
	b.node("a", "web")
	foreign := b.node("foreign", "")
	foreign.Pool = ""
	foreign.CapacityType = model.Spot
	foreign.State = model.Upcoming
	b.remove("a", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("")
	b.run(time.Minute)
	b.expect("rolled back: pod/web-01 could land on foreign")
}

func TestNoWaveBeginsWhileAnotherIsSteered(t *testing.T) {
	b := newBed(t)
	b.node("a", "web")
	b.remove("a", model.Drifted)
	b.steering = Landing
	b.run(10 * time.Second)
	b.steering = Unsteered
	b.run(time.Minute)
	b.expect("gone", "10 web-01")
}

func TestReplicasThatSharedANodeMayFollowEachOther(t *testing.T) {
	b := newBed(t)
	b.keepsApart = true
	b.node("a", "web web")
	b.remove("a", model.Drifted)
	b.run(2 * time.Minute)
	b.expect("gone", "0 web-01", "15 web-02")
}

func TestAConsolidationThatLosesItsRoomBeforeAnyEvictionIsRolledBack(t *testing.T) {
	b := newBed(t)
	b.node("a", "web")
	other := b.node("b", "web").Pods[0]
	b.find("b").Allocatable = model.Resources{model.CPU: 1000}
	other.Ready = false
	b.remove("a", model.Underutilized)
	b.run(5 * time.Second)
	b.find("spare").Allocatable = model.Resources{model.CPU: 1}
	other.Ready = true
	b.run(5 * time.Second)
	b.expect("rolled back: pod/web-01 no longer fits")
}

func TestAConsolidationIsRolledBackOnceAFloorNeedsItsNode(t *testing.T) {
	b := newBed(t)
	b.floor = 2
	b.node("a", "web web")
	b.node("b", "")
	b.remove("a", model.Underutilized)
	b.run(5 * time.Second)
	b.interrupt("b", time.Minute)
	b.run(time.Minute)
	b.expect("rolled back: nodepool/pool keeps at least 2 nodes", "0 web-01")
}

func TestAReplicaThatWasStartingAlreadyIsNoSuccessor(t *testing.T) {
	b := newBed(t)
	b.node("a", "web web")
	b.find("spare").Pods = []*model.Pod{b.pod(b.app("web"))}
	b.run(10 * time.Second)
	b.remove("a", model.Drifted)
	b.run(time.Minute)
	b.expect("gone", "10 web-01", "25 web-02")
}

func TestDaemonsGoLastAndLoadBalancersHaveTheirTime(t *testing.T) {
	b := newBed(t)
	b.node("a", "proxy logs static dns web")
	for _, daemon := range []string{"proxy", "logs", "static"} {
		b.app(daemon).Daemon = true
	}
	b.app("static").Guards.Spared = true
	b.app("proxy").Priority = 2_000_000_000
	b.app("dns").Priority = 2_000_000_000
	b.remove("a", model.Underutilized)
	b.run(time.Minute)
	b.expect("gone at 40", "0 web-05", "5 dns-04", "30 logs-02", "35 proxy-01")
}

func TestANodeThatSomeoneReopensDuringItsDrainGivesLoadBalancersTheirTimeAgain(t *testing.T) {
	b := newBed(t)
	n := b.node("a", "")
	b.remove("a", model.Empty)
	b.run(20 * time.Second)
	n.Mark = model.Open
	b.run(time.Second)
	n.Mark = model.Closed
	b.run(time.Minute)
	b.expect("gone at 51")
}

func TestAnEmptyNodeWaitsForLoadBalancersAndVolumes(t *testing.T) {
	b := newBed(t)
	b.node("a", "")
	b.remove("a", model.Empty)
	b.run(time.Minute)
	b.expect("gone at 30")

	b.lingering = []model.Blocker{{Object: "volume/data", Detail: "is still attached"}}
	b.remove("a", model.Empty)
	b.run(6 * time.Minute)
	b.expect("rolled back: its drain was not done by its deadline: volume/data is still attached")
	if want := []string{"120 volume/data"}; !slices.Equal(b.delays, want) {
		t.Errorf("the drain told of the delays %q, want %q", b.delays, want)
	}
}

func TestAProtectionThatAppearsUndoesTheDrain(t *testing.T) {
	for name, protect := range map[string]func(*bed, *model.Node){
		"on a pod":             func(b *bed, n *model.Node) { n.Pods[1].ProtectedUntil = b.now.Add(time.Hour) },
		"on a terminating pod": func(b *bed, n *model.Node) { n.Pods[0].ProtectedUntil = b.now.Add(time.Hour) },
		"on a daemon":          func(b *bed, _ *model.Node) { b.app("logs").Guards.Pinned = "an annotation" },
		"by a rollout":         func(_ *bed, n *model.Node) { n.Pods[1].Pinned = &model.Blocker{Reason: model.RolloutInProgress} },
		"by being a job":       func(b *bed, _ *model.Node) { b.app("web").Guards.Job = true },
		"on the node":          func(_ *bed, n *model.Node) { n.Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation} },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			n := b.node("a", "web web logs")
			b.app("logs").Daemon = true
			b.remove("a", model.Underutilized)
			b.run(time.Second)
			protect(b, n)
			b.run(time.Minute)
			b.expect("rolled back: it is protected now", "0 web-01")
		})
	}
}

func TestAnInterruptionWaitsForNoNeighbour(t *testing.T) {
	interrupted := func(left time.Duration) *bed {
		b := newBed(t)
		b.node("a", "web web scratch job db db logs")
		b.app("scratch").Guards.LocalStorage = "cache"
		b.app("job").Guards.Pinned = "an annotation"
		b.app("logs").Daemon = true
		b.budget("db")
		b.interrupt("a", left)
		b.run(3 * time.Minute)
		return b
	}
	interrupted(90*time.Second).expect("gone",
		"0 override: pod/scratch-03 would lose the data", "0 web-01", "0 web-02", "0 scratch-03", "0 db-05", "15 db-06", "90 job-04", "95 logs-07")
	interrupted(0).expect("gone", "0 override", "0 web-01", "0 web-02", "0 scratch-03", "0 job-04", "0 db-05", "0 db-06", "30 logs-07")
}

func TestAHardLifetimeOverridesProtectionsAfterItsGrace(t *testing.T) {
	hard := func(reason model.Reason, due time.Duration) *bed {
		b := newBed(t)
		b.rules.TerminationGracePeriod = new(time.Hour)
		b.node("a", "job job db").DueSince = b.now.Add(-due)
		b.app("job").Guards.Pinned = "an annotation"
		b.budget("db")
		b.wanted["db"] = 2
		b.remove("a", reason)
		b.run(6 * time.Minute)
		return b
	}
	hard(model.Expired, time.Hour).expect("gone", "0 override", "0 job-01", "15 job-02", "300 db-03")
	hard(model.Expired, time.Minute).expect("abandoned: pod/job-01 refuses eviction")
	hard(model.Underutilized, time.Hour).expect("abandoned: pod/job-01 refuses eviction")
}

func TestARetirementCanBeTakenBack(t *testing.T) {
	b := newBed(t)
	n := b.node("a", "web web")
	n.Retiring = true
	b.remove("a", model.Retired)
	b.run(5 * time.Second)
	n.Retiring = false
	b.run(time.Minute)
	b.expect("rolled back: it is no longer to be retired", "0 web-01")
}

func TestARemovalStoredWithoutAPhaseGetsOne(t *testing.T) {
	for evicting, want := range map[bool]v1alpha1.MovePhase{false: v1alpha1.Cordoning, true: v1alpha1.Evicting} {
		removal := v1alpha1.Removal{Evicting: evicting}
		Migrate(&removal)
		if removal.Phase != want || removal.Evicting {
			t.Errorf("with evicting %v, got %+v", evicting, removal)
		}
	}
}
