package consolidate_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestWhichNodesGo(t *testing.T) {
	one := &model.Share{Value: 1}
	for _, test := range []struct {
		name, want string
		build      func(f *plantest.Fleet)
	}{
		{"empty node", "-a:Empty", func(f *plantest.Fleet) { f.Node("a", 4, "") }},
		{"daemons and expendable pods keep no node", "-a:Empty", func(f *plantest.Fleet) {
			f.Node("a", 4, "agent filler")
			f.App("agent").Daemon = true
			f.App("filler").Priority = -100
		}},
		{"an expendable pod that refuses eviction", "a:BlockedByPod/NotSafeToEvictAnnotation", func(f *plantest.Fleet) {
			f.Node("a", 4, "filler")
			f.App("filler").Priority = -100
			f.App("filler").Guards.Pinned = "an annotation"
		}},
		{"an expendable pod with no owner", "-a:Empty", func(f *plantest.Fleet) {
			f.Node("a", 4, "filler")
			f.App("filler").Priority = -100
			f.App("filler").Guards.Bare = true
		}},
		{"a reservation is not left for spot", "a:NoPlaceToMovePods", func(f *plantest.Fleet) {
			f.Node("a", 2, "web web").CapacityType = model.Reserved
			f.Offerings[0].CapacityType = model.Spot
			f.Offerings[0].Price = 0.01
		}},
		{"nor a pool for a lighter one", "a:NoPlaceToMovePods", func(f *plantest.Fleet) {
			f.Node("a", 2, "web web")
			f.Pool.Weight = 1
			f.Pools = append(f.Pools, &model.Pool{Name: "light"})
			f.Offerings[0].Pool = "light"
			f.Offerings[0].Price = 0.01
		}},
		{"nor a group for one of lower priority", "a:NoPlaceToMovePods b:NoPlaceToMovePods", func(f *plantest.Fleet) { f.TwoGroups(1) }},
		{"but for one of the same", "+m4-4 -a:Underutilized b:ReceivesPods", func(f *plantest.Fleet) { f.TwoGroups(0) }},
		{"work fits elsewhere", "-a:Underutilized b:ReceivesPods", func(f *plantest.Fleet) { f.Node("a", 4, "web"); f.Node("b", 4, "web web web") }},
		{"full node", "a:NoPlaceToMovePods", func(f *plantest.Fleet) { f.Node("a", 4, "web web web web") }},
		{"one for a cheaper one", "+m4-2 -a:Underutilized", func(f *plantest.Fleet) { f.Node("a", 16, "web web") }},
		{"one split in two", "+m4-2 +m4-8 -a:Underutilized", func(f *plantest.Fleet) {
			f.Node("a", 16, "big small")
			f.App("big").Requests[model.CPU] = 8000
			f.App("small").Requests[model.CPU] = 2000
		}},
		{"three for one", "+m4-16 -a:Underutilized -b:Underutilized -c:Underutilized", func(f *plantest.Fleet) {
			f.App("big").Requests[model.CPU] = 5000
			f.Node("a", 8, "big")
			f.Node("b", 8, "big")
			f.Node("c", 8, "big")
		}},
		{"spot to spot", "+m4-2 -a:Underutilized", func(f *plantest.Fleet) {
			f.Node("a", 8, "web").CapacityType = model.Spot
			f.Offerings[0].CapacityType = model.Spot
		}},
		{"a saving too small", "a:NotWorthDisruption", func(f *plantest.Fleet) { f.Node("a", 2, "web web").Price *= 1.02; f.Destination = true }},
		{"a saving enough for plain pods", "+m4-2 -a:Underutilized", func(f *plantest.Fleet) { f.Node("a", 2, "web web").Price *= 1.15 }},
		{"but not for important ones", "a:NotWorthDisruption", func(f *plantest.Fleet) {
			f.Node("a", 2, "web web").Price *= 1.15
			f.App("web").Priority = 1e9
			f.Destination = true
		}},
		{"nor for dear ones", "a:NotWorthDisruption", func(f *plantest.Fleet) {
			n := f.Node("a", 2, "web")
			n.Price = n.Price * 1.15
			n.Pods[0].DeletionCost = 1e9
			f.Destination = true
		}},
		{"a fuller node does not take the room of one that only waits", "a:NotUnneededLongEnough b:NoPlaceToMovePods", func(f *plantest.Fleet) {
			f.Node("a", 16, "web").PodsChanged = f.Now
			f.Node("b", 4, "db db db")
		}},
		{"too soon", "a:NotUnneededLongEnough", func(f *plantest.Fleet) { f.Node("a", 4, "").PodsChanged = f.Now }},
		{"an empty node waits, and is not filled", "a:NoPlaceToMovePods b:NotUnneededLongEnough", func(f *plantest.Fleet) {
			f.Node("a", 2, "web web")
			f.Node("b", 2, "").PodsChanged = f.Now
		}},
		{"too soon, at the destination", "-a:Empty", func(f *plantest.Fleet) {
			f.Node("a", 4, "").PodsChanged = f.Now
			f.Destination = true
		}},
		{"briefly unready", "a:NotUnreadyLongEnough", func(f *plantest.Fleet) {
			n := f.Node("a", 4, "")
			n.State = model.Unready
			n.Since = f.Now
		}},
		{"long unready", "-a:Empty", func(f *plantest.Fleet) { f.Node("a", 4, "").State = model.Unready }},
		{"upcoming", "a:NotReadyYet", func(f *plantest.Fleet) { f.Node("a", 4, "").State = model.Upcoming }},
		{"needed for a waiting pod", "a:ReceivesPods", func(f *plantest.Fleet) { f.Node("a", 4, ""); f.Pending = []*model.Pod{f.Pod("web")} }},
		{"no pool", "a:NotAutoscaled", func(f *plantest.Fleet) { f.Node("a", 4, "").Pool = "" }},
		{"pinned", "a:ScaleDownDisabledAnnotation", func(f *plantest.Fleet) {
			f.Node("a", 4, "").Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"bare pod", "a:BlockedByPod/NotReplicated", func(f *plantest.Fleet) { f.Node("a", 8, "web"); f.App("web").Guards.Bare = true }},
		{"local storage", "a:BlockedByPod/LocalStorageRequested", func(f *plantest.Fleet) { f.Node("a", 8, "web"); f.App("web").Guards.LocalStorage = "tmp" }},
		{"local storage, unprotected", "+m4-2 -a:Underutilized", func(f *plantest.Fleet) {
			f.Node("a", 8, "web")
			f.App("web").Guards.LocalStorage = "tmp"
			f.Pool.Disruption.ProtectLocalStorage = false
		}},
		{"system pod", "a:BlockedByPod/UnmovableKubeSystemPod", func(f *plantest.Fleet) { f.Node("a", 8, "dns"); f.App("dns").Guards.System = true }},
		{"system pod with a PDB", "+m4-2 -a:Underutilized", func(f *plantest.Fleet) { f.Node("a", 8, "dns"); f.App("dns").Guards.System = true; f.PDB("dns", 1) }},
		{"PDB across moves", "-a:Underutilized b:BlockedByPod/NotEnoughPdb", func(f *plantest.Fleet) {
			f.Node("a", 4, "db")
			f.Node("b", 4, "db")
			f.Roomy()
			f.PDB("db", 1)
		}},
		{"PDB across a drain under way", "-a:Underutilized b:BlockedByPod/NotEnoughPdb", func(f *plantest.Fleet) {
			n := f.Node("a", 4, "db")
			n.State = model.Leaving
			n.Going = model.Underutilized
			f.Node("b", 2, "db web")
			f.Roomy()
			f.PDB("db", 1)
		}},
		{"budget at once", "-a:Empty b:BudgetExhausted", func(f *plantest.Fleet) {
			f.Node("a", 8, "")
			f.Node("b", 4, "")
			f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"budget an hour", "a:BudgetExhausted", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Pool.Disruption.Budgets = []model.Budget{{PerHour: one}}
			f.History.Removals = []model.PastRemoval{{Pool: "general", Reason: model.Drifted, At: f.Now.Add(-time.Minute)}}
		}},
		{"a node that is reopened uses the budget until it is", "a:ReceivesPods b:BudgetExhausted", func(f *plantest.Fleet) {
			n := f.Node("a", 8, "web")
			n.State = model.Closing
			n.Going = model.Underutilized
			n.Mark = model.Closed
			f.Node("b", 2, "")
			f.App("big").Requests[model.CPU] = 6000
			f.Pending = append(f.Pending, f.Pod("big"))
			f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"a machine on its way holds up no minimum", "a:NodeGroupMinSizeReached b:NotReadyYet", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Node("b", 4, "").State = model.Upcoming
			f.Group(model.Group{Name: "g", Min: 1, Max: 5})
		}},
		{"budget for another reason", "-a:Empty", func(f *plantest.Fleet) {
			f.Node("a", 4, "").Due = model.Drifted
			f.Pool.Disruption.Budgets = []model.Budget{{Reasons: []model.Reason{model.Drifted}, AtOnce: &model.Share{}}}
		}},
		{"paused", "a:Paused", func(f *plantest.Fleet) { f.Node("a", 4, ""); f.Settings.Paused = true }},
		{"halted", "a:BackedOff", func(f *plantest.Fleet) {
			f.Node("a", 2, "web web").Due = model.Drifted
			f.History.Halts = []model.Halt{{For: model.Drifted, Cause: model.Blocker{Reason: model.BackedOff}}}
		}},
		{"unhealthy cluster", "a:ClusterUnhealthy", func(f *plantest.Fleet) {
			f.Node("a", 4, "").State = model.Unready
			f.Settings.MaxUnreadyNodes = 0
		}},
		{"only when empty", "-b:Empty a:ConsolidationDisabled", func(f *plantest.Fleet) {
			f.Node("a", 8, "web")
			f.Node("b", 8, "")
			f.Pool.Disruption.Consolidation = model.WhenEmpty
		}},
		{"pool floor", "-b:Empty a:NodeGroupMinSizeReached", func(f *plantest.Fleet) { f.Node("a", 4, ""); f.Node("b", 8, ""); f.Pool.MinNodes = 1 }},
		{"cluster floor", "a:MinimalResourceLimitExceeded", func(f *plantest.Fleet) { f.Node("a", 4, ""); f.Settings.Floor = model.Resources{model.CPU: 1} }},
		{"headroom", "-a:Empty b:Headroom", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Node("b", 2, "")
			f.Pool.Headroom = []model.Headroom{{Requests: f.App("web").Requests, Count: 2}}
		}},
		{"fixed size", "-a:Empty b:NodeGroupMinSizeReached", func(f *plantest.Fleet) {
			f.Node("a", 8, "")
			f.Node("b", 4, "")
			f.Pool.Fixed = true
			f.Pool.MinNodes = 1
		}},
		{"fixed pools replace a node at a time", "+m4-2 -a:Drifted b:NodeGroupMinSizeReached", func(f *plantest.Fleet) {
			f.Node("a", 4, "").Due = model.Drifted
			f.Node("b", 4, "").Due = model.Drifted
			f.Pool.Fixed = true
			f.Pool.MinNodes = 2
		}},
		{"newest first", "-b:Empty a:NodeGroupMinSizeReached", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Node("b", 4, "").Created = f.Now
			f.Pool.MinNodes = 1
			f.Pool.Disruption.Order = "newest_create_index"
		}},
		{"group minimum", "-a:Empty b:NodeGroupMinSizeReached", func(f *plantest.Fleet) { f.Node("a", 4, ""); f.Node("b", 4, ""); f.Group(model.Group{Min: 1, Max: 9}) }},
		{"group threshold", "a:NotUnderutilized", func(f *plantest.Fleet) {
			f.Node("a", 4, "web web web")
			f.Group(model.Group{Max: 9, Options: model.GroupOptions{UtilizationThreshold: new(0.5)}})
			f.Roomy()
		}},
		{"whole group", "-a:Empty -b:Empty", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Node("b", 4, "")
			f.Group(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}})
			f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: one}}
		}},
		{"never half a group", "a:AtomicScaleDownFailed b:AtomicScaleDownFailed", func(f *plantest.Fleet) {
			f.Node("a", 4, "")
			f.Node("b", 4, "web")
			f.Group(model.Group{Max: 2, Options: model.GroupOptions{ZeroOrMax: true}})
		}},
		{"drift, whatever it costs", "+m4-2 -a:Drifted", func(f *plantest.Fleet) {
			n := f.Node("a", 2, "db db")
			n.Due = model.Drifted
			n.Price = 0.01
			f.PDB("db", 1)
		}},
		{"drift, with expendable pods that would use up their PDB", "a:BlockedByPod/NotEnoughPdb", func(f *plantest.Fleet) {
			f.Node("a", 2, "filler filler").Due = model.Drifted
			f.App("filler").Priority = -100
			f.PDB("filler", 1)
		}},
		{"drift, protected", "a:BlockedByPod/NotSafeToEvictAnnotation", func(f *plantest.Fleet) {
			f.Node("a", 2, "web").Due = model.Drifted
			f.App("web").Guards.Pinned = "an annotation"
		}},
		{"drift, at a limit", "a:NoPlaceToMovePods", func(f *plantest.Fleet) {
			f.Node("a", 2, "web").Due = model.Drifted
			f.Pool.Limits.Nodes = new(1)
		}},
		{"repair overrides, and says so", "+m4-2 -a:Unhealthy!!", func(f *plantest.Fleet) {
			f.Node("a", 2, "db").Due = model.Unhealthy
			f.App("db").Guards.Pinned = "an annotation"
			f.Settings.Paused = true
			f.PDB("db", 0)
		}},
		{"closed until its job ends", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job")
			f.App("job").Guards.RunToCompletion = true
			f.Pool.Disruption.CloseWhileProtected = true
		}},
		{"closed by default where the job runs everywhere", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job")
			f.App("job").Guards.RunToCompletion = true
			f.App("job").Guards.Everywhere = true
		}},
		{"also in a pool that removes only empty nodes", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
			f.Pool.Disruption.Consolidation = model.WhenEmpty
		}},
		{"but not while it has to wait in any case", "a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job").PodsChanged = f.Now
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
		}},
		{"nor under a service", "a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job web")
			f.App("job").Guards.RunToCompletion = true
			f.App("job").Guards.Everywhere = true
		}},
		{"not even where the pool closes nodes for annotated jobs", "a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job web")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
			f.Pool.Disruption.CloseWhileProtected = true
		}},
		{"or beside a job that may be evicted", "a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 16, "job web batch")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
			f.App("batch").Guards = model.Guards{RunToCompletion: true, Job: true}
			f.Pool.Disruption.EvictJobs = true
		}},
		{"unless it is due", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job web").Due = model.Drifted
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
			f.Pool.Disruption.CloseWhileProtected = true
		}},
		{"a run that fills its node shows no need for it", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 2, "job job")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
		}},
		{"and holds no node open beside another job", "#a a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 16, "job batch")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Everywhere: true}
			f.App("batch").Guards = model.Guards{RunToCompletion: true, Job: true}
		}},
		{"a floor's last node stays open as an empty one goes", "-b:Empty a:BlockedByOnCompletionPod", func(f *plantest.Fleet) {
			f.Node("a", 8, "job")
			f.Node("b", 8, "")
			f.App("job").Guards = model.Guards{RunToCompletion: true, Job: true}
			f.Pool.MinNodes = 1
		}},
		{"a zone is not given up", "a:NoPlaceToMovePods b:NoPlaceToMovePods", func(f *plantest.Fleet) {
			f.App("web").Spreads = []model.Spread{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelZone, MaxSkew: 1}}
			f.Offerings = append(f.Offerings, &model.Offering{Machine: plantest.FleetMachine(2, 4, "b")})
			f.Node("a", 2, "web")
			f.Node("b", 2, "web").Machine = plantest.FleetMachine(2, 4, "b")
		}},
		{"a fit that the scheduler would miss", "a:NoPlaceToMovePods b:NotAutoscaled c:NotAutoscaled", func(f *plantest.Fleet) {
			f.App("wide").Requests[model.CPU] = 3000
			f.Node("a", 4, "web wide")
			f.Node("b", 4, "web").Pool = ""
			f.Node("c", 2, "web").Pool = ""
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := plantest.NewFleet()
			test.build(f)
			if got := plantest.Outcome(f.Plan(t)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestAFloorsNodesStayOpen(t *testing.T) {
	for closed, want := range map[string]string{"": "a", "c": "c", "abc": "c"} {
		f := plantest.NewFleet()
		f.Pool.MinNodes = 2
		for _, name := range []string{"a", "b", "c"} {
			node := f.Node(name, 8, "job")
			if strings.Contains(closed, name) {
				node.Mark = model.Closed
			}
		}
		f.App("job").Guards = model.Guards{RunToCompletion: true, Job: true}
		if got := strings.Join(f.Plan(t).Close, ""); got != want {
			t.Errorf("with %q closed, it closes %q, want %q", closed, got, want)
		}
	}
}

func TestRefusalIsRememberedUntilItsBasisChanges(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("a", 4, "web web web web")
	refusal := f.Plan(t).Keep[0]
	if !refusal.NextCheck.Equal(f.Now.Add(5*time.Minute)) || refusal.Basis == "" {
		t.Fatalf("the refusal has no next check or basis: %+v", refusal)
	}
	f.History.Unremovable = map[string]model.Keep{"a": refusal, "gone": refusal}

	f.Now = f.Now.Add(time.Minute)
	if got := f.Plan(t).Keep; !reflect.DeepEqual(got, []model.Keep{refusal}) {
		t.Errorf("a minute on: got %+v, want the same refusal", got)
	}
	f.Roomy()
	if got := plantest.Outcome(f.Plan(t)); got != "-a:Underutilized" {
		t.Errorf("with new room: got %s", got)
	}
	f.Nodes = f.Nodes[:1]
	f.Now = refusal.NextCheck
	if got := f.Plan(t).Keep[0].NextCheck; !got.Equal(f.Now.Add(5 * time.Minute)) {
		t.Errorf("at its time: the next check is %v", got)
	}
}

func TestConsolidationEnds(t *testing.T) {
	for seed := range uint64(6) {
		f := plantest.HalfEmptyFleet(seed, 6+3*int(seed), 25, 0.2+0.1*float64(seed))
		f.Destination = seed%2 == 0
		f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 20, Percent: true}}}
		for round := 0; ; round++ {
			p := f.Plan(t)
			if round == 0 && !reflect.DeepEqual(p, f.Plan(t)) {
				t.Errorf("seed %d: the same snapshot gave two plans", seed)
			}
			if len(p.Remove) == 0 {
				if p.Cost.After > 1.2*p.Cost.LowerBound {
					t.Errorf("seed %d: came to rest at %.2f, with a bound of %.2f", seed, p.Cost.After, p.Cost.LowerBound)
				}
				break
			}
			if p.Cost.After >= p.Cost.Before || round > 20 {
				t.Fatalf("seed %d, round %d: %s goes from %.2f to %.2f", seed, round, plantest.Outcome(p), p.Cost.Before, p.Cost.After)
			}
			f.Apply(p)
		}
	}
}
