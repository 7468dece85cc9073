package place_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/plantest"
)

// homes runs a strategy on the fleet's waiting pods. It spells where each went, in their order, with "-" for none.
func homes(f *plantest.Fleet, strategy func(*place.Placer, *fit.State, []place.Pod)) string {
	state := fit.New(f.Snapshot)
	placer := place.New(f.Snapshot, state)
	strategy(placer, state, placer.Classify(f.Pending))
	at := map[*model.Pod]string{}
	for _, n := range state.Nodes() {
		for _, r := range n.Residents {
			at[r.Pod] = n.Name
		}
	}
	var names []string
	for _, pod := range f.Pending {
		names = append(names, cmp.Or(at[pod], "-"))
	}
	return strings.Join(names, " ")
}

func wait(f *plantest.Fleet, apps string) {
	for app := range strings.FieldsSeq(apps) {
		f.Pending = append(f.Pending, f.Pod(app))
	}
}

func TestStrategies(t *testing.T) {
	waiting := func(p *place.Placer, _ *fit.State, pods []place.Pod) { p.Waiting(place.Unwrap(pods)) }
	tightly := func(p *place.Placer, _ *fit.State, pods []place.Pod) { p.Tightly(pods) }
	asPlanned := func(p *place.Placer, _ *fit.State, pods []place.Pod) { p.AsPlanned(pods) }
	forecast := func(p *place.Placer, _ *fit.State, pods []place.Pod) { p.Forecast().Place(pods) }
	usual := func(*plantest.Fleet) {}
	nominate := func(f *plantest.Fleet) { f.Pending[0].Nominated = "empty" }
	drawn := func(f *plantest.Fleet) {
		f.App("big").Affinity = []model.PodRule{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelZone}}
	}
	// The node "empty" has room for four pods, and "tight" for one. A big pod takes the room of four.
	for _, test := range []struct {
		name, apps, want string
		strategy         func(*place.Placer, *fit.State, []place.Pod)
		change           func(*plantest.Fleet)
	}{
		{"waiting pods fill the fullest node first", "web web", "tight empty", waiting, usual},
		{"unless they are nominated", "web", "empty", waiting, nominate},
		{"or it is due", "web", "empty", waiting, func(f *plantest.Fleet) { f.Nodes[1].Due = model.Drifted }},
		{"or they prefer another", "web", "empty", waiting, func(f *plantest.Fleet) {
			f.App("web").Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelHostname, "empty")}}
		}},
		{"they preempt expendable pods", "big big", "empty tight", waiting, func(f *plantest.Fleet) { f.App("db").Priority = -100 }},
		{"and no others", "big big", "empty -", waiting, usual},
		{"a waiting pod comes back for the one that draws it", "big web", "empty tight", waiting, drawn},

		{"moved pods go largest first", "web web big", "tight - empty", tightly, usual},
		{"and come back for the one that draws them", "big web", "empty tight", tightly, drawn},
		{"they go only to receivers", "web", "empty", func(p *place.Placer, s *fit.State, pods []place.Pod) {
			p.SetReceivers(s.Nodes()[:1])
			p.Tightly(pods)
		}, usual},
		{"all or nothing stops at the first refusal", "big big web", "empty - -", func(p *place.Placer, _ *fit.State, pods []place.Pod) { p.AllOrNothing(pods) }, usual},
		{"onto uses no other node", "web web", "tight -", func(p *place.Placer, s *fit.State, pods []place.Pod) { p.Onto(s.Nodes()[1:], pods) }, usual},
		{"a plan is followed, and the rest go tightly", "web web", "empty tight", asPlanned, nominate},

		{"a scheduler that spreads strands the large pod", "api big", "empty -", forecast, usual},
		{"one that packs does not", "api big", "tight empty", forecast, func(f *plantest.Fleet) { f.Packs = true }},
		{"a discouraged node is its last choice", "api api", "tight empty", forecast, func(f *plantest.Fleet) { f.Nodes[0].Mark = model.Discouraged }},
		{"the pod of a StatefulSet comes back last", "api big", "tight empty", forecast, func(f *plantest.Fleet) { f.App("api").Owner = "statefulset/ns/api" }},
	} {
		f := plantest.NewFleet()
		f.App("big").Requests[model.CPU] = 4000
		for _, app := range []string{"web", "db"} {
			f.App(app).Requests[model.Memory] = 4 * plantest.GiB
		}
		f.Node("empty", 4, "")
		f.Node("tight", 4, "db db db")
		wait(f, test.apps)
		test.change(f)
		if got := homes(f, test.strategy); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestATrialGivesBatchesTheirPodsBack(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("a", 2, "")
	wait(f, "web web web")
	got := homes(f, func(p *place.Placer, _ *fit.State, _ []place.Pod) {
		batches := p.Batches(f.Pending)
		for _, keep := range []bool{false, true} {
			p.Try(batches, func() bool {
				p.Fill(batches)
				return keep
			})
			if left := place.Count(batches); left != map[bool]int{false: 3, true: 1}[keep] {
				t.Errorf("after a trial that is kept: %t, %d pods are left", keep, left)
			}
		}
	})
	if got != "a a -" {
		t.Errorf("got %q", got)
	}
}

func TestANominatedPodAwaitsOnlyVictimsThatMakeRoom(t *testing.T) {
	for ending, want := range []bool{false, false, true} {
		f := plantest.NewFleet()
		for _, pod := range f.Node("a", 2, "db db").Pods[:ending] {
			pod.Terminating = true
		}
		f.App("big").Requests[model.CPU] = 2000
		pod := f.Pod("big")
		pod.Nominated = "a"
		if got := place.New(f.Snapshot, fit.New(f.Snapshot)).Forecast().AwaitsVictims(pod); got != want {
			t.Errorf("with %d pods ending, got %t", ending, got)
		}
	}
}
