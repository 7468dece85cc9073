package consolidate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestSteeringFreesANodeThatTheSchedulerWouldNot(t *testing.T) {
	for _, steers := range []bool{false, true} {
		f := plantest.Snug()
		f.SteersMoves = steers
		if p := f.Plan(t); (len(p.Remove) == 1) != steers || len(p.Launch) > 0 {
			t.Errorf("steering is %t: %s", steers, plantest.Outcome(p))
		}
	}
}

func TestScansWithinABudgetEndNearTheBound(t *testing.T) {
	for seed := range uint64(2) {
		f := plantest.HalfEmptyFleet(seed, 6+2*int(seed), 12, 0.12)
		f.SteersMoves = true
		f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 2}}}
		p := f.Plan(t)
		for round := 0; len(p.Remove) > 0; round++ {
			if p.Cost.After >= p.Cost.Before || len(p.Remove) > 2 || round > 10 {
				t.Fatalf("seed %d, round %d: %s goes from %.2f to %.2f", seed, round, plantest.Outcome(p), p.Cost.Before, p.Cost.After)
			}
			f.Apply(p)
			p = f.Plan(t)
		}
		if p.Cost.After > 1.15*p.Cost.LowerBound {
			t.Errorf("seed %d: came to rest at %.2f, with a bound of %.2f", seed, p.Cost.After, p.Cost.LowerBound)
		}
	}
}

func TestSeveralNodesAreReplacedByOneThoughTheBudgetLetsOneGoAtATime(t *testing.T) {
	// Each small machine wastes the room that a second pod would nearly fit in.
	scattered := func() *plantest.Fleet {
		f := plantest.NewFleet()
		f.SteersMoves = true
		f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 1}}}
		f.App("web").Requests[model.CPU] = 1200
		for _, name := range []string{"a", "b", "c"} {
			f.Node(name, 2, "web")
		}
		return f
	}
	f := scattered()
	var steps []string
	for p := f.Plan(t); len(p.Remove) > 0 && len(steps) < 5; p = f.Plan(t) {
		steps = append(steps, fmt.Sprintf("+%d -%d", len(p.Launch), len(p.Remove)))
		f.Apply(p)
	}
	if got := strings.Join(steps, ", "); got != "+1 -1, +0 -1, +0 -1" || len(f.Nodes) != 1 {
		t.Errorf("the steps are %s, and leave %d nodes", got, len(f.Nodes))
	}

	for name, change := range map[string]func(*plantest.Fleet){
		"demand that drifts":                 func(f *plantest.Fleet) { f.Expect(model.Outlook{Drift: 0.01}) },
		"a budget by the hour":               func(f *plantest.Fleet) { f.Pool.Disruption.Budgets[0].PerHour = &model.Share{Value: 1} },
		"a budget that a schedule will open": func(f *plantest.Fleet) { f.Pool.Disruption.BudgetsToCome = true },
		"lone replicas, which could not move back": func(f *plantest.Fleet) {
			f.Pool.Disruption.Ration = &model.Ration{LoneReplica: 1}
			for _, n := range f.Nodes {
				f.App(n.Name).Requests[model.CPU] = 1200
				n.Pods[0] = f.Pod(n.Name)
			}
		},
		"a ration for two of the three": func(f *plantest.Fleet) {
			f.Pool.Disruption.Ration = &model.Ration{PerReplica: 1}
			f.Spend("web", 1, 3)
		},
	} {
		f := scattered()
		change(f)
		if p := f.Plan(t); len(p.Launch) > 0 {
			t.Errorf("with %s: %s", name, plantest.Outcome(p))
		}
	}
}

// roomyPair has a node with one pod, and another that has room for it and must stay.
func roomyPair() *plantest.Fleet {
	f := plantest.NewFleet()
	f.SteersMoves = true
	f.Pool.Disruption.Ration = &model.Ration{PerReplica: 2, LoneReplica: 1}
	f.Node("a", 2, "web")
	f.Node("b", 4, "db db db").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
	return f
}

func TestWhatAMoveMustOutlast(t *testing.T) {
	const goes = "-a:Underutilized"
	dearer := func(f *plantest.Fleet) {
		f.Nodes = nil
		f.Node("a", 2, "web web").Price *= 1.3
	}
	for _, test := range []struct {
		name, want string
		change     func(*plantest.Fleet)
	}{
		{"still demand", goes, func(*plantest.Fleet) {}},
		{"room that was needed of late", "a:RoomInDemand", func(f *plantest.Fleet) {
			f.Nodes[1].Pods[0] = f.Pod("web")
			f.Expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"room beyond that", goes, func(f *plantest.Fleet) {
			f.Node("c", 4, "web").Pinned = f.Nodes[1].Pinned
			f.Expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"the same for a lone replica", "a:NotWorthDisruption", func(f *plantest.Fleet) {
			f.Node("c", 4, "db").Pinned = f.Nodes[1].Pinned
			f.Expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 2000}})
		}},
		{"a small saving under still demand", "+m4-2 " + goes, dearer},
		{"the same under demand that drifts", "a:NotWorthDisruption", func(f *plantest.Fleet) {
			dearer(f)
			f.Expect(model.Outlook{Drift: 0.1})
		}},
		{"a node that is about to expire", "a:NotWorthDisruption", func(f *plantest.Fleet) {
			f.Pool.Disruption.ExpireAfter = time.Hour
			f.Nodes[0].Created = f.Now.Add(-50 * time.Minute)
		}},
		{"a lone replica that was evicted today", "a:RationSpent", func(f *plantest.Fleet) { f.Spend("web", 1, 1) }},
		{"the same at the destination", goes, func(f *plantest.Fleet) {
			f.Spend("web", 1, 1)
			f.Destination = true
		}},
		{"a ration of none, which no wait lifts", "a:RationSpent", func(f *plantest.Fleet) {
			f.Pool.Disruption.Ration.LoneReplica = 0
			f.Destination = true
		}},
		{"the last of a ration", goes, func(f *plantest.Fleet) {
			f.Nodes[1].Pods[0] = f.Pod("web")
			f.Spend("web", 3, 2)
		}},
		{"one past it", "a:RationSpent", func(f *plantest.Fleet) {
			f.Nodes[1].Pods[0] = f.Pod("web")
			f.Spend("web", 4, 2)
		}},
		{"a workload that has shrunk since", goes, func(f *plantest.Fleet) {
			f.Nodes[1].Pods[0] = f.Pod("web")
			f.Spend("web", 4, 5)
		}},
		{"a ration that the ledger had no room for", "a:RationSpent", func(f *plantest.Fleet) { f.History.Spending.UnknownUntil = f.Now.Add(time.Minute) }},
		{"drift, which has no ration", "-a:Drifted", func(f *plantest.Fleet) {
			f.Spend("web", 1, 1)
			f.Nodes[0].Due = model.Drifted
		}},
		{"a job", "a:BlockedByOnCompletionPod", func(f *plantest.Fleet) { f.App("web").Guards.Job = true }},
		{"a job in a pool that evicts them", goes, func(f *plantest.Fleet) {
			f.App("web").Guards.Job = true
			f.Pool.Disruption.EvictJobs = true
		}},
		{"a job on a drifted node", "-a:Drifted", func(f *plantest.Fleet) {
			f.App("web").Guards.Job = true
			f.Nodes[0].Due = model.Drifted
		}},
		{"room beside jobs alone", "a:NoPlaceToMovePods", func(f *plantest.Fleet) { f.App("db").Guards.Job = true }},
		{"a successor that is larger than its pod", "a:NoPlaceToMovePods", func(f *plantest.Fleet) { f.App("web").Shrunk = model.Resources{model.CPU: 500} }},
	} {
		f := roomyPair()
		test.change(f)
		words := slices.DeleteFunc(strings.Fields(plantest.Outcome(f.Plan(t))), func(word string) bool {
			return strings.HasSuffix(word, string(model.ScaleDownDisabledAnnotation))
		})
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestALimitIsBlamedOnlyIfACheaperMachineWouldDo(t *testing.T) {
	for cpus, blamed := range map[int]bool{2: false, 8: true} {
		f := plantest.NewFleet()
		f.Pool.Limits.Nodes = new(1)
		f.Node("a", cpus, "web")
		blockers := f.Plan(t).Keep[0].Blockers
		if slices.ContainsFunc(blockers, func(b model.Blocker) bool { return b.Reason == model.LimitReached }) != blamed {
			t.Errorf("on %d CPUs: %+v", cpus, blockers)
		}
	}
}

func TestOneRationServesAllTheMovesOfAPlan(t *testing.T) {
	f := roomyPair()
	f.Roomy()
	f.Node("c", 2, "web")
	f.Spend("web", 3, 2)
	if p := f.Plan(t); len(p.Remove) != 1 {
		t.Errorf("got %s, want one removal", plantest.Outcome(p))
	}
}

func TestARationIsCheckedAgainAndExplained(t *testing.T) {
	f := roomyPair()
	f.Spend("web", 1, 1)
	e, err := plan.WhyPod(f.Snapshot, f.Plan(t), f.Nodes[0].Pods[0].Name)
	if err != nil || !strings.Contains(e.Summary, "has used 1 of the 1 eviction a day") {
		t.Errorf("got %q, %v", e.Summary, err)
	}
	f.Nodes[0].State = model.Closing
	f.Nodes[0].Going = model.Underutilized
	if got := consolidate.Recheck(f.Snapshot, []string{"a"}); len(got) != 1 || got[0].Reason != model.RationSpent {
		t.Errorf("got %v", got)
	}
}

func TestANodeThatHasToWaitIsDiscouragedOnlyIfItIsNotNeeded(t *testing.T) {
	for cpus, want := range map[int64][]string{1000: {"a"}, 2000: nil} {
		f := roomyPair()
		f.Nodes[0].PodsChanged = f.Now
		f.App("web").Requests[model.CPU] = cpus
		if got := f.Plan(t).Discourage; !slices.Equal(got, want) {
			t.Errorf("with a pod of %dm: got %v, want %v", cpus, got, want)
		}
	}
}

func TestNewPodsAreLeftRoomToStayApart(t *testing.T) {
	f := plantest.NewFleet()
	f.Pool.KeepsApart = true
	for _, name := range []string{"a", "b", "c", "d"} {
		f.Node(name, 8, name).PodsChanged = f.Now
	}
	if got := f.Plan(t).Discourage; len(got) != 2 {
		t.Errorf("of four nodes in one zone, %v are discouraged", got)
	}
	f.Nodes[0].Zone = "x"
	f.Nodes[1].Zone = "y"
	f.Nodes[2].Zone = "z"
	if got := f.Plan(t).Discourage; len(got) != 0 {
		t.Errorf("of four nodes in four zones, %v are discouraged", got)
	}
}

func TestNoNodeIsClosedOrDiscouragedForARemovalThatIsForbidden(t *testing.T) {
	fleetOf := func(rules func(*model.Disruption)) *model.Plan {
		f := plantest.NewFleet()
		f.App("job").Guards.Job = true
		f.Node("a", 16, "job web")
		f.Node("b", 16, "web").PodsChanged = f.Now
		f.Node("c", 16, "db").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		rules(&f.Pool.Disruption)
		return f.Plan(t)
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
	f.Spend("web", 1, 1)
	f.Nodes[0].State = model.Closing
	f.Nodes[0].Going = model.Empty
	if got := fmt.Sprint(consolidate.Recheck(f.Snapshot, []string{"a"})); !strings.Contains(got, string(model.RationSpent)) {
		t.Errorf("got %s", got)
	}
}

func TestAnIdleNodeIsClosedForItsJobsAndReopenedForWorkThatFillsIt(t *testing.T) {
	f := plantest.NewFleet()
	f.App("job").Guards.Job = true
	n := f.Node("a", 16, "job")
	if got := f.Plan(t).Close; !slices.Equal(got, []string{"a"}) {
		t.Fatalf("closes %v", got)
	}
	n.Mark = model.Closed
	f.Pending = []*model.Pod{f.Pod("job")}
	if p := f.Plan(t); len(p.Reopen) != 1 || len(p.Launch) > 0 {
		t.Errorf("for one small job: %s, and reopens %v", plantest.Outcome(p), p.Reopen)
	}
	f.Pending = []*model.Pod{f.Pod("web")}
	if p := f.Plan(t); len(p.Reopen) > 0 || len(p.Launch) != 1 || p.Launch[0].InstanceType != "m4-2" {
		t.Errorf("for one small service: %s, and reopens %v", plantest.Outcome(p), p.Reopen)
	}
	f.Pool.Limits.Nodes = new(1)
	if p := f.Plan(t); len(p.Reopen) != 1 || len(p.Unschedulable) > 0 {
		t.Errorf("at the limit: %s, and reopens %v", plantest.Outcome(p), p.Reopen)
	}
	f.Pool.Limits.Nodes = nil
	for range 9 {
		f.Pending = append(f.Pending, f.Pod("web"))
	}
	if p := f.Plan(t); len(p.Reopen) != 1 || len(p.Launch)+len(p.Close) > 0 {
		t.Errorf("for ten: %s, reopens %v and closes %v", plantest.Outcome(p), p.Reopen, p.Close)
	}
}

func TestAnIdleNodeIsReopenedForAPodThatItsSpreadAllowsNowhereElse(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("main").Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	soldOut := s.Sell("main", 16, "a", 16)
	soldOut.Available = new(0)
	other := s.Sell("main", 2, "b", 2)
	idle := s.Run("idle", soldOut)
	s.Want("report", 1, 500).Guards.Job = true
	idle.Pods = s.Take(1)
	idle.Mark = model.Closed
	plantest.ZoneSpread(s.Want("web", 2, 1500))
	s.Run("full", other).Pods = s.Take(1)
	if p := s.Plan(t); !slices.Equal(p.Reopen, []string{"idle"}) || len(p.Unschedulable) > 0 {
		t.Errorf("got %s, and reopens %v", plantest.Outcome(p), p.Reopen)
	}
}

func TestAWellUsedNodeIsNotClosedForTheLowPricesOfALesserPool(t *testing.T) {
	for weight, want := range map[int32][]string{0: {"full"}, 10: nil} {
		s := plantest.NewScene()
		s.Pool("cheap")
		s.Sell("cheap", 2, "a", 0.2)
		main := s.Pool("main")
		main.Weight = weight
		main.Disruption.Consolidation = model.WhenEmptyOrUnderutilized
		n := s.Run("full", s.Sell("main", 2, "a", 2))
		s.Want("report", 1, 1500).Guards.Job = true
		n.Pods = s.Take(1)
		if got := s.Plan(t).Close; !slices.Equal(got, want) {
			t.Errorf("with a weight of %d it closes %v, want %v", weight, got, want)
		}
	}
}

func TestAGroupAtItsMinimumBuysNoSecondStandIn(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("old", 4, "").Due = model.Drifted
	f.Group(model.Group{Min: 1, Max: 5})
	if p := f.Plan(t); len(p.Launch) != 1 {
		t.Fatalf("with none on its way: %s", plantest.Outcome(p))
	}
	coming := f.Node("new", 4, "")
	coming.Group = "workers"
	coming.State = model.Upcoming
	if p := f.Plan(t); len(p.Launch)+len(p.Remove) > 0 {
		t.Errorf("with one: %s", plantest.Outcome(p))
	}
}

func TestADeadNodeWithAGroupsLabelHoldsUpNoMinimum(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("member", 4, "")
	dead := f.Node("dead", 4, "")
	f.Group(model.Group{Min: 1, Max: 5})
	dead.Pinned = &model.Blocker{Reason: model.NotAutoscaled}
	dead.State = model.Unready
	if p := f.Plan(t); len(p.Remove) > 0 {
		t.Errorf("got %s", plantest.Outcome(p))
	}
}

func TestAMoveReckonsWithTheDaemonsOfItsOwnNode(t *testing.T) {
	s := plantest.SimpleScene()
	s.Pools[0].Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	agent := &model.Shape{Namespace: "default", Owner: "daemonset/default/agent", Daemon: true, Labels: model.Labels{"app": "gateway"}}
	s.Daemons = []*model.Shape{agent}
	gateway := s.Running("gateway", 100, s.Offering(8, "a"))
	plantest.ZoneSpread(gateway)
	gateway.NodeRules = []model.NodeRule{plantest.InZone("a")}
	gateway.Spreads[0].IgnoreNodeRules = true
	s.Run("b", s.Offering(2, "b")).Pool = ""
	s.Run("c", s.Offering(2, "c")).Pool = ""
	for _, n := range s.Nodes {
		n.Pods = append(n.Pods, &model.Pod{Name: "default/agent-" + n.Name, Shape: agent})
	}
	if p := s.Plan(t); len(p.Remove) > 0 {
		t.Errorf("zone a would have two agents and the gateway, and the others one agent: %s", plantest.Outcome(p))
	}
	s.Daemons = nil
	s.Nodes[0].Pods = s.Nodes[0].Pods[:1]
	if p := s.Plan(t); len(p.Remove) != 1 {
		t.Errorf("with no agent in zone a: %s", plantest.Outcome(p))
	}
}

func TestACordonedNodeIsNoDomainOfASpreadThatHonoursTaints(t *testing.T) {
	for honours, want := range map[bool]int{false: 0, true: 3} {
		f := plantest.NewFleet()
		f.Destination = true
		f.SteersMoves = true
		f.Offerings = f.Offerings[1:2]
		f.App("web").Spreads = []model.Spread{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelHostname, MaxSkew: 1, HonorTaints: honours}}
		for _, name := range []string{"a", "b", "c", "d"} {
			f.Node(name, 4, "web")
		}
		if p := f.Plan(t); len(p.Remove) != want {
			t.Errorf("honouring taints is %t: %s", honours, plantest.Outcome(p))
		}
	}
}

func TestPodsThatMustShareAZoneFollowTheOneThatCannotLeaveIt(t *testing.T) {
	for _, waiting := range []bool{false, true} {
		f := plantest.NewFleet()
		f.SteersMoves = true
		f.Node("b", 4, "web").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		f.Offerings = append(f.Offerings, &model.Offering{Machine: plantest.FleetMachine(2, 4, "c")})
		for _, app := range []string{"db", "side"} {
			f.App(app).Labels = model.Labels{"app": "pair"}
			f.App(app).Affinity = []model.PodRule{{Selector: plantest.AppSelector("pair"), TopologyKey: model.LabelZone}}
		}
		f.App("db").Requests[model.CPU] = 500
		f.App("db").NodeRules = []model.NodeRule{{Volume: true, Terms: []model.Selector{{{Key: model.LabelZone, Operator: model.In, Values: []string{"c"}}}}}}
		if waiting {
			f.Pending = []*model.Pod{f.Pod("db"), f.Pod("side")}
		} else {
			n := f.Node("c", 16, "db side")
			n.Zone = "c"
			n.Labels[model.LabelZone] = "c"
		}
		if p := f.Plan(t); len(p.Launch) != 1 || len(p.Launch[0].Pods) != 2 {
			t.Errorf("waiting is %t: %s leaves %v", waiting, plantest.Outcome(p), p.Unschedulable)
		}
	}
}

func TestOnlyADestinationUsesTheLimitThatItFrees(t *testing.T) {
	for destination, unplaced := range map[bool]int{false: 1, true: 0} {
		f := roomyPair()
		f.Destination = destination
		f.Pool.Limits.Nodes = new(2)
		f.App("big").Requests[model.CPU] = 6000
		f.Pending = []*model.Pod{f.Pod("big")}
		if p := f.Plan(t); len(p.Unschedulable) != unplaced {
			t.Errorf("destination is %t: %s leaves %v", destination, plantest.Outcome(p), p.Unschedulable)
		}
	}
}
