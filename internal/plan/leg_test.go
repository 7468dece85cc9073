package plan

import (
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestNextLeg(t *testing.T) {
	for _, test := range []struct {
		name, after, want string
		change            func(f *fleet)
	}{
		{"the first node", "", "a takes [ns/small-4 ns/small-5], and not [b]", func(*fleet) {}},
		{"the next in turn", "a", "b takes [ns/large-3], and not [a]", func(*fleet) {}},
		{"round again", "b", "a takes [ns/small-4 ns/small-5], and not [b]", func(*fleet) {}},
		{"a node without room is no rival", "a", "b takes [ns/large-3], and not [a]", func(f *fleet) { f.node("d", 1, "") }},
		{"a pod outside the wave stays", "a", "a takes [ns/small-4 ns/small-5], and not [b]", func(f *fleet) { f.Nodes[2].Pods[0].UID = "later" }},
		{"a waiting successor has first call on room", "", string(model.NoPlaceToMovePods), func(f *fleet) { f.Pending = append(f.Pending, f.pod("large")) }},
		{"the room is gone", "", string(model.NoPlaceToMovePods), func(f *fleet) { f.app("queue").Requests[model.CPU] = 7000 }},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := snug()
			going := f.Nodes[2]
			going.State = model.Leaving
			going.Going = model.Underutilized
			for i, home := range []string{"b", "a", "a"} {
				going.Pods[i].Nominated = home
			}
			drains := Drains{Nodes: []string{going.Name}, After: test.after, Steerable: map[string]bool{}, Evicted: map[string]bool{f.app("large").Owner: true}}
			for _, pod := range going.Pods {
				pod.UID = pod.Name
				drains.Steerable[pod.UID] = true
			}
			test.change(f)
			leg, homeless := NextSteering(f.Snapshot, drains)
			var pods []string
			for _, pod := range leg.Pods {
				pods = append(pods, pod.Name)
			}
			got := fmt.Sprintf("%s takes %v, and not %v", leg.Node, pods, leg.Rivals)
			if len(homeless) > 0 {
				got = string(homeless[0].Blocker.Reason)
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
