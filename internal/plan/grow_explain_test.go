package plan

import (
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestAPodBesideAFullGroupIsToldWhatItCouldAgreeTo(t *testing.T) {
	const (
		full  = "group main-c2a has a maximum of 1 node"
		raise = "raise the group's maximum"
		where = " in the pool's requirements, or in the pod"
	)
	for _, test := range []struct {
		name, arch     string
		capacity       model.CapacityType
		most           int
		detail, remedy string
	}{
		{"spot", "amd64", model.Spot, 5,
			full + "; spot machines would do, but it has not asked for those", raise + "; or name neap.dev/capacity-type" + where},
		{"arm64", "arm64", model.OnDemand, 5,
			full + "; arm64 machines would do, but it has not asked for those", raise + "; or name kubernetes.io/arch" + where},
		{"both", "arm64", model.Spot, 5,
			full + "; arm64 spot machines would do, but it has not asked for those",
			raise + "; or name kubernetes.io/arch and neap.dev/capacity-type" + where},
		{"to agree would not help", "amd64", model.Spot, 0, full, raise},
	} {
		s := newScene()
		pool := s.pool("main")
		pool.ArchOnRequest = true
		pool.SpotOnRequest = true
		s.groupOf(s.sell("main", 2, "a", 2), 1)
		other := s.sell("main", 2, "b", 1)
		other.CapacityType = test.capacity
		other.Labels[model.LabelArch] = test.arch
		s.groupOf(other, test.most)
		s.want("web", 2, 1500)
		p := s.plan(t)
		if len(p.Unschedulable) != 1 {
			t.Fatalf("%s: %v wait, want one pod", test.name, p.Unschedulable)
		}
		e, err := WhyPod(s.Snapshot, p, p.Unschedulable[0].Pod)
		if err != nil || len(e.Blockers) != 1 || e.Blockers[0].Detail != test.detail || e.Blockers[0].Remedy != test.remedy {
			t.Errorf("%s: got %+v, %v; want %q and %q", test.name, e, err, test.detail, test.remedy)
		}
	}
}
