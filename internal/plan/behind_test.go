package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestNothingIsBoughtBehindAPodThatCannotRun(t *testing.T) {
	names := []string{"web", "api", "db"}
	for stuck, wantLaunches := range map[string]int{"web": 0, "api": 1, "db": 2, "none": 3} {
		s := plantest.SimpleScene()
		for i, name := range names {
			shape := s.Want(name, 1, 7000)
			if name == stuck {
				shape.NodeRules = []model.NodeRule{plantest.InZone("nowhere")}
			}
			if i > 0 {
				s.Pending[i].Behind = s.Pending[i-1].Name
			}
		}
		p := s.Plan(t)
		if len(p.Launch) != wantLaunches || len(p.Unschedulable) != len(names)-wantLaunches {
			t.Errorf("with %s stuck, it buys %+v and refuses %+v", stuck, p.Launch, p.Unschedulable)
		}
		for _, u := range p.Unschedulable {
			if !strings.Contains(u.Pod+u.Detail, stuck) {
				t.Errorf("%+v does not name %s", u, stuck)
			}
		}
	}
}

// Each pod fills a machine. The plan must place as many as the limit allows of those that the scheduler would reach, and no other.
func TestALimitIsSpentOnlyOnPodsThatTheSchedulerReaches(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 1))
		s := plantest.SimpleScene()
		limit := 1 + r.IntN(6)
		s.Pools[0].Limits.Nodes = &limit
		var lines [][]*model.Pod
		reached := 0
		for line := range 1 + r.IntN(3) {
			start := len(s.Pending)
			open := true
			// Names decide among equals, so they must not follow the line.
			for i, name := range r.Perm(1 + r.IntN(4)) {
				shape := s.Want(fmt.Sprint("app", line, name), 1, 7000)
				pod := s.Pending[start+i]
				pod.Overtakes = r.IntN(6) == 0
				if i > 0 {
					pod.Behind = s.Pending[start+i-1].Name
				}
				if r.IntN(6) == 0 {
					shape.NodeRules = []model.NodeRule{plantest.InZone("nowhere")}
					open = false
				} else if open || pod.Overtakes {
					reached++
				}
			}
			lines = append(lines, s.Pending[start:])
		}
		p := s.Plan(t)
		if len(p.Launch) != min(limit, reached) {
			t.Errorf("seed %d: %d machines for %d pods, with a limit of %d", seed, len(p.Launch), reached, limit)
		}
		waits := func(pod *model.Pod) bool {
			return slices.ContainsFunc(p.Unschedulable, func(u model.Unschedulable) bool { return u.Pod == pod.Name })
		}
		for _, line := range lines {
			for i, pod := range line {
				if !waits(pod) && !pod.Overtakes && slices.ContainsFunc(line[:i], waits) {
					t.Errorf("seed %d: %s is placed behind a pod that waits", seed, pod.Name)
				}
			}
		}
	}
}

func TestALineThatWaitsAtOneLimitLeavesAnotherToOtherWork(t *testing.T) {
	for _, length := range []int{3, 40} {
		s := plantest.NewScene()
		s.Pool("full").Limits.Nodes = new(0)
		s.Pool("open").Limits.Nodes = new(length - 1)
		s.Sell("full", 8, "a", 1)
		s.Sell("open", 8, "b", 1)
		for _, app := range []string{"db", "queue"} {
			for i := range length {
				shape := s.Want(fmt.Sprint(app, i), 1, 7000)
				shape.NodeRules = []model.NodeRule{plantest.InZone("b")}
				if app == "db" {
					shape.Priority = 10
				}
				if last := len(s.Pending) - 1; i > 0 {
					s.Pending[last].Behind = s.Pending[last-1].Name
				}
			}
		}
		s.Pending[0].Shape.NodeRules = []model.NodeRule{plantest.InZone("a")}
		var placed []string
		for _, l := range s.Plan(t).Launch {
			placed = append(placed, l.Pods...)
		}
		if len(placed) != length-1 || strings.Contains(strings.Join(placed, ""), "db") {
			t.Errorf("with lines of %d, it buys for %v", length, placed)
		}
	}
}
