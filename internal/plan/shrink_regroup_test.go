package plan

import (
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// snug has a node whose pods fit elsewhere in one way only: the large one must go to the fuller node.
func snug() *fleet {
	f := newFleet()
	f.Offerings = f.Offerings[2:3]
	for app, millicores := range map[string]int64{"db": 5000, "queue": 6000, "large": 2000, "small": 1500} {
		f.app(app).Requests[model.CPU] = millicores
	}
	f.app("db").Guards.Bare, f.app("queue").Guards.Bare = true, true
	f.node("a", 8, "db")
	f.node("b", 8, "queue")
	f.node("c", 8, "large small small")
	return f
}

func TestSteeringFreesANodeThatTheSchedulerWouldNot(t *testing.T) {
	for _, steers := range []bool{false, true} {
		f := snug()
		f.SteersMoves = steers
		if p := f.plan(t); (len(p.Remove) == 1) != steers || len(p.Launch) > 0 {
			t.Errorf("steering is %t: %s", steers, outcome(p))
		}
	}
}

func TestNodesWaitWhileAMoveLands(t *testing.T) {
	f := newFleet()
	f.SteersMoves = true
	f.node("a", 4, "web")
	f.node("b", 4, "web")
	going := f.node("c", 4, "web")
	going.State, going.Going = model.Leaving, model.Underutilized
	if got := outcome(f.plan(t)); strings.Count(got, string(model.Regrouping)) == 0 || strings.Count(got, "-") != 1 {
		t.Errorf("got %s", got)
	}
}

func TestRegroupingEndsNearTheBound(t *testing.T) {
	for seed := range uint64(2) {
		f := halfEmptyFleet(seed, 6+2*int(seed), 12, 0.12)
		f.SteersMoves = true
		f.pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 2}}}
		p := f.plan(t)
		for round := 0; len(p.Remove) > 0; round++ {
			if p.Cost.After >= p.Cost.Before || len(p.Remove) > 2 || round > 10 {
				t.Fatalf("seed %d, round %d: %s goes from %.2f to %.2f", seed, round, outcome(p), p.Cost.Before, p.Cost.After)
			}
			f.apply(p)
			p = f.plan(t)
		}
		if p.Cost.After > 1.15*p.Cost.LowerBound {
			t.Errorf("seed %d: came to rest at %.2f, with a bound of %.2f", seed, p.Cost.After, p.Cost.LowerBound)
		}
	}
}

func TestRandomRegroupingsPassTheVerifier(t *testing.T) {
	moving := 0
	for seed := range uint64(wornScenes / 3) {
		s := wornScene(seed)
		s.Destination, s.SteersMoves = false, true
		p := Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %s: %v", seed, outcome(p), err)
		}
		if strings.Contains(outcome(p), ":"+string(model.Underutilized)) {
			moving++
		}
	}
	if moving < wornScenes/30 {
		t.Errorf("only %d plans consolidate", moving)
	}
}
