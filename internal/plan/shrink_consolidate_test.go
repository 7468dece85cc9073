package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// snug has a node whose pods fit elsewhere in one way only: the large one must go to the fuller node.
func snug() *fleet {
	f := newFleet()
	f.Offerings = f.Offerings[2:3]
	for app, millicores := range map[string]int64{"db": 5000, "queue": 6000, "large": 2000, "small": 1500} {
		f.app(app).Requests[model.CPU] = millicores
	}
	f.app("db").Guards.Bare, f.app("queue").Guards.Bare = true, true
	f.node("a", 8, "db")
	f.node("b", 8, "queue")
	f.node("c", 8, "large small small")
	return f
}

func TestSteeringFreesANodeThatTheSchedulerWouldNot(t *testing.T) {
	for _, steers := range []bool{false, true} {
		f := snug()
		f.SteersMoves = steers
		if p := f.plan(t); (len(p.Remove) == 1) != steers || len(p.Launch) > 0 {
			t.Errorf("steering is %t: %s", steers, outcome(p))
		}
	}
}

func TestScansWithinABudgetEndNearTheBound(t *testing.T) {
	for seed := range uint64(2) {
		f := halfEmptyFleet(seed, 6+2*int(seed), 12, 0.12)
		f.SteersMoves = true
		f.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 2}}}
		p := f.plan(t)
		for round := 0; len(p.Remove) > 0; round++ {
			if p.Cost.After >= p.Cost.Before || len(p.Remove) > 2 || round > 10 {
				t.Fatalf("seed %d, round %d: %s goes from %.2f to %.2f", seed, round, outcome(p), p.Cost.Before, p.Cost.After)
			}
			f.apply(p)
			p = f.plan(t)
		}
		if p.Cost.After > 1.15*p.Cost.LowerBound {
			t.Errorf("seed %d: came to rest at %.2f, with a bound of %.2f", seed, p.Cost.After, p.Cost.LowerBound)
		}
	}
}

func TestSeveralNodesAreReplacedByOneThoughTheBudgetLetsOneGoAtATime(t *testing.T) {
	// Each small machine wastes the room that a second pod would nearly fit in.
	scattered := func() *fleet {
		f := newFleet()
		f.SteersMoves = true
		f.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 1}}}
		f.app("web").Requests[model.CPU] = 1200
		for _, name := range []string{"a", "b", "c"} {
			f.node(name, 2, "web")
		}
		return f
	}
	f := scattered()
	var steps []string
	for p := f.plan(t); len(p.Remove) > 0 && len(steps) < 5; p = f.plan(t) {
		steps = append(steps, fmt.Sprintf("+%d -%d", len(p.Launch), len(p.Remove)))
		f.apply(p)
	}
	if got := strings.Join(steps, ", "); got != "+1 -1, +0 -1, +0 -1" || len(f.Nodes) != 1 {
		t.Errorf("the steps are %s, and leave %d nodes", got, len(f.Nodes))
	}

	for name, change := range map[string]func(*fleet){
		"demand that drifts":                 func(f *fleet) { f.expect(model.Outlook{Drift: 0.01}) },
		"a budget by the hour":               func(f *fleet) { f.pool.Disruption.Budgets[0].PerHour = &model.Share{Value: 1} },
		"a budget that a schedule will open": func(f *fleet) { f.pool.Disruption.BudgetsToCome = true },
		"lone replicas, which could not move back": func(f *fleet) {
			f.pool.Disruption.Ration = &model.Ration{LoneReplica: 1}
			for _, n := range f.Nodes {
				f.app(n.Name).Requests[model.CPU] = 1200
				n.Pods[0] = f.pod(n.Name)
			}
		},
		"a ration for two of the three": func(f *fleet) {
			f.pool.Disruption.Ration = &model.Ration{PerReplica: 1}
			f.spend("web", 1, 3)
		},
	} {
		f := scattered()
		change(f)
		if p := f.plan(t); len(p.Launch) > 0 {
			t.Errorf("with %s: %s", name, outcome(p))
		}
	}
}

func TestRandomSteeredPlansPassTheVerifier(t *testing.T) {
	moving := 0
	for seed := range uint64(wornScenes / 3) {
		s := wornScene(seed)
		s.Destination = false
		s.SteersMoves = true
		p := Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %s: %v", seed, outcome(p), err)
		}
		if strings.Contains(outcome(p), ":"+string(model.Underutilized)) {
			moving++
		}
	}
	if moving < wornScenes/30 {
		t.Errorf("only %d plans consolidate", moving)
	}
}

// roomyPair has a node with one pod, and another that has room for it and must stay.
func roomyPair() *fleet {
	f := newFleet()
	f.SteersMoves = true
	f.pool.Disruption.Ration = &model.Ration{PerReplica: 2, LoneReplica: 1}
	f.node("a", 2, "web")
	f.node("b", 4, "db db db").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
	return f
}

func (f *fleet) spend(app string, evictions, replicas int) {
	f.History.Spending.Workloads = map[model.WorkloadID]model.Spent{
		model.IDOf(f.app(app).Workload()): {Evictions: evictions, Replicas: replicas, Renews: f.Now.Add(time.Hour)},
	}
}

func (f *fleet) expect(outlook model.Outlook) {
	f.History.Outlooks = map[string]model.Outlook{"general": outlook}
}

func TestWhatAMoveMustOutlast(t *testing.T) {
	const goes = "-a:Underutilized"
	dearer := func(f *fleet) {
		f.Nodes = nil
		f.node("a", 2, "web web").Price *= 1.3
	}
	for _, test := range []struct {
		name, want string
		change     func(*fleet)
	}{
		{"still demand", goes, func(*fleet) {}},
		{"room that was needed of late", "a:RoomInDemand", func(f *fleet) {
			f.Nodes[1].Pods[0] = f.pod("web")
			f.expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"room beyond that", goes, func(f *fleet) {
			f.node("c", 4, "web").Pinned = f.Nodes[1].Pinned
			f.expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"the same for a lone replica", "a:NotWorthDisruption", func(f *fleet) {
			f.node("c", 4, "db").Pinned = f.Nodes[1].Pinned
			f.expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"a small saving under still demand", "+m4-2 " + goes, dearer},
		{"the same under demand that drifts", "a:NotWorthDisruption", func(f *fleet) {
			dearer(f)
			f.expect(model.Outlook{Drift: 0.1})
		}},
		{"a node that is about to expire", "a:NotWorthDisruption", func(f *fleet) {
			f.pool.Disruption.ExpireAfter = time.Hour
			f.Nodes[0].Created = f.Now.Add(-50 * time.Minute)
		}},
		{"a lone replica that was evicted today", "a:RationSpent", func(f *fleet) { f.spend("web", 1, 1) }},
		{"the same at the destination", goes, func(f *fleet) {
			f.spend("web", 1, 1)
			f.Destination = true
		}},
		{"a ration of none, which no wait lifts", "a:RationSpent", func(f *fleet) {
			f.pool.Disruption.Ration.LoneReplica = 0
			f.Destination = true
		}},
		{"the last of a ration", goes, func(f *fleet) {
			f.Nodes[1].Pods[0] = f.pod("web")
			f.spend("web", 3, 2)
		}},
		{"one past it", "a:RationSpent", func(f *fleet) {
			f.Nodes[1].Pods[0] = f.pod("web")
			f.spend("web", 4, 2)
		}},
		{"a workload that has shrunk since", goes, func(f *fleet) {
			f.Nodes[1].Pods[0] = f.pod("web")
			f.spend("web", 4, 5)
		}},
		{"a ration that the ledger had no room for", "a:RationSpent", func(f *fleet) { f.History.Spending.UnknownUntil = f.Now.Add(time.Minute) }},
		{"drift, which has no ration", "-a:Drifted", func(f *fleet) {
			f.spend("web", 1, 1)
			f.Nodes[0].Due = model.Drifted
		}},
		{"a job", "a:BlockedByOnCompletionPod", func(f *fleet) { f.app("web").Guards.Job = true }},
		{"a job in a pool that evicts them", goes, func(f *fleet) {
			f.app("web").Guards.Job = true
			f.pool.Disruption.EvictJobs = true
		}},
		{"a job on a drifted node", "-a:Drifted", func(f *fleet) {
			f.app("web").Guards.Job = true
			f.Nodes[0].Due = model.Drifted
		}},
		{"room beside jobs alone", "a:NoPlaceToMovePods", func(f *fleet) { f.app("db").Guards.Job = true }},
		{"a successor that is larger than its pod", "a:NoPlaceToMovePods", func(f *fleet) { f.app("web").Shrunk = model.Resources{model.CPU: 500} }},
	} {
		f := roomyPair()
		test.change(f)
		words := slices.DeleteFunc(strings.Fields(outcome(f.plan(t))), func(word string) bool {
			return strings.HasSuffix(word, string(model.ScaleDownDisabledAnnotation))
		})
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestALimitIsBlamedOnlyIfACheaperMachineWouldDo(t *testing.T) {
	for cpus, blamed := range map[int]bool{2: false, 8: true} {
		f := newFleet()
		f.pool.Limits.Nodes = new(1)
		f.node("a", cpus, "web")
		blockers := f.plan(t).Keep[0].Blockers
		if slices.ContainsFunc(blockers, func(b model.Blocker) bool { return b.Reason == model.LimitReached }) != blamed {
			t.Errorf("on %d CPUs: %+v", cpus, blockers)
		}
	}
}

func TestOneRationServesAllTheMovesOfAPlan(t *testing.T) {
	f := roomyPair()
	f.roomy()
	f.node("c", 2, "web")
	f.spend("web", 3, 2)
	if p := f.plan(t); len(p.Remove) != 1 {
		t.Errorf("got %s, want one removal", outcome(p))
	}
}

func TestARationIsCheckedAgainAndExplained(t *testing.T) {
	f := roomyPair()
	f.spend("web", 1, 1)
	e, err := WhyPod(f.Snapshot, f.plan(t), f.Nodes[0].Pods[0].Name)
	if err != nil || !strings.Contains(e.Summary, "has used 1 of the 1 eviction a day") {
		t.Errorf("got %q, %v", e.Summary, err)
	}
	f.Nodes[0].State = model.Closing
	f.Nodes[0].Going = model.Underutilized
	if got := Recheck(f.Snapshot, []string{"a"}); len(got) != 1 || got[0].Reason != model.RationSpent {
		t.Errorf("got %v", got)
	}
}

func TestANodeThatHasToWaitIsDiscouragedOnlyIfItIsNotNeeded(t *testing.T) {
	for cpus, want := range map[int64][]string{1000: {"a"}, 2000: nil} {
		f := roomyPair()
		f.Nodes[0].PodsChanged = f.Now
		f.app("web").Requests[model.CPU] = cpus
		if got := f.plan(t).Discourage; !slices.Equal(got, want) {
			t.Errorf("with a pod of %dm: got %v, want %v", cpus, got, want)
		}
	}
}

func TestNewPodsAreLeftRoomToStayApart(t *testing.T) {
	f := newFleet()
	f.pool.KeepsApart = true
	for _, name := range []string{"a", "b", "c", "d"} {
		f.node(name, 8, name).PodsChanged = f.Now
	}
	if got := f.plan(t).Discourage; len(got) != 2 {
		t.Errorf("of four nodes in one zone, %v are discouraged", got)
	}
	f.Nodes[0].Zone, f.Nodes[1].Zone, f.Nodes[2].Zone = "x", "y", "z"
	if got := f.plan(t).Discourage; len(got) != 0 {
		t.Errorf("of four nodes in four zones, %v are discouraged", got)
	}
}

func TestNoNodeIsClosedOrDiscouragedForARemovalThatIsForbidden(t *testing.T) {
	fleetOf := func(rules func(*model.Disruption)) *model.Plan {
		f := newFleet()
		f.app("job").Guards.Job = true
		f.node("a", 16, "job web")
		f.node("b", 16, "web").PodsChanged = f.Now
		f.node("c", 16, "db").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		rules(&f.pool.Disruption)
		return f.plan(t)
	}
	if p := fleetOf(func(*model.Disruption) {}); len(p.Close) == 0 || len(p.Discourage) == 0 {
		t.Errorf("by default, it closes %v and discourages %v", p.Close, p.Discourage)
	}
	if p := fleetOf(func(d *model.Disruption) { d.Budgets = []model.Budget{{AtOnce: &model.Share{}}} }); len(p.Close)+len(p.Discourage) > 0 {
		t.Errorf("under a budget of none, it closes %v and discourages %v", p.Close, p.Discourage)
	}
	if p := fleetOf(func(d *model.Disruption) { d.Ration = &model.Ration{} }); len(p.Close) > 0 {
		t.Errorf("under a ration of none, it closes %v", p.Close)
	}
}

func TestAPodThatLandsOnAnEmptyNodeHasItsRation(t *testing.T) {
	f := roomyPair()
	f.spend("web", 1, 1)
	f.Nodes[0].State = model.Closing
	f.Nodes[0].Going = model.Empty
	if got := fmt.Sprint(Recheck(f.Snapshot, []string{"a"})); !strings.Contains(got, string(model.RationSpent)) {
		t.Errorf("got %s", got)
	}
}

func TestAnIdleNodeIsClosedForItsJobsAndReopenedForWorkThatFillsIt(t *testing.T) {
	f := newFleet()
	f.app("job").Guards.Job = true
	n := f.node("a", 16, "job")
	if got := f.plan(t).Close; !slices.Equal(got, []string{"a"}) {
		t.Fatalf("closes %v", got)
	}
	n.Mark = model.Closed
	f.Pending = []*model.Pod{f.pod("job")}
	if p := f.plan(t); len(p.Reopen) != 1 || len(p.Launch) > 0 {
		t.Errorf("for one small job: %s, and reopens %v", outcome(p), p.Reopen)
	}
	f.Pending = []*model.Pod{f.pod("web")}
	if p := f.plan(t); len(p.Reopen) > 0 || len(p.Launch) != 1 || p.Launch[0].InstanceType != "m4-2" {
		t.Errorf("for one small service: %s, and reopens %v", outcome(p), p.Reopen)
	}
	f.pool.Limits.Nodes = new(1)
	if p := f.plan(t); len(p.Reopen) != 1 || len(p.Unschedulable) > 0 {
		t.Errorf("at the limit: %s, and reopens %v", outcome(p), p.Reopen)
	}
	f.pool.Limits.Nodes = nil
	for range 9 {
		f.Pending = append(f.Pending, f.pod("web"))
	}
	if p := f.plan(t); len(p.Reopen) != 1 || len(p.Launch)+len(p.Close) > 0 {
		t.Errorf("for ten: %s, reopens %v and closes %v", outcome(p), p.Reopen, p.Close)
	}
}

func TestJobsAndServicesGetMachinesOfTheirOwn(t *testing.T) {
	f := newFleet()
	f.app("job").Guards.Job = true
	f.Offerings[3].Price *= 0.95
	for range 8 {
		f.Pending = append(f.Pending, f.pod("job"), f.pod("web"))
	}
	for _, l := range f.plan(t).Launch {
		if pods := strings.Join(l.Pods, " "); strings.Contains(pods, "job") && strings.Contains(pods, "web") {
			t.Errorf("%s is for %s", l.InstanceType, pods)
		}
	}
}

func TestRisingDemandBuysOneLargerMachine(t *testing.T) {
	for _, test := range []struct {
		rise int64
		job  bool
		want string
	}{{0, false, "+m4-2"}, {5000, false, "+m4-8"}, {100_000, false, "+m4-16"}, {5000, true, "+m4-2"}} {
		f := newFleet()
		f.app("web").Guards.Job = test.job
		f.Pending = []*model.Pod{f.pod("web")}
		f.expect(model.Outlook{Rise: model.Resources{model.CPU: test.rise}})
		if got := outcome(f.plan(t)); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestACordonedNodeIsNoDomainOfASpreadThatHonoursTaints(t *testing.T) {
	for honours, want := range map[bool]int{false: 0, true: 3} {
		f := newFleet()
		f.Destination = true
		f.SteersMoves = true
		f.Offerings = f.Offerings[1:2]
		f.app("web").Spreads = []model.Spread{{Selector: appSelector("web"), TopologyKey: model.LabelHostname, MaxSkew: 1, HonorTaints: honours}}
		for _, name := range []string{"a", "b", "c", "d"} {
			f.node(name, 4, "web")
		}
		if p := f.plan(t); len(p.Remove) != want {
			t.Errorf("honouring taints is %t: %s", honours, outcome(p))
		}
	}
}

func TestOnlyADestinationUsesTheLimitThatItFrees(t *testing.T) {
	for destination, unplaced := range map[bool]int{false: 1, true: 0} {
		f := roomyPair()
		f.Destination = destination
		f.pool.Limits.Nodes = new(2)
		f.app("big").Requests[model.CPU] = 6000
		f.Pending = []*model.Pod{f.pod("big")}
		if p := f.plan(t); len(p.Unschedulable) != unplaced {
			t.Errorf("destination is %t: %s leaves %v", destination, outcome(p), p.Unschedulable)
		}
	}
}

func TestPodsThatMustShareAZoneFollowTheOneThatCannotLeaveIt(t *testing.T) {
	for _, waiting := range []bool{false, true} {
		f := newFleet()
		f.SteersMoves = true
		f.node("b", 4, "web").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		f.Offerings = append(f.Offerings, &model.Offering{Machine: fleetMachine(2, 4, "c")})
		for _, app := range []string{"db", "side"} {
			f.app(app).Labels = model.Labels{"app": "pair"}
			f.app(app).Affinity = []model.PodRule{{Selector: appSelector("pair"), TopologyKey: model.LabelZone}}
		}
		f.app("db").Requests[model.CPU] = 500
		f.app("db").NodeRules = []model.NodeRule{{Volume: true, Terms: []model.Selector{{{Key: model.LabelZone, Operator: model.In, Values: []string{"c"}}}}}}
		if waiting {
			f.Pending = []*model.Pod{f.pod("db"), f.pod("side")}
		} else {
			n := f.node("c", 16, "db side")
			n.Zone = "c"
			n.Labels[model.LabelZone] = "c"
		}
		if p := f.plan(t); len(p.Launch) != 1 || len(p.Launch[0].Pods) != 2 {
			t.Errorf("waiting is %t: %s leaves %v", waiting, outcome(p), p.Unschedulable)
		}
	}
}

func TestAPodWithManyChoicesIsKeptOffTheZoneThatWouldGatherIt(t *testing.T) {
	f := newFleet()
	f.pool.KeepsApart = true
	for i := range 3 * mostChoices {
		n := f.node(fmt.Sprintf("n%03d", i), 4, "")
		n.Zone = []string{"a", "b"}[i%2]
		n.Labels[model.LabelZone] = n.Zone
	}
	stays := f.Nodes[0]
	goes := f.Nodes[1]
	stays.Pods, goes.Pods = []*model.Pod{f.pod("web")}, []*model.Pod{f.pod("web")}
	goes.Pods[0].UID = "moving"
	goes.State = model.Leaving
	goes.Going = model.Underutilized
	leg, _ := NextSteering(f.Snapshot, Drains{Nodes: []string{goes.Name}, Steerable: map[string]bool{"moving": true}})
	inOtherZone := func(name string) bool { return (name[3]-'0')%2 == 1 }
	if len(leg.Pods) != 1 || len(leg.Rivals) != mostChoices || slices.ContainsFunc(leg.Rivals, inOtherZone) {
		t.Errorf("got %d pods, and the rivals %v", len(leg.Pods), leg.Rivals)
	}
}

func TestTheBoundThatCarriesOverStaysTrueAndClose(t *testing.T) {
	f := newFleet()
	f.Offerings = f.Offerings[2:3]
	f.app("big").Requests[model.CPU] = 5000
	var prover Prover
	for _, pods := range []int{200, 201, 199, 198, 210, 150, 1} {
		f.Pending = nil
		for range pods {
			f.Pending = append(f.Pending, f.pod("big"))
		}
		// No machine holds two.
		best := float64(pods) * f.Offerings[0].Price
		if got := prover.Bound(f.Snapshot); got > best || got < 0.97*best {
			t.Errorf("%d pods: got %.2f, and the best fleet costs %.2f", pods, got, best)
		}
	}
}
