package protect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// scene is one node of a pool that protects all it can, with some ready replicas of "web", and another node.
type scene struct {
	*model.Snapshot
	pool        *model.Pool
	rules       *model.Disruption
	node, other *model.Node
	web         *model.Shape
	// pod is the first on the node.
	pod *model.Pod
}

func newScene(here, elsewhere int) *scene {
	s := &scene{
		Snapshot: &model.Snapshot{Now: now, Settings: model.DefaultSettings()},
		pool: &model.Pool{Disruption: model.Disruption{
			ProtectLocalStorage: true, ProtectSystemPods: true, Ration: &model.Ration{PerReplica: 2, LoneReplica: 1},
		}},
		node: &model.Node{Name: "a", State: model.Ready}, other: &model.Node{Name: "b", State: model.Ready},
		web: &model.Shape{Namespace: "ns", Owner: "deployment/ns/web"},
	}
	s.rules = &s.pool.Disruption
	s.Nodes = []*model.Node{s.node, s.other}
	for i := range here + elsewhere {
		n := s.node
		if i >= here {
			n = s.other
		}
		n.Pods = append(n.Pods, &model.Pod{Name: fmt.Sprint("ns/web-", i), Shape: s.web, Ready: true})
	}
	s.pod = s.node.Pods[0]
	return s
}

func (s *scene) budget(allowed int) *model.DisruptionBudget {
	s.Budgets = append(s.Budgets, model.DisruptionBudget{Name: "ns/web", Selector: model.PodSelector{Namespaces: []string{"ns"}}, Allowed: allowed})
	return &s.Budgets[len(s.Budgets)-1]
}

func (s *scene) tolerateAll() { s.web.Tolerations = []model.Toleration{{AnyValue: true}} }

func reasons(blockers []model.Blocker) model.Reason {
	var words []string
	for _, b := range blockers {
		words = append(words, string(b.Reason))
	}
	return model.Reason(strings.Join(words, " "))
}

func TestWhatKeepsANode(t *testing.T) {
	type guards = model.Guards
	usual := func(*scene) {}
	ending := func(ago time.Duration) func(*scene) {
		return func(s *scene) {
			s.pod.Terminating = true
			s.pod.GraceEnds = now.Add(-ago)
		}
	}
	for name, test := range map[string]struct {
		guards guards
		change func(*scene)
		want   model.Reason
	}{
		"nothing":                       {guards{}, usual, ""},
		"the node's pin":                {guards{}, func(s *scene) { s.node.Pinned = &model.Blocker{Reason: model.RunsAutoscaler} }, model.RunsAutoscaler},
		"a rollout":                     {guards{}, func(s *scene) { s.pod.Pinned = &model.Blocker{Reason: model.RolloutInProgress} }, model.RolloutInProgress},
		"an annotation":                 {guards{Pinned: "yes"}, usual, model.NotSafeToEvictAnnotation},
		"on a daemon":                   {guards{Pinned: "yes"}, func(s *scene) { s.web.Daemon = true }, model.NotSafeToEvictAnnotation},
		"on a pod that is ending":       {guards{Pinned: "yes"}, ending(time.Minute), model.NotSafeToEvictAnnotation},
		"on one that has overstayed":    {guards{Pinned: "yes"}, ending(time.Minute + time.Second), ""},
		"a protection that runs":        {guards{}, func(s *scene) { s.pod.ProtectedUntil = now.Add(time.Second) }, model.NotSafeToEvictAnnotation},
		"one that is over":              {guards{}, func(s *scene) { s.pod.ProtectedUntil = now }, ""},
		"run to completion":             {guards{RunToCompletion: true}, func(s *scene) { s.rules.EvictJobs = true }, model.BlockedByOnCompletionPod},
		"a job in a pool that evicts":   {guards{RunToCompletion: true, Job: true}, func(s *scene) { s.rules.EvictJobs = true }, ""},
		"a bare pod":                    {guards{Bare: true}, usual, model.NotReplicated},
		"that is ending":                {guards{Bare: true}, ending(0), ""},
		"that is expendable":            {guards{Bare: true}, func(s *scene) { s.web.Priority = -100 }, ""},
		"an owner that is gone":         {guards{OwnerGone: true}, usual, model.ControllerNotFound},
		"local storage":                 {guards{LocalStorage: "data"}, usual, model.LocalStorageRequested},
		"of a pod that is ending":       {guards{LocalStorage: "data"}, ending(0), model.LocalStorageRequested},
		"of a daemon":                   {guards{LocalStorage: "data"}, func(s *scene) { s.web.Daemon = true }, ""},
		"that the pool gives up":        {guards{LocalStorage: "data"}, func(s *scene) { s.rules.ProtectLocalStorage = false }, ""},
		"a system pod":                  {guards{System: true}, usual, model.UnmovableKubeSystemPod},
		"with a budget":                 {guards{System: true}, func(s *scene) { s.budget(0) }, ""},
		"a feature that is not known":   {guards{}, func(s *scene) { s.web.Unmodelled = "claims" }, model.NotModelled},
		"two budgets over the same pod": {guards{}, func(s *scene) { s.Budgets = append(s.Budgets, *s.budget(1), *s.budget(1)) }, model.NotEnoughPdb},
	} {
		s := newScene(1, 0)
		s.web.Guards = test.guards
		test.change(s)
		if got := reasons(New(s.Snapshot).Node(s.node, s.rules)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAJobKeepsItsNodeOnlyAgainstASaving(t *testing.T) {
	for _, test := range []struct {
		reason model.Reason
		evicts bool
		want   model.Reason
	}{{model.Underutilized, false, model.BlockedByOnCompletionPod}, {model.Underutilized, true, ""}, {model.Drifted, false, ""}} {
		s := newScene(1, 0)
		s.web.Guards.Job = true
		s.rules.EvictJobs = test.evicts
		if got := reasons(New(s.Snapshot).Jobs(s.node, s.rules, test.reason)); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestWhichPinsHoldAgainstAnOverride(t *testing.T) {
	for pin, want := range map[model.Reason][]model.Reason{
		model.OwnedByAnotherAutoscaler:    {model.Interrupted, model.Unhealthy, model.Expired, model.Drifted},
		model.HoldsHostVolume:             {model.Unhealthy, model.Expired, model.Drifted},
		model.RunsAutoscaler:              {model.Expired, model.Drifted},
		model.ScaleDownDisabledAnnotation: {model.Drifted},
	} {
		for _, reason := range []model.Reason{model.Interrupted, model.Unhealthy, model.Expired, model.Drifted} {
			if got := Holds(&model.Blocker{Reason: pin}, reason); got != slices.Contains(want, reason) || Holds(nil, reason) {
				t.Errorf("%s holds against %s: %t", pin, reason, got)
			}
		}
	}
}

func TestWhichRemovalsAreOrders(t *testing.T) {
	for _, test := range []struct {
		reason model.Reason
		fixed  bool
		due    time.Duration
		want   bool
	}{
		{model.Underutilized, false, time.Hour, false}, {model.Underutilized, true, 0, true},
		{model.Expired, false, time.Minute, false}, {model.Expired, false, time.Hour, true}, {model.Interrupted, false, time.Hour, false},
	} {
		s := newScene(1, 0)
		s.pool.Fixed = test.fixed
		s.rules.TerminationGracePeriod = new(time.Hour)
		s.node.DueSince = now.Add(-test.due)
		if got := MustGo(s.Snapshot, s.node, s.pool, test.reason); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
