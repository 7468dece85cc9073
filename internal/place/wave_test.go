package place_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/plantest"
)

// draining is a drifted node, all of whose pods are due and none guided.
type draining struct {
	*plantest.Scene
	drains place.Drains
	node   *model.Node
	web    *model.Shape
}

func newDraining() *draining {
	s := plantest.CarefulScene()
	s.Destination = false
	s.SteersMoves = true
	d := &draining{Scene: s, node: s.Run("going", s.Offering(8, "a")), web: s.Want("web", 0, 500)}
	d.node.State = model.Leaving
	d.node.Going = model.Drifted
	d.drains = place.Drains{Nodes: []string{d.node.Name}, Due: map[string]bool{}}
	d.add(d.node, d.web, "web")
	return d
}

func (d *draining) add(n *model.Node, shape *model.Shape, name string) *model.Pod {
	pod := &model.Pod{Name: name, UID: name, Shape: shape, Ready: true}
	n.Pods = append(n.Pods, pod)
	d.drains.Due[name] = n == d.node
	return pod
}

func (d *draining) onNomad() {
	d.SteersMoves = false
	d.Packs = true
}

// limited gives web a memory limit, and adds a node that holds it and one that does not.
func (d *draining) limited() (large, small *model.Node) {
	d.web.MemoryLimit = 12 * plantest.GiB
	return d.Run("large", d.Offering(4, "a")), d.Run("small", d.Offering(2, "a"))
}

func (d *draining) outcome() string {
	step, homeless := place.NextSteering(d.Snapshot, d.drains)
	var parts []string
	for _, h := range homeless {
		parts = append(parts, fmt.Sprintf("%s, coming: %t", h.Blocker.Reason, h.Coming))
	}
	for _, pod := range step.Pods {
		parts = append(parts, fmt.Sprintf("%s to %s, not %v", pod.Name, step.Node, step.Rivals))
	}
	for _, uid := range slices.Sorted(maps.Keys(step.Deferred)) {
		parts = append(parts, uid+" waits")
	}
	return strings.Join(parts, "; ")
}

func TestAWaveLeavesNoPodWorseOff(t *testing.T) {
	// split has one of two replicas that shun each other moved already, to the only other node.
	split := func(d *draining) {
		d.web.AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
		d.add(d.Run("new", d.Offering(2, "a")), d.web, "successor")
	}
	for _, test := range []struct {
		name, want string
		build      func(d *draining)
	}{
		{"a pod that can come to no harm is not steered", "", func(d *draining) { d.Run("other", d.Offering(2, "a")) }},
		{"one that can is, though its move was not planned so", "web to large, not [small]", func(d *draining) { d.limited() }},
		{"a node that is about to open is a rival", "web to large, not [small]", func(d *draining) {
			_, small := d.limited()
			small.State = model.Upcoming
		}},
		{"a group's machine joins open, so it is waited for", "NotAgreed, coming: true", func(d *draining) {
			d.Run("other", d.Offering(2, "a"))
			joining := d.Run("spot", d.Spot(2))
			joining.State = model.Upcoming
			joining.Group = "workers"
		}},
		{"also where a saving is at stake", "SoftRuleWorsened, coming: true", func(d *draining) {
			_, small := d.limited()
			small.State = model.Upcoming
			small.Group = "workers"
			d.node.Going = model.Underutilized
		}},
		{"a node whose drain may be rolled back is a rival", "web to large, not [small]", func(d *draining) {
			_, small := d.limited()
			small.State = model.Leaving
		}},
		{"a home from which soft rules could draw it to harm is the second choice", "web to sure, not [large small]", func(d *draining) {
			large, small := d.limited()
			d.web.Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
			small.Machine = d.Offering(2, "b").Machine
			d.add(large, d.web, "twin")
			full := d.Run("full", d.Offering(2, "c"))
			d.add(full, d.web, "triplet")
			d.add(full, d.Want("filler", 0, 1500), "filler")
			d.Run("sure", d.Offering(4, "b"))
			d.node.Pods[0].Nominated = "large"
		}},
		{"no other pod takes its room meanwhile", "web to large, not [small]; plain waits", func(d *draining) {
			d.limited()
			d.add(d.node, d.Want("plain", 0, 500), "plain").Nominated = "small"
		}},
		{"it waits until earlier evictions show", "web waits", func(d *draining) {
			d.limited()
			d.drains.Unseen = true
		}},
		{"and until their successors have landed", "web waits", func(d *draining) {
			d.limited()
			d.drains.Evicted = map[string]bool{d.Want("earlier", 1, 500).Workload(): true}
			d.Pending[0].Created = d.Now.Add(-time.Second)
		}},
		{"and until a replica that comes back under its own name has stopped", "web waits", func(d *draining) {
			d.limited()
			d.web.Owner = "statefulset/default/web"
			d.add(d.node, d.web, "twin").Terminating = true
		}},
		{"and while the scheduler keeps its home for a pod that is preempting there", "web waits", func(d *draining) {
			large, _ := d.limited()
			d.add(large, d.Want("victim", 0, 1000), "victim").Terminating = true
			d.Want("urgent", 1, 3500).Priority = 1
		}},
		{"or a waiting pod could take what a stopping one frees there", "web waits", func(d *draining) {
			large, _ := d.limited()
			d.add(large, d.Want("ending", 0, 1000), "ending").Terminating = true
			d.Want("waiting", 1, 4000)
		}},
		{"and while a stopping pod repels it from there", "web waits", func(d *draining) {
			large, _ := d.limited()
			d.web.AntiAffinity = plantest.OnHost("ending")
			d.add(large, d.Want("ending", 0, 100), "ending").Terminating = true
		}},
		{"it does not count on preemption, even if its plan did", "NoPlaceToMovePods, coming: false", func(d *draining) {
			large, _ := d.limited()
			d.add(large, d.Want("filler", 0, 4000), "filler").Shape.Priority = -100
		}},
		{"a pod that the scheduler has turned down takes room that opens", "NoPlaceToMovePods, coming: false", func(d *draining) {
			d.Run("reopened", d.Offering(2, "a"))
			d.Want("waiting", 1, 2000)
			d.Pending[0].Unschedulable = "no room"
		}},
		{"room on spot counts though a stopping pod still has it", "NotAgreed, coming: false", func(d *draining) {
			d.onNomad()
			d.Run("other", d.Offering(2, "a"))
			d.add(d.Run("spot", d.Spot(2)), d.Want("ending", 0, 2000), "ending").Terminating = true
		}},
		{"a planned home that has become harmful is given up", "web to other, not [crowded]", func(d *draining) {
			d.add(d.Run("crowded", d.Offering(2, "b")), d.web, "twin")
			d.Run("other", d.Offering(2, "c"))
			d.node.Pods[0].Nominated = "crowded"
		}},
		{"with no harmless place the drain stops", "WorkloadGathered, coming: false", split},
		{"or waits for one that is coming", "WorkloadGathered, coming: true", func(d *draining) {
			split(d)
			d.Run("soon", d.Offering(2, "a")).State = model.Upcoming
		}},
		{"replicas that shared a node may share one again", "web to new, not []", func(d *draining) {
			split(d)
			d.drains.Lost = map[string]map[string]int{"going": {d.web.Workload(): 1}}
		}},
		{"on Nomad the drain stops while a spot client has room", "NotAgreed, coming: false", func(d *draining) {
			d.onNomad()
			d.Run("other", d.Offering(2, "a"))
			d.Run("spot", d.Spot(2))
		}},
		{"or waits to see whether one that is coming fills", "NotAgreed, coming: true", func(d *draining) {
			d.onNomad()
			d.Run("other", d.Offering(2, "a"))
			d.Run("spot", d.Spot(2)).State = model.Upcoming
		}},
		{"a drifted client's pod takes its chance with its limit", "", func(d *draining) {
			d.onNomad()
			d.limited()
		}},
		{"but not to save money", "SoftRuleWorsened, coming: false", func(d *draining) {
			d.onNomad()
			d.limited()
			d.node.Going = model.Underutilized
		}},
		{"unless Nomad spreads, and so chooses the emptier client", "", func(d *draining) {
			d.onNomad()
			d.limited()
			d.node.Going = model.Underutilized
			d.web.WorstFit = true
		}},
		{"it goes ahead of pods that could take its only place", "plain waits", func(d *draining) {
			d.onNomad()
			d.limited()
			d.add(d.node, d.Want("plain", 0, 500), "plain")
		}},
		{"also of a delicate pod that has other places", "another waits", func(d *draining) {
			d.onNomad()
			d.limited()
			d.Run("spare", d.Offering(2, "b"))
			another := d.Want("another", 0, 500)
			another.MemoryLimit = 6 * plantest.GiB
			d.Run("tiny", d.Sell("main", 1, "a", 1))
			d.add(d.node, another, "another")
			slices.Reverse(d.node.Pods)
		}},
		{"and without its replicas", "twin waits", func(d *draining) {
			d.onNomad()
			d.limited()
			d.Run("spare", d.Offering(4, "a"))
			d.add(d.node, d.web, "twin")
		}},
		{"but with others if it has places to spare", "", func(d *draining) {
			d.onNomad()
			d.limited()
			d.Run("spare", d.Offering(4, "a"))
			d.add(d.node, d.Want("plain", 0, 500), "plain")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			d := newDraining()
			test.build(d)
			if got := d.outcome(); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
