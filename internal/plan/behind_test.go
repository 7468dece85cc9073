package plan_test

import (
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
