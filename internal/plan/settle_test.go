package plan_test

import (
	"slices"
	"testing"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

// In each of these plans a later step takes away what an earlier one relied on. Plan fails a test if the verifier notices.

func agentOf(app string, millicores int64) *model.Shape {
	return &model.Shape{
		Namespace: "default", Owner: "daemonset/default/agent", Daemon: true,
		Labels: model.Labels{"app": app}, Requests: model.Resources{model.CPU: millicores},
	}
}

func TestAFloorDoesNotSkewASpreadThatCountsDaemons(t *testing.T) {
	s := plantest.SimpleScene()
	s.Offerings[0].Price = 1
	s.Pools[0].MinNodes = 9
	s.Daemons = []*model.Shape{agentOf("proxy", 100)}
	plantest.ZoneSpread(s.Want("proxy", 3, 500))
	if p := s.Plan(t); len(p.Launch) != 9 || len(p.Unschedulable) > 0 {
		t.Errorf("got %s", plantest.Summary(p))
	}
}

func TestHeadroomIsBoughtThoughItsDaemonsSkewASpread(t *testing.T) {
	s := plantest.SimpleScene()
	s.Offerings[0].Price = 1
	s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1800}, Count: 6}}
	s.Daemons = []*model.Shape{agentOf("proxy", 100)}
	plantest.ZoneSpread(s.Want("proxy", 3, 500))
	if p := s.Plan(t); len(p.Launch) < 7 || len(p.Unschedulable) > 0 {
		t.Errorf("got %s", plantest.Summary(p))
	}
}

func TestTheDaemonsOfAReplacementSkewNoPodThatIsPlanned(t *testing.T) {
	s := plantest.SimpleScene()
	s.Daemons = []*model.Shape{agentOf("proxy", 100)}
	s.Offerings = s.Offerings[:6]
	s.Want("db", 3, 1500).NodeRules = plantest.Requiring(model.LabelZone, "a")
	old := s.Run("old", s.Offerings[2])
	old.Pods = s.Take(3)
	old.Due = model.Drifted
	old.Cordoned = true
	s.Offerings = slices.Delete(s.Offerings, 1, 3)
	s.Run("a", s.Offerings[0])
	s.Run("b", s.Offerings[1])
	plantest.ZoneSpread(s.Want("proxy", 2, 1000))
	if p := s.Plan(t); len(p.Unschedulable) > 0 {
		t.Errorf("got %s", plantest.Summary(p))
	}
}

func TestALaunchThatIsEnlargedStillReachesItsVolume(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("main")
	s.Sell("main", 4, "a", 4)
	s.Sell("main", 16, "b", 16)
	s.History.Outlooks = map[string]model.Outlook{"main": {Rise: model.Resources{model.CPU: 3000}}}
	s.Want("db", 1, 2000).VolumeClaims = []model.VolumeClaim{{Candidates: []model.FreeVolume{freeVolume("disk", model.LabelZone, "a")}}}
	if got := plantest.Summary(s.Plan(t)); got != "c4a" {
		t.Errorf("got %s", got)
	}
}

func TestNoPodIsDrawnToThePodsOfABookedRequest(t *testing.T) {
	for name, ask := range map[string]func(*plantest.Scene, *model.Shape){
		"an expendable pod": func(_ *plantest.Scene, shape *model.Shape) { shape.Priority = -100 },
		"a check of capacity": func(s *plantest.Scene, shape *model.Shape) {
			shape.Gang = "default/check"
			s.Requests = append(s.Requests, model.CapacityRequest{Name: shape.Gang, CheckOnly: true, Pods: s.Take(1)})
		},
	} {
		s := plantest.SimpleScene()
		s.Run("a", s.Offerings[2])
		s.Want("job", 1, 100).Gang = "default/booked"
		s.Requests = []model.CapacityRequest{{Name: "default/booked", Booked: true, Pods: s.Take(1)}}
		follower := s.Want("follower", 1, 100)
		follower.Affinity = plantest.OnHost("job")
		ask(s, follower)
		if p := s.Plan(t); len(p.Place) > 0 || slices.ContainsFunc(p.Requests, func(a model.RequestAnswer) bool { return a.Met }) {
			t.Errorf("%s: got %v and %v", name, p.Place, p.Requests)
		}
	}
}

func TestAnOnDemandFloorIsBoughtThoughItsMachineGetsNoPod(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("main").OnDemandFloor = 1
	s.Sell("main", 4, "a", 4)
	s.Sell("main", 16, "a", 16).CapacityType = model.Spot
	s.Daemons = []*model.Shape{agentOf("probe", 3000)}
	s.Want("probe", 2, 300).DomainCaps = []model.DomainCap{{Selector: plantest.OfApp("probe"), TopologyKey: model.LabelHostname, Max: 1}}
	s.Want("web", 3, 830)
	if got := plantest.Refusals(s.Plan(t)); got != "probe:NoOfferingFits:2" {
		t.Errorf("refused: %s", got)
	}
}

func TestAWholeGroupKeepsItsSizeWhileAMemberIsOnItsWay(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("a", 4, "").Due = model.Drifted
	f.Node("b", 4, "").State = model.Upcoming
	f.Group(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}})
	if p := f.Plan(t); len(p.Remove) > len(p.Launch) {
		t.Errorf("got %s", plantest.Outcome(p))
	}
}

func TestHeadroomThatIsNotMetGivesUpNoNode(t *testing.T) {
	f := plantest.NewFleet()
	f.Destination = true
	f.Pool.Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1500}, Count: 3}}
	f.Pool.Limits.Nodes = new(2)
	f.Offerings = f.Offerings[:1]
	f.Node("a", 2, "").Price *= 2
	leaving := f.Node("b", 2, "")
	leaving.State = model.Leaving
	leaving.Going = model.Drifted
	if got := plantest.Outcome(f.Plan(t)); got != "-b:Drifted a:Headroom" {
		t.Errorf("got %s", got)
	}
}

func TestAMoveThatDisplacesAPlannedPodMindsThoseThatAreDrawnToIt(t *testing.T) {
	f := plantest.NewFleet()
	f.Destination = true
	f.Offerings = nil
	f.Node("a", 4, "anchor").Due = model.Interrupted
	f.Node("b", 8, "")
	f.App("anchor").Requests[model.CPU] = 4000
	f.App("anchor").Guards.Bare = true
	f.App("first").Affinity = []model.PodRule{{Selector: plantest.AppSelector("anchor"), TopologyKey: model.LabelZone}}
	f.App("second").Affinity = []model.PodRule{{Selector: plantest.AppSelector("first"), TopologyKey: model.LabelHostname}}
	f.Pending = []*model.Pod{f.Pod("first"), f.Pod("second")}
	if p := f.Plan(t); len(p.Place) == 1 {
		t.Errorf("got %v", p.Place)
	}
}

func TestAMoveLeavesNoTwoPodsWaitingForEachOther(t *testing.T) {
	f := plantest.NewFleet()
	f.Destination = true
	f.Offerings = nil
	f.Node("a", 1, "db").Labels["rack"] = "1"
	lost := f.Node("b", 1, "")
	lost.Labels["rack"] = "1"
	lost.Due = model.Interrupted
	f.Node("c", 4, "").Labels["rack"] = "2"
	f.App("api").Priority = 10
	f.App("api").Affinity = []model.PodRule{{Selector: plantest.AppSelector("db"), TopologyKey: "rack"}}
	f.App("db").Affinity = []model.PodRule{{Selector: plantest.AppSelector("api"), TopologyKey: model.LabelZone}}
	f.Pending = []*model.Pod{f.Pod("api"), f.Pod("db")}
	if p := f.Plan(t); slices.ContainsFunc(p.Place, func(placed model.Placement) bool { return placed.Pod == "ns/api-2" && placed.Node == "c" }) {
		t.Errorf("got %v", p.Place)
	}
}

func TestASpreadThatANewZoneWouldUpsetHoldsUpNoOtherPodsMachine(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("main")
	s.Sell("main", 4, "a", 4)
	s.Sell("main", 8, "b", 8).Taints = []model.Taint{{Key: "dedicated", Effect: model.NoSchedule}}
	spread := s.Want("spread", 3, 1000)
	spread.Priority = 10
	plantest.ZoneSpread(spread)
	s.Want("large", 1, 6000).Tolerations = []model.Toleration{{Key: "dedicated", AnyValue: true}}
	if got := plantest.Bought(s.Plan(t)); got != "c4a c8b" {
		t.Errorf("bought %q", got)
	}
}

func TestHeadroomMayTakeACrampedMachineThatAnExpendablePodThenFills(t *testing.T) {
	s := plantest.SimpleScene()
	s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1900}, Count: 1}}
	s.Daemons = []*model.Shape{agentOf("agent", 7000)}
	s.Want("filler", 1, 100).Priority = -100
	if got := plantest.Bought(s.Plan(t)); got != "c2a" {
		t.Errorf("bought %q", got)
	}
}

func TestANodeThatIsBeingReplacedIsNoPartOfItsWholeGroup(t *testing.T) {
	f := plantest.NewFleet()
	f.Destination = true
	f.Node("a", 4, "web").Due = model.Expired
	f.Node("b", 4, "db db db db")
	leaving := f.Node("c", 4, "")
	leaving.State = model.Leaving
	leaving.Going = model.Underutilized
	f.Group(model.Group{Max: 3, Options: model.GroupOptions{ZeroOrMax: true}})
	f.App("web").Spreads = []model.Spread{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelZone, MaxSkew: 1, MinDomains: 2}}
	if p := f.Plan(t); len(p.Launch) == 1 {
		t.Errorf("got %s", plantest.Outcome(p))
	}
}

func TestOnlyOnePodStartsAsTheFirstOfThoseThatItIsDrawnTo(t *testing.T) {
	s := plantest.SimpleScene()
	tier := model.PodSelector{Namespaces: []string{"default"}, Labels: plantest.Having("tier", "x")}
	loner := s.Want("loner", 1, 1300)
	loner.Labels["tier"] = "x"
	loner.DomainCaps = []model.DomainCap{{Selector: tier, TopologyKey: model.LabelHostname, Max: 1}}
	drawn := s.Want("drawn", 2, 400)
	drawn.Labels["tier"] = "x"
	drawn.Affinity = []model.PodRule{{Selector: tier, TopologyKey: model.LabelHostname}}
	drawn.AntiAffinity = []model.PodRule{{Selector: plantest.OfApp("drawn"), TopologyKey: model.LabelZone}}
	state := fit.New(s.Snapshot)
	var placed []*fit.Resident
	for i, pod := range s.Pending {
		placed = append(placed, state.Add(pod, state.AddNode("", &s.Offering(2, plantest.Zones[i]).Machine)))
	}
	if unsettled := state.Unsettled(placed); len(unsettled) != 1 || unsettled[0].Pod.Shape != drawn {
		t.Errorf("%d pods are unsettled", len(unsettled))
	}
}

func TestAWaitingPodLeavesAMovedOneTheRoomOfItsStandIn(t *testing.T) {
	s := plantest.SimpleScene()
	s.Running("moved", 600, s.Offering(2, "a")).Assumed = model.Resources{model.CPU: 400}
	s.Run("target", s.Offering(2, "a"))
	waiting := s.Want("waiting", 1, 1200)
	state := fit.New(s.Snapshot)
	state.ApplyOwnRules()
	moved := state.Node("moved0").Residents[0]
	state.Moves.Evict([]*fit.Resident{moved}, func(*fit.Node) fit.Strictness { return fit.Strict })
	state.Remove(moved)
	state.Add(moved.Pod, state.Node("target"))
	if state.Fits(state.Class(waiting), state.Node("target")) {
		t.Error("it fits")
	}
}
