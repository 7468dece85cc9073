package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

// refusals spells how many pods a plan refuses for each reason.
func refusals(p *model.Plan) string {
	counts := map[string]int{}
	for _, u := range p.Unschedulable {
		app, _, _ := strings.Cut(strings.TrimPrefix(u.Pod, "default/"), "-")
		counts[app+":"+string(u.Reason)]++
	}
	return strings.Trim(strings.TrimPrefix(fmt.Sprint(counts), "map"), "[]")
}

func zoneSpread(shape *model.Shape) {
	shape.Spreads = []model.Spread{{Selector: ofApp(shape.Labels["app"]), TopologyKey: model.LabelZone, MaxSkew: 1}}
}

func onHost(app string) []model.PodRule {
	return []model.PodRule{{Selector: ofApp(app), TopologyKey: model.LabelHostname}}
}

// Each case starts from simpleScene, whose offerings are c2a c4a c8a c2b c4b c8b c2c c4c c8c.
var growthCases = []struct {
	name            string
	set             func(*scene)
	bought, refused string
}{
	{"two small machines beat one large", func(s *scene) {
		s.Offerings = nil
		s.sell("main", 2, "a", 2)
		s.sell("main", 4, "a", 4)
		s.sell("main", 8, "a", 8)
		s.Daemons = []*model.Shape{{Daemon: true, Owner: "daemonset/default/agent", Requests: model.Resources{model.CPU: 100}}}
		s.want("big", 1, 3000)
		s.want("small", 1, 1000)
	}, "c2a c4a", ""},
	{"room comes before buying", func(s *scene) {
		s.run("ready", s.Offerings[0])
		s.run("coming", s.Offerings[0]).State = model.Upcoming
		s.run("sick", s.Offerings[2]).State = model.Unready
		s.run("cordoned", s.Offerings[2]).Cordoned = true
		s.want("web", 6, 1000)
	}, "c2b", ""},
	{"a daemon takes room only where it runs", func(s *scene) {
		s.Daemons = []*model.Shape{{Daemon: true, Requests: model.Resources{model.CPU: 500}, NodeRules: []model.NodeRule{inZone("a")}}}
		s.want("here", 1, 2000).NodeRules = []model.NodeRule{inZone("a")}
		s.want("there", 1, 2000).NodeRules = []model.NodeRule{inZone("b")}
	}, "c2b c4a", ""},
	{"a spread uses empty zones", func(s *scene) { zoneSpread(s.want("web", 6, 1000)) }, "c2a c2b c2c", ""},
	{"a spread does without a zone that cannot hold it", func(s *scene) {
		s.Offerings = s.Offerings[:7]
		zoneSpread(s.want("web", 4, 4000))
	}, "c4a c4a c4b c4b", ""},
	{"a spread stays on the nodes that there are if they will do", func(s *scene) {
		s.run("only", s.Offerings[2])
		zoneSpread(s.want("web", 6, 1000))
	}, "", ""},
	{"a spread buys only in the zone that has no room", func(s *scene) {
		s.run("na", s.Offerings[2])
		s.run("nb", s.Offerings[5])
		s.run("nc", s.Offerings[6])
		zoneSpread(s.want("web", 18, 1000))
	}, "c4c", ""},
	{"a spread uses all of a reservation in one zone", func(s *scene) {
		o := s.sell("main", 3, "a", 1)
		o.CapacityType = model.Reserved
		o.Available = new(2)
		zoneSpread(s.want("web", 24, 1000))
	}, "c2a c3a c3a c8b c8c", ""},
	{"anti-affinity takes a node each", func(s *scene) { s.want("db", 3, 100).AntiAffinity = onHost("db") }, "c2a c2b c2c", ""},
	{"pods that need one another share a node", func(s *scene) {
		s.want("cache", 2, 1000).AntiAffinity = onHost("cache")
		web := s.want("web", 2, 2500)
		web.Affinity, web.AntiAffinity = onHost("cache"), onHost("web")
	}, "c4a c4a", ""},
	{"a pod follows another into its zone", func(s *scene) {
		s.want("app", 1, 2000).Affinity = []model.PodRule{{Selector: ofApp("db"), TopologyKey: model.LabelZone}}
		s.want("db", 1, 2000).NodeRules = []model.NodeRule{inZone("c")}
	}, "c4c", ""},
	{"an uncertain zone meets no zone rule", func(s *scene) {
		s.Offerings = s.Offerings[:1]
		s.Offerings[0].Uncertain = []string{model.LabelZone}
		s.want("pinned", 1, 100).NodeRules = []model.NodeRule{inZone("a")}
		zoneSpread(s.want("spread", 1, 100))
		s.want("free", 1, 100)
	}, "c2a", "pinned:NoOfferingFits:1 spread:NoOfferingFits:1"},
	{"a preference is met when it is free", func(s *scene) {
		s.want("web", 1, 100).Preferences = []model.Preference{{Weight: 1, Selector: inZone("c").Terms[0]}}
	}, "c2c", ""},
	{"a preference is not paid for", func(s *scene) {
		s.Offerings[6].Price = 2.01
		s.want("web", 1, 100).Preferences = []model.Preference{{Weight: 100, Selector: inZone("c").Terms[0]}}
	}, "c2a", ""},
	{"a soft spread picks the zone", func(s *scene) {
		web := s.want("web", 3, 2000)
		web.Spreads = []model.Spread{{Selector: ofApp("web"), TopologyKey: model.LabelZone, MaxSkew: 1, Soft: true}}
		for i, pod := range s.take(2) {
			n := s.run(fmt.Sprint("n", i), s.Offerings[3*i])
			n.Pool = ""
			n.Pods = []*model.Pod{pod}
		}
	}, "c2c", ""},
	{"priority decides when a limit binds", func(s *scene) {
		s.Pools[0].Limits.Resources = model.Resources{model.CPU: 8000}
		s.want("low", 4, 2000)
		s.want("high", 3, 2000).Priority = 9
	}, "c2b c2c c4a", "low:LimitReached:3"},
	{"a node limit buys large machines", func(s *scene) {
		s.Offerings[2].Price = 9
		s.Offerings = s.Offerings[:3]
		s.Pools[0].Limits.Nodes = new(2)
		s.want("web", 16, 1000)
	}, "c8a c8a", ""},
	{"the ceiling counts nodes that no pool owns", func(s *scene) {
		s.Settings.Ceiling.Nodes = new(1)
		s.run("foreign", s.Offerings[0]).Pool = ""
		s.want("web", 1, 3000)
	}, "", "web:LimitReached:1"},
	{"a limit on spend holds", func(s *scene) {
		s.Pools[0].Limits.HourlyCost = new(4.0)
		s.want("web", 6, 1000)
	}, "c4a", "web:LimitReached:2"},
	{"expendable pods buy nothing", func(s *scene) {
		s.want("web", 1, 1000)
		s.want("filler", 3, 1000).Priority = -100
	}, "c2a", "filler:Expendable:2"},
	{"expendable pods make way", func(s *scene) {
		s.want("filler", 1, 2000).Priority = -100
		s.run("n", s.Offerings[0]).Pods = s.take(1)
		s.want("web", 2, 1000)
	}, "", ""},
	{"a pod that is preempting buys nothing", func(s *scene) {
		s.want("victim", 1, 2000)
		s.Pending[0].Terminating = true
		s.run("n", s.Offerings[0]).Pods = s.take(1)
		s.want("web", 1, 2000)
		s.Pending[0].Nominated = "n"
	}, "", "web:AwaitingPreemption:1"},
	{"what is not modelled, refused or early buys nothing", func(s *scene) {
		s.Destination = false
		s.want("early", 1, 100)
		s.want("gated", 1, 100)
		s.want("dra", 1, 100).Unmodelled = "resource claims"
		s.Pending[0].NotBefore = s.Now.Add(time.Second)
		s.Pending[1].Refused = &model.Blocker{Reason: model.SchedulingGated}
	}, "", "dra:NotModelled:1 gated:SchedulingGated:1"},
	{"the heaviest pool goes first, up to its limit", func(s *scene) {
		dear := s.pool("dear")
		dear.Weight = 1
		dear.Limits.Nodes = new(1)
		s.sell("dear", 3, "a", 100)
		s.want("web", 5, 1000)
	}, "c2a c3a", ""},
	{"reserved machines go first, while they last", func(s *scene) {
		o := s.sell("main", 3, "a", 3.5)
		o.CapacityType = model.Reserved
		o.Available = new(2)
		s.want("web", 8, 1000)
	}, "c2b c3a c3a", ""},
	{"an avoided offering is passed over, and named if it was the only one", func(s *scene) {
		for _, i := range []int{0, 2, 5, 8} {
			s.Offerings[i].Avoid = &model.Blocker{Reason: model.BackedOff}
		}
		s.want("small", 1, 1000)
		s.want("large", 1, 8000)
	}, "c2b", "large:BackedOff:1"},
	{"spot waits for the on-demand floor", func(s *scene) {
		s.Offerings = s.Offerings[:1]
		s.sell("main", 2, "b", 1).CapacityType = model.Spot
		s.Pools[0].OnDemandFloor = 2
		s.want("web", 3, 2000)
	}, "c2a c2a c2b", ""},
	{"spot is spread over types", func(s *scene) {
		s.Offerings = nil
		s.sell("main", 2, "a", 1).CapacityType = model.Spot
		s.sell("main", 3, "a", 1.6).CapacityType = model.Spot
		s.Pools[0].SpotTypes = 2
		s.want("web", 4, 2000)
	}, "c2a c2a c3a c3a", ""},
	{"similar groups are levelled", func(s *scene) {
		s.Offerings = []*model.Offering{s.Offerings[0], s.Offerings[3], s.Offerings[6]}
		for _, o := range s.Offerings {
			s.groupOf(o, 10)
		}
		s.run("n0", s.Offerings[0])
		s.run("n1", s.Offerings[0])
		s.want("web", 6, 2000)
	}, "c2b c2b c2c c2c", ""},
	{"groups go by priority, and stop at their maximum", func(s *scene) {
		s.Offerings = s.Offerings[:2]
		s.groupOf(s.Offerings[0], 2).Priority = 1
		s.groupOf(s.Offerings[1], 1)
		s.want("web", 5, 2000)
	}, "c2a c2a c4a", "web:LimitReached:1"},
	{"a group's minimum is bought, and used", func(s *scene) {
		s.Offerings = s.Offerings[:2]
		s.groupOf(s.Offerings[0], 9)
		s.groupOf(s.Offerings[1], 9).Min = 2
		s.want("web", 1, 1000)
	}, "c4a c4a", ""},
	{"new groups are capped, and the one kept holds everything", func(s *scene) {
		s.Offerings = s.Offerings[:3]
		for _, o := range s.Offerings {
			s.groupOf(o, 9).State = model.GroupTheoretical
		}
		s.Pools[0].MaxNewGroups = 1
		s.want("big", 1, 7000)
		s.want("small", 1, 2000)
	}, "c8a c8a", ""},
	{"a ZeroOrMax group starts whole", func(s *scene) {
		s.Offerings = s.Offerings[:2]
		s.groupOf(s.Offerings[0], 9)
		s.groupOf(s.Offerings[1], 3).Options.ZeroOrMax = true
		s.want("big", 1, 3000)
	}, "c4a c4a c4a", ""},
	{"a ZeroOrMax group stays empty if less will do", func(s *scene) {
		s.Offerings = s.Offerings[:2]
		s.groupOf(s.Offerings[0], 9)
		s.groupOf(s.Offerings[1], 3).Options.ZeroOrMax = true
		s.want("small", 1, 1000)
	}, "c2a", ""},
	{"a gang that cannot be met buys nothing", func(s *scene) {
		s.Pools[0].Limits.Nodes = new(2)
		s.want("train", 3, 8000).Gang = "train"
		s.want("web", 1, 1000)
	}, "c2a", "train:GangIncomplete:3"},
	{"a floor is filled with the cheapest machines", func(s *scene) {
		s.Pools[0].MinNodes = 3
		s.want("web", 1, 3000)
	}, "c2b c2c c4a", ""},
	{"a fixed pool never grows past its size", func(s *scene) {
		s.Pools[0].MinNodes = 1
		s.Pools[0].Fixed = true
		s.want("web", 3, 4000)
	}, "c8a", "web:LimitReached:1"},
	{"headroom is kept beside the work", func(s *scene) {
		s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1000}, Count: 3}}
		s.run("foreign", s.Offerings[2]).Pool = ""
		s.run("own", s.Offerings[0])
	}, "c2b", ""},
	{"expendable pods do not use up headroom", func(s *scene) {
		s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1000}, Count: 2}}
		s.want("filler", 1, 2000).Priority = -100
		s.run("n", s.Offerings[0]).Pods = s.take(1)
	}, "", ""},
	{"the pods of a leaving node get a new one", func(s *scene) {
		s.GrowOnly = true
		s.want("web", 1, 1000)
		n := s.run("n", s.Offerings[0])
		n.Pods = s.take(1)
		n.Going = model.Interrupted
		n.State = model.Leaving
	}, "c2a", ""},
}

func TestGrowth(t *testing.T) {
	for _, c := range growthCases {
		t.Run(c.name, func(t *testing.T) {
			s := simpleScene()
			c.set(s)
			if p := s.plan(t); bought(p) != c.bought || refusals(p) != c.refused {
				t.Errorf("bought %q and refused %q, want %q and %q", bought(p), refusals(p), c.bought, c.refused)
			}
		})
	}
}

func TestAClosingNodeIsReopenedBeforeBuying(t *testing.T) {
	for _, c := range []struct {
		going          model.Reason
		reopen, bought string
	}{{model.Underutilized, "n", ""}, {model.Drifted, "", "c2a"}} {
		s := simpleScene()
		s.GrowOnly = true
		n := s.run("n", s.Offerings[0])
		n.State = model.Closing
		n.Going = c.going
		s.want("web", 1, 1000)
		if p := s.plan(t); strings.Join(p.Reopen, " ") != c.reopen || bought(p) != c.bought {
			t.Errorf("%s: reopened %v and bought %q", c.going, p.Reopen, bought(p))
		}
	}
}

func TestCapacityRequests(t *testing.T) {
	s := simpleScene()
	s.run("n", s.Offerings[1])
	ask := func(name string, pods int, millicores int64, checkOnly, booked bool) {
		s.want(name, pods, millicores).Gang = "default/" + name
		s.Requests = append(s.Requests, model.CapacityRequest{Name: "default/" + name, CheckOnly: checkOnly, Booked: booked, Pods: s.take(pods)})
	}
	ask("atomic", 2, 4000, false, false)
	ask("booked", 3, 1000, false, true)
	ask("fits", 1, 1000, true, false)
	ask("huge", 1, 99000, false, false)
	ask("late", 1, 1000, true, false)
	p := s.plan(t)
	var met []string
	for _, answer := range p.Requests {
		met = append(met, fmt.Sprint(answer.Request, "=", answer.Met))
	}
	if got := strings.Join(met, " "); got != "default/atomic=true default/fits=true default/huge=false default/late=false" {
		t.Errorf("answers: %s", got)
	}
	if bought(p) != "c8b" || !slices.Equal(p.Launch[0].Gangs, []string{"default/atomic"}) {
		t.Errorf("launches: %+v", p.Launch)
	}
}

func TestRefusalsSayWhatWouldHelp(t *testing.T) {
	for want, set := range map[string]func(*scene, *model.Shape){
		"needs 900 CPUs; the largest has 8 CPUs":      func(_ *scene, pod *model.Shape) { pod.Requests[model.CPU] = 900_000 },
		"needs 1 nvidia.com/gpu; no offering has any": func(_ *scene, pod *model.Shape) { pod.Requests[model.GPU] = 1 },
		"no offering matches its node selector (topology.kubernetes.io/zone In z)": func(_ *scene, pod *model.Shape) {
			pod.NodeRules = []model.NodeRule{inZone("z")}
		},
		"a new node does not meet the pod's affinity over kubernetes.io/hostname": func(_ *scene, pod *model.Shape) { pod.Affinity = onHost("nobody") },
		"pool main has a limit of 0 nodes":                                        func(s *scene, _ *model.Shape) { s.Pools[0].Limits.Nodes = new(0) },
		"pool main has no offerings":                                              func(s *scene, _ *model.Shape) { s.Offerings = nil },
		"does not tolerate the taint gpu": func(s *scene, _ *model.Shape) {
			for _, o := range s.Offerings {
				o.Taints = []model.Taint{{Key: "gpu", Effect: model.NoSchedule}}
			}
		},
	} {
		s := simpleScene()
		set(s, s.want("web", 1, 100))
		if got := s.plan(t).Unschedulable; len(got) != 1 || got[0].Detail != want || got[0].Remedy == "" {
			t.Errorf("got %+v, want %q and a remedy", got, want)
		}
	}
}

func TestASecondPlanBuysNothingEvenWithoutHints(t *testing.T) {
	s := simpleScene()
	s.GrowOnly = true
	for i := range 20 {
		if shape := s.want(fmt.Sprint("app", i), 3+i%7, int64(170+i*i*13%2900)); i%3 == 0 {
			zoneSpread(shape)
		}
	}
	s.carryOut(s.plan(t), false)
	if p := s.plan(t); len(p.Launch) > 0 || len(p.Place) != len(s.Pending) {
		t.Errorf("bought %q and placed %d of %d pods", bought(p), len(p.Place), len(s.Pending))
	}
}

func TestTheBoundCountsTheNodesThatThereAre(t *testing.T) {
	s := simpleScene()
	s.run("bargain", s.Offerings[2]).Price = 1
	s.run("foreign", s.Offerings[2]).Pool = ""
	s.want("web", 24, 1000)
	if p := s.plan(t); math.Abs(p.Cost.After-8.7) > 1e-9 || p.Cost.LowerBound < 8.6 {
		t.Errorf("cost is %+v, want 8.7 and a bound just under it", p.Cost)
	}
}

func TestOnDemandFloorTakesNoMoreThanItsNodes(t *testing.T) {
	s := newScene()
	s.pool("main").OnDemandFloor = 1
	spot := s.sell("main", 4, "a", 1)
	s.groupOf(spot, 9).Priority = 10
	spot.CapacityType = model.Spot
	s.groupOf(s.sell("main", 4, "b", 4), 9)
	s.want("web", 4, 3000)
	if got := bought(s.plan(t)); got != "c4a c4a c4a c4b" {
		t.Errorf("bought %s, want one on-demand machine and the rest from the preferred spot group", got)
	}
}

func TestSpotPodsRunOnceLesserPodsHaveMetTheOnDemandFloor(t *testing.T) {
	s := newScene()
	s.pool("main").OnDemandFloor = 1
	s.sell("main", 4, "a", 1).CapacityType = model.Spot
	s.sell("main", 4, "b", 4)
	first := s.want("batch", 1, 3000)
	first.NodeRules = []model.NodeRule{inZone("a")}
	first.Priority = 10
	s.want("web", 1, 3000)
	if got := bought(s.plan(t)); got != "c4a c4b" {
		t.Errorf("bought %s, want a machine for each pod", got)
	}
}
