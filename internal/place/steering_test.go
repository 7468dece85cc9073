package place_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestNextSteering(t *testing.T) {
	for _, test := range []struct {
		name, after, want string
		change            func(f *plantest.Fleet)
	}{
		{"the first node", "", "a takes [ns/small-4 ns/small-5], and not [b]", func(*plantest.Fleet) {}},
		{"the next in turn", "a", "b takes [ns/large-3], and not [a]", func(*plantest.Fleet) {}},
		{"round again", "b", "a takes [ns/small-4 ns/small-5], and not [b]", func(*plantest.Fleet) {}},
		{"a node without room is no rival", "a", "b takes [ns/large-3], and not [a]", func(f *plantest.Fleet) { f.Node("d", 1, "") }},
		{"a pod outside the wave stays", "a", "a takes [ns/small-4 ns/small-5], and not [b]", func(f *plantest.Fleet) { f.Nodes[2].Pods[0].UID = "later" }},
		{"a waiting successor has first call on room", "", string(model.NoPlaceToMovePods), func(f *plantest.Fleet) { f.Pending = append(f.Pending, f.Pod("large")) }},
		{"the room is gone", "", string(model.NoPlaceToMovePods), func(f *plantest.Fleet) { f.App("queue").Requests[model.CPU] = 7000 }},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := plantest.Snug()
			f.SteersMoves = true
			going := f.Nodes[2]
			going.State = model.Leaving
			going.Going = model.Underutilized
			for i, home := range []string{"b", "a", "a"} {
				going.Pods[i].Nominated = home
			}
			drains := place.Drains{Nodes: []string{going.Name}, After: test.after, Due: map[string]bool{}, Evicted: map[string]bool{f.App("large").Owner: true}}
			for _, pod := range going.Pods {
				pod.UID = pod.Name
				drains.Due[pod.UID] = true
			}
			drains.Guided = drains.Due
			test.change(f)
			step, homeless := place.NextSteering(f.Snapshot, drains)
			var pods []string
			for _, pod := range step.Pods {
				pods = append(pods, pod.Name)
			}
			got := fmt.Sprintf("%s takes %v, and not %v", step.Node, pods, step.Rivals)
			if len(homeless) > 0 {
				got = string(homeless[0].Blocker.Reason)
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestASteeredPodIsNotSentWhereItGathersItsWorkload(t *testing.T) {
	s := plantest.CarefulScene()
	s.SteersMoves = true
	s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "b"))
	s.Run("roomy", s.Offering(8, "c"))
	going := s.Nodes[0]
	going.State = model.Leaving
	going.Going = model.Underutilized
	drains := place.Drains{Nodes: []string{going.Name}, Due: map[string]bool{going.Pods[0].UID: true}}
	if step, _ := place.NextSteering(s.Snapshot, drains); step.Node != "roomy" {
		t.Errorf("the pod is sent to %q", step.Node)
	}
	s.Nodes = s.Nodes[:2]
	if step, homeless := place.NextSteering(s.Snapshot, drains); len(step.Pods) > 0 || len(homeless) != 1 || !homeless[0].AtRisk {
		t.Errorf("with no other room, the pod is sent to %q, and the homeless are %v", step.Node, homeless)
	}
}

func TestADaemonThatIsYetToComeCountsInNoSpread(t *testing.T) {
	s := plantest.CarefulScene()
	agent := &model.Shape{Namespace: "default", Owner: "daemonset/default/agent", Daemon: true, Labels: model.Labels{"app": "gateway"}}
	s.Daemons = []*model.Shape{agent}
	plantest.ZoneSpread(s.Running("gateway", 500, s.Offering(2, "a")))
	going := s.Nodes[0]
	going.State = model.Leaving
	going.Going = model.Drifted
	roomy := s.Run("roomy", s.Offering(8, "b"))
	roomy.Pods = []*model.Pod{{Name: "default/agent-0", Shape: agent}}
	s.Run("tainted", s.Offering(2, "c")).Taints = []model.Taint{{Key: "special", Effect: model.NoSchedule}}
	s.Run("upcoming", s.Offering(2, "c")).State = model.Upcoming
	going.Pods = append(going.Pods, &model.Pod{Name: "default/agent-1", Shape: agent})
	_, homeless := place.NextSteering(s.Snapshot, place.Drains{Nodes: []string{going.Name}})
	if len(homeless) != 1 || !homeless[0].Coming {
		t.Errorf("got %v, want the pod to wait for the machine", homeless)
	}
}

func TestAPodWithManyChoicesIsKeptOffTheZoneThatWouldGatherIt(t *testing.T) {
	const mostChoices = 100
	f := plantest.NewFleet()
	f.SteersMoves = true
	f.Pool.KeepsApart = true
	for i := range 3 * mostChoices {
		n := f.Node(fmt.Sprintf("n%03d", i), 4, "")
		n.Zone = []string{"a", "b"}[i%2]
		n.Labels[model.LabelZone] = n.Zone
	}
	stays := f.Nodes[0]
	goes := f.Nodes[1]
	stays.Pods = []*model.Pod{f.Pod("web")}
	goes.Pods = []*model.Pod{f.Pod("web")}
	goes.Pods[0].UID = "moving"
	goes.State = model.Leaving
	goes.Going = model.Underutilized
	step, _ := place.NextSteering(f.Snapshot, place.Drains{Nodes: []string{goes.Name}, Due: map[string]bool{"moving": true}})
	inOtherZone := func(name string) bool { return (name[3]-'0')%2 == 1 }
	if len(step.Pods) != 1 || len(step.Rivals) != mostChoices || slices.ContainsFunc(step.Rivals, inOtherZone) {
		t.Errorf("got %d pods, and the rivals %v", len(step.Pods), step.Rivals)
	}
}
