package protect

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

func TestCensus(t *testing.T) {
	s := newScene(3, 2)
	s.node.Pods[1].Ready = false
	s.node.Pods[2].Terminating = true
	s.Pending = []*model.Pod{{Shape: s.web}, {Shape: &model.Shape{}}}
	census := Count(&s.Cluster, func(_ *model.Pod, n *model.Node) bool { return n == s.other })
	if got := *census.Of(s.web.Owner); got != (Replicas{Live: 5, Ready: 1, Waiting: 1, Doomed: 2}) || len(census) != 1 {
		t.Errorf("got %+v, among %d workloads", got, len(census))
	}
}

func TestWave(t *testing.T) {
	for _, test := range []struct{ ready, had, maxParallel, want int }{
		{3, 0, 0, 1}, {12, 0, 0, 3}, {10, 12, 0, 1}, {9, 12, 0, 0}, {12, 0, 5, 5}, {10, 12, 5, 3},
	} {
		shape := &model.Shape{Guards: model.Guards{MaxParallel: test.maxParallel}}
		if got := (Replicas{Ready: test.ready}).Wave(shape, model.Shortfall{Ready: test.had}); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestAvailability(t *testing.T) {
	short := func(ago time.Duration) func(*scene) {
		return func(s *scene) {
			s.History.Shortfalls = map[string]model.Shortfall{s.web.Owner: {Replicas: 4, Ready: 4, At: now.Add(-ago)}}
		}
	}
	waiting := func(destination bool) func(*scene) {
		return func(s *scene) {
			s.Pending = []*model.Pod{{Shape: s.web}}
			s.Destination = destination
		}
	}
	for name, test := range map[string]struct {
		here, elsewhere int
		reason          model.Reason
		change          func(*scene)
		want            model.Reason
	}{
		"a lone replica":                {1, 0, model.Underutilized, func(*scene) {}, ""},
		"the last that is ready":        {1, 1, model.Drifted, func(s *scene) { s.other.Pods[0].Ready = false }, model.LastReadyReplica},
		"one that is not ready":         {1, 1, model.Drifted, func(s *scene) { s.pod.Ready = false }, ""},
		"while another waits":           {1, 0, model.Drifted, waiting(false), model.LastReadyReplica},
		"which serves in a destination": {1, 0, model.Drifted, waiting(true), ""},
		"a workload slow to recover":    {2, 1, model.Drifted, short(time.Hour), model.AwaitingSuccessors},
		"one that has only just lost":   {2, 1, model.Drifted, short(time.Second), ""},
		"a pod that may come back":      {1, 3, model.Underutilized, (*scene).tolerateAll, model.ToleratesCordon},
		"from a node that has to go":    {1, 3, model.Drifted, (*scene).tolerateAll, ""},
		"with more of them than a wave": {2, 2, model.Drifted, (*scene).tolerateAll, model.ToleratesCordon},
	} {
		s := newScene(test.here, test.elsewhere)
		test.change(s)
		if got := reasons(New(s.Snapshot).Availability(s.node, &model.Disruption{}, test.reason)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
