package fit

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

func onArm(n *model.Node) { n.Labels[model.LabelArch] = "arm64" }

func onSpot(n *model.Node) { n.CapacityType = model.Spot }

// evictFirst takes the first pod of the node "from" off it, by choice.
func evictFirst(s *State, strictness Strictness) *model.Pod {
	r := s.Node("from").Residents[0]
	s.Moves.Evict([]*Resident{r}, func(*Node) Strictness { return strictness })
	s.Remove(r)
	return r.Pod
}

func TestTheHarmOfAMove(t *testing.T) {
	plain := app("web")
	replica := app("web", owned)
	apart := app("web", away("web", host), softly)
	drawn := app("web", near("db", zone), softly)
	spread := app("web", spreadOver("web", zone, 0), softly)
	small := func(n *model.Node) { n.Allocatable[model.Memory] = 4 << 30 }
	for name, test := range map[string]struct {
		nodes []*model.Node
		want  model.Reason
	}{
		"none":                        {nodes(node("from", "a", plain), node("to", "b")), ""},
		"another architecture":        {nodes(node("from", "a", plain), with(node("to", "a"), onArm)), model.NotAgreed},
		"the one that it has":         {nodes(with(node("from", "a", plain), onArm), with(node("to", "a"), onArm)), ""},
		"one that it names":           {nodes(node("from", "a", app("web", where(model.LabelArch, model.In, "arm64"))), with(node("to", "a"), onArm)), ""},
		"spot":                        {nodes(node("from", "a", plain), with(node("to", "a"), onSpot)), model.NotAgreed},
		"from spot to spot":           {nodes(with(node("from", "a", plain), onSpot), with(node("to", "a"), onSpot)), ""},
		"a preference is lost":        {nodes(node("from", "a", app("web", prefers(1, "a"))), node("to", "b")), model.SoftRuleWorsened},
		"one that was not met":        {nodes(node("from", "a", app("web", prefers(1, "c"))), node("to", "b")), ""},
		"a limit is no longer held":   {nodes(node("from", "a", app("web", limited(6))), with(node("to", "a"), small)), model.SoftRuleWorsened},
		"beside a pod that it avoids": {nodes(node("from", "a", apart), node("to", "a", apart)), model.SoftRuleWorsened},
		"beside one that avoids it":   {nodes(node("from", "a", plain), node("to", "a", app("db", away("web", host), softly))), model.SoftRuleWorsened},
		"away from one that draws it": {nodes(node("from", "a", drawn), node("to", "b"), node("db", "a", app("db"))), model.SoftRuleWorsened},
		"a spread is skewed":          {nodes(node("from", "a", spread), node("to", "b", spread)), model.SoftRuleWorsened},
		"within its zone":             {nodes(node("from", "a", spread), node("to", "a"), node("other", "b", spread)), ""},
		"onto one node":               {nodes(node("from", "a", replica), node("to", "a", replica)), model.WorkloadGathered},
		"into one zone":               {nodes(node("from", "a", replica), node("to", "b"), node("other", "b", replica)), model.WorkloadGathered},
		"with another zone left":      {nodes(node("from", "a", replica), node("to", "b", replica), node("other", "c", replica)), ""},
	} {
		for _, strictness := range []Strictness{Strict, Lenient, ConsentOnly, Diagnostic} {
			s := carefulState(test.nodes...)
			pod := evictFirst(s, strictness)
			onlyConsent := test.want
			if test.want != model.NotAgreed {
				onlyConsent = ""
			}
			// The search is guided by one set of rules, and its result held to another.
			guided := map[Strictness]model.Reason{Strict: test.want, Lenient: test.want, ConsentOnly: onlyConsent, Diagnostic: onlyConsent}[strictness]
			held := map[Strictness]model.Reason{Strict: test.want, Lenient: onlyConsent, ConsentOnly: onlyConsent, Diagnostic: test.want}[strictness]
			if got := s.Check(s.ClassOf(pod), s.Node("to")); got.OK() != (guided == "") {
				t.Errorf("%s, strictness %d: the node %v", name, strictness, got)
			}
			harm := s.Moves.Harm([]*Resident{s.Add(pod, s.Node("to"))}, func(*model.Pod) bool { return true })
			if got := cmp.Or(harm, &model.Blocker{}).Reason; got != held {
				t.Errorf("%s, strictness %d: the harm is %q, want %q", name, strictness, got, held)
			}
		}
	}
}

func TestWhatRidesOnWhereAMovedPodLands(t *testing.T) {
	plain := app("web")
	replica := app("web", owned)
	for name, test := range map[string]struct {
		shape             *model.Shape
		other             *model.Node
		delicate, consent bool
		harmful           int
	}{
		"nothing":                    {plain, node("other", "b"), false, false, 0},
		"a node of another kind":     {plain, with(node("other", "a"), onArm), true, true, 1},
		"that its rules exclude":     {plain, with(with(node("other", "a"), onArm), tainted("arm", "", model.NoSchedule)), false, false, 0},
		"that is in no pool":         {plain, with(node("foreign", "a"), onArm), true, true, 1},
		"a node that it likes less":  {app("web", prefers(1, "a")), node("other", "b"), true, false, 0},
		"the zone of its only other": {replica, node("other", "b", replica), true, false, 1},
	} {
		s := carefulState(node("from", "a", test.shape), node("to", "a"), test.other)
		pod := evictFirst(s, Strict)
		s.RemoveNode(s.Node("from"))
		harmful := len(s.Moves.HarmfulNodes(s.ClassOf(pod)))
		r := s.Add(pod, s.Node("to"))
		got := fmt.Sprint(s.Moves.Delicate(r), s.Moves.RisksConsent(r), harmful)
		if want := fmt.Sprint(test.delicate, test.consent, test.harmful); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestADisplacedPodKeepsItsConsentAndRegainsItsSize(t *testing.T) {
	shrunk := app("web", func(s *model.Shape) { s.Shrunk = model.Resources{model.CPU: 250} })
	s := carefulState(with(node("from", "a", shrunk), onSpot))
	r := s.Node("from").Residents[0]
	s.Moves.Displace(r)
	c := s.ClassOf(r.Pod)
	if c.MovesByChoice() || c.Request[CPU] != 750 || !s.CheckNew(c, r.Node.Machine).OK() {
		t.Errorf("it asks for %d, and a new spot node %v", c.Request[CPU], s.CheckNew(c, r.Node.Machine))
	}
	if got := s.CheckNew(s.Class(shrunk), r.Node.Machine); got.Rule != NotAgreed {
		t.Errorf("for a waiting replica, a new spot node %v", got)
	}
}
