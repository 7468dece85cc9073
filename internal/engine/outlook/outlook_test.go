package outlook

import (
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

var web = &model.Pod{Shape: &model.Shape{Owner: "deployment/ns/web", Requests: model.Resources{model.CPU: 1}}}

func snapshot(minute, pods int) *model.Snapshot {
	s := &model.Snapshot{Now: time.Unix(int64(60*minute), 0), Settings: model.DefaultSettings()}
	s.Pools = []*model.Pool{{Name: "general"}}
	s.Nodes = []*model.Node{{Machine: model.Machine{Pool: "general"}, Pods: slices.Repeat([]*model.Pod{web}, pods)}}
	return s
}

func TestWhatDemandSaysOfTheFuture(t *testing.T) {
	job := func(every int) func(int) int {
		return func(m int) int { return 100 + 10*min(max(5-m%every, 0), 1) }
	}
	for _, test := range []struct {
		name          string
		minutes       int
		pods          func(minute int) int
		reserve, rise int64
		drifts        bool
	}{
		{"still", 60, func(int) int { return 100 }, 0, 0, false},
		{"grown, and then halved", 3, func(m int) int { return []int{0, 100, 50}[m] }, 0, 0, false},
		{"between the runs of a job", 55, job(15), 10, 0, true},
		{"during one", 47, job(15), 0, 0, true},
		{"between those of an hourly job", 175, job(60), 10, 0, false},
		{"halved beside a job", 55, func(m int) int { return job(15)(m) - 50*(m/50) }, 10, 0, true},
		{"long after the last run", 200, func(m int) int { return job(15)(min(m, 55)) }, 0, 0, false},
		{"a steady rise", 60, func(m int) int { return 1000 + 2*m }, 60, 30, true},
		{"a steady fall", 60, func(m int) int { return 1000 - 2*m }, 0, 0, true},
	} {
		var tracker Tracker
		var got model.Outlook
		for minute := range test.minutes {
			got = tracker.Observe(snapshot(minute, test.pods(minute)))["general"]
		}
		if got.Reserve[model.CPU] != test.reserve || got.Rise[model.CPU] != test.rise || got.Drift > 0 != test.drifts {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

func TestAnEvictionIsNoSwing(t *testing.T) {
	var tracker Tracker
	tracker.Observe(snapshot(0, 10))
	draining := snapshot(1, 7)
	draining.Pending = []*model.Pod{web, web, web}
	tracker.Observe(draining)
	tracker.Observe(snapshot(2, 10))
	if got := tracker.Observe(snapshot(3, 5)); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}
