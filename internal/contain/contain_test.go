package contain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
	"github.com/neap/neap/internal/verify"
)

// newFleet has two workloads that wait, two empty nodes that can take neither, and a dearer second pool.
func newFleet() *plantest.Fleet {
	f := plantest.NewFleet()
	f.Pools = append(f.Pools, &model.Pool{Name: "other", Disruption: f.Pool.Disruption})
	other := &model.Offering{Machine: plantest.FleetMachine(4, 4, "a")}
	other.Pool = "other"
	other.Price *= 2
	f.Offerings = append(f.Offerings[:2], other)
	f.Node("a", 2, "")
	f.Node("b", 2, "")
	wait(f, "bad", "good")
	return f
}

// wait adds a pod of each workload, which needs a new machine to itself.
func wait(f *plantest.Fleet, apps ...string) {
	for _, app := range apps {
		f.App(app).Requests[model.CPU] = 3000
		f.Pending = append(f.Pending, f.Pod(app))
	}
}

// A bug is a fault of the planner. It is given each plan, and the snapshot from which that was made.
type bug func(*model.Snapshot, *model.Plan)

// faulty is a planner with bugs, which counts its plans.
type faulty struct {
	bugs  []bug
	plans int
}

func (f *faulty) make(s *model.Snapshot) *model.Plan {
	f.plans++
	p := plan.Make(s)
	for _, bug := range f.bugs {
		bug(s, p)
	}
	return p
}

// A trigger says whether a bug strikes.
type trigger func(*model.Snapshot, *model.Plan) bool

func panicsIf(strikes trigger) bug {
	return func(s *model.Snapshot, p *model.Plan) {
		if strikes(s, p) {
			panic("out of range")
		}
	}
}

// miscountsIf makes a fault for which the verifier can name no culprit.
func miscountsIf(strikes trigger) bug {
	return func(s *model.Snapshot, p *model.Plan) {
		if strikes(s, p) {
			p.Cost.Before++
		}
	}
}

func holds(l model.Launch, app string) bool {
	return slices.ContainsFunc(l.Pods, func(pod string) bool { return strings.HasPrefix(pod, "ns/"+app) })
}

func buysFor(app string) trigger {
	return func(_ *model.Snapshot, p *model.Plan) bool {
		return slices.ContainsFunc(p.Launch, func(l model.Launch) bool { return holds(l, app) })
	}
}

func buysInGeneral(_ *model.Snapshot, p *model.Plan) bool {
	return slices.ContainsFunc(p.Launch, func(l model.Launch) bool { return l.Pool == "general" })
}

func removesA(_ *model.Snapshot, p *model.Plan) bool {
	return slices.ContainsFunc(p.Remove, func(r model.Removal) bool { return r.Node == "a" })
}

func searches(s *model.Snapshot, _ *model.Plan) bool { return !s.GrowOnly }

func provesBound(s *model.Snapshot, _ *model.Plan) bool { return !s.GrowOnly && !s.Unbounded }

// overbooks buys too small a machine for the workload "bad".
func overbooks(s *model.Snapshot, p *model.Plan) {
	for i, l := range p.Launch {
		if holds(l, "bad") {
			small := s.Offerings[0]
			p.Launch[i] = model.Launch{Name: l.Name, Pool: small.Pool, Key: small.Key(), Price: small.Price, Pods: l.Pods}
			p.Cost.After += small.Price - l.Price
			p.Cost.LowerBound = 0
		}
	}
}

// misprices gets the price of each launch in the pool "general" wrong.
func misprices(_ *model.Snapshot, p *model.Plan) {
	for i, l := range p.Launch {
		if l.Pool == "general" {
			p.Launch[i].Price *= 2
		}
	}
}

// callsADrifted removes the node "a" for a reason that it does not have.
func callsADrifted(_ *model.Snapshot, p *model.Plan) {
	for i, r := range p.Remove {
		if r.Node == "a" {
			p.Remove[i].Reason = model.Drifted
		}
	}
}

func encode(t *testing.T, s *model.Snapshot) string {
	t.Helper()
	var shapes []*model.Shape
	for _, pod := range s.Pending {
		shapes = append(shapes, pod.Shape)
	}
	data, err := json.Marshal([]any{s, shapes})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// contained plans with some bugs, and fails the test unless the plan is sound and the snapshot unchanged.
func contained(t *testing.T, f *plantest.Fleet, bugs ...bug) (outcome *Outcome, plans int) {
	t.Helper()
	before := encode(t, f.Snapshot)
	planner := &faulty{bugs: bugs}
	outcome, err := planWith(planner.make, f.Snapshot)
	if err != nil {
		t.Fatal(err)
	}
	if err := verify.Plan(f.Snapshot, outcome.Plan); err != nil {
		t.Fatal(err)
	}
	if encode(t, f.Snapshot) != before {
		t.Error("the snapshot has changed")
	}
	return outcome, planner.plans
}

// spell gives what is aside as "!name", each workload that gets a machine as "app@pool", and each removal as "-node".
func spell(o *Outcome) string {
	var words []string
	for _, aside := range o.Aside {
		words = append(words, "!"+cmp.Or(strings.TrimPrefix(aside.Name, "deployment/ns/"), string(aside.Kind)))
	}
	for _, l := range o.Plan.Launch {
		for _, pod := range l.Pods {
			app, _, _ := strings.Cut(strings.TrimPrefix(pod, "ns/"), "-")
			words = append(words, app+"@"+l.Pool)
		}
	}
	for _, r := range o.Plan.Remove {
		words = append(words, "-"+r.Node)
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func expect(t *testing.T, o *Outcome, want string) {
	t.Helper()
	if got := spell(o); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASoundPlannerIsAskedOnce(t *testing.T) {
	o, plans := contained(t, newFleet())
	expect(t, o, "-a -b bad@general good@general")
	if plans != 1 || o.Fault != nil {
		t.Errorf("%d plans were made, and the fault is %v", plans, o.Fault)
	}
}

func TestOnlyTheCulpritIsSetAside(t *testing.T) {
	const (
		workload = "!bad -a -b good@general"
		pool     = "!general bad@other good@other"
		removal  = "!a -b bad@general good@general"
		search   = "!Search bad@general good@general"
		bound    = "!Bound -a -b bad@general good@general"
	)
	for name, test := range map[string]struct {
		bug    bug
		reason model.Reason
		want   string
	}{
		"a workload that is named":   {overbooks, model.PlanRejected, workload},
		"a pool that is named":       {misprices, model.PlanRejected, pool},
		"a removal that is named":    {callsADrifted, model.PlanRejected, removal},
		"a workload that is unnamed": {miscountsIf(buysFor("bad")), model.PlanRejected, workload},
		"a pool that is unnamed":     {miscountsIf(buysInGeneral), model.PlanRejected, pool},
		"a removal that is unnamed":  {miscountsIf(removesA), model.PlanRejected, removal},
		"a search that is rejected":  {miscountsIf(searches), model.PlanRejected, search},
		"a bound that is rejected":   {miscountsIf(provesBound), model.PlanRejected, bound},
		"a workload that panics":     {panicsIf(buysFor("bad")), model.PlannerFailed, workload},
		"a pool that panics":         {panicsIf(buysInGeneral), model.PlannerFailed, pool},
		"a removal that panics":      {panicsIf(removesA), model.PlannerFailed, removal},
		"a search that panics":       {panicsIf(searches), model.PlannerFailed, search},
		"a bound that panics":        {panicsIf(provesBound), model.PlannerFailed, bound},
	} {
		t.Run(name, func(t *testing.T) {
			o, _ := contained(t, newFleet(), test.bug)
			expect(t, o, test.want)
			if o.Fault == nil {
				t.Error("the fault is not reported")
			}
			for _, aside := range o.Aside {
				warns := func(w model.Warning) bool { return w.Reason == test.reason && w.Object == aside.Object() }
				if aside.Reason != test.reason || strings.Contains(aside.Fault, "\n") || !slices.ContainsFunc(o.Plan.Warnings, warns) {
					t.Errorf("%+v is aside, and the warnings are %+v", aside, o.Plan.Warnings)
				}
			}
		})
	}
}

func TestCulpritsOfSeveralKindsAreFoundTogether(t *testing.T) {
	f := newFleet()
	f.Pools = f.Pools[:1]
	f.Offerings = f.Offerings[:2]
	o, _ := contained(t, f, overbooks, panicsIf(removesA), panicsIf(provesBound))
	expect(t, o, "!Bound !a !bad -b good@general")
}

func TestOneWorkloadCannotHaveAPoolSetAside(t *testing.T) {
	o, _ := contained(t, newFleet(), panicsIf(func(_ *model.Snapshot, p *model.Plan) bool {
		return slices.ContainsFunc(p.Launch, func(l model.Launch) bool { return l.Pool == "general" && holds(l, "bad") })
	}))
	expect(t, o, "!bad -a -b good@general")
}

func TestAFaultyPoolIsFoundThoughItsWorkloadsComeOneByOne(t *testing.T) {
	f := newFleet()
	f.GrowOnly = true
	f.Pending = nil
	step := func(after time.Duration, want string) {
		t.Helper()
		f.Now = f.Now.Add(after)
		o, _ := contained(t, f, panicsIf(buysInGeneral))
		expect(t, o, want)
		f.History.Aside = o.Aside
	}
	wait(f, "first")
	step(0, "!first")
	wait(f, "second")
	step(time.Minute, "!first !general second@other")
	step(Hold, "!general first@other second@other")
}

func TestAFaultyRemovalKeepsNoPodOfItsWorkloadWaiting(t *testing.T) {
	f := newFleet()
	f.Nodes = nil
	f.Destination = true
	f.Node("a", 4, "good").Due = model.Drifted
	o, _ := contained(t, f, panicsIf(removesA))
	if len(o.Aside) != 1 || o.Aside[0].Kind != model.RemovalCulprit || len(o.Plan.Unschedulable) > 0 {
		t.Errorf("got %q, and %+v", spell(o), o.Plan.Unschedulable)
	}
}

func TestADrainGoesOnWhileTheSearchIsAside(t *testing.T) {
	f := newFleet()
	leaving := f.Node("c", 4, "good")
	leaving.State = model.Leaving
	leaving.Going = model.Drifted
	o, _ := contained(t, f, panicsIf(searches))
	expect(t, o, "!Search -c bad@general good@general good@general")
}

func TestTheRunningPodsOfACulpritKeepTheirRoomAndTheirNode(t *testing.T) {
	f := newFleet()
	f.Node("c", 4, "bad")
	o, _ := contained(t, f, panicsIf(buysFor("bad")))
	expect(t, o, "!bad -a -b good@general")
}

func TestTheRulesOfARunningCulpritStillBindOthers(t *testing.T) {
	f := newFleet()
	f.Node("c", 8, "bad")
	f.App("bad").AntiAffinity = []model.PodRule{{Selector: plantest.AppSelector("good"), TopologyKey: model.LabelHostname}}
	f.Pending = append(f.Pending, f.Pod("bad"))
	f.GrowOnly = true
	o, _ := contained(t, f, panicsIf(buysFor("bad")))
	expect(t, o, "!bad good@general")
}

func TestOthersAreStillDrawnOnlyToWhereACulpritsDaemonRuns(t *testing.T) {
	f := newFleet()
	f.GrowOnly = true
	agent := f.App("agent")
	agent.Daemon = true
	agent.NodeRules = plantest.Requiring(model.LabelPool, "other")
	agent.Preferences = []model.Preference{{Weight: 1}}
	f.Daemons = []*model.Shape{agent}
	f.Offerings[2].Labels[model.LabelPool] = "other"
	f.App("good").Affinity = []model.PodRule{{Selector: plantest.AppSelector("agent"), TopologyKey: model.LabelHostname}}
	o, _ := contained(t, f, panicsIf(func(s *model.Snapshot, _ *model.Plan) bool { return len(s.Daemons[0].Preferences) > 0 }))
	expect(t, o, "!agent bad@general good@other")
}

func TestARunningCulpritKeepsAClaimThatServesOnePod(t *testing.T) {
	f := newFleet()
	f.GrowOnly = true
	f.Node("c", 4, "bad")
	wait(f, "rival")
	claims := []model.VolumeClaim{{Name: "ns/data", OnePod: true}}
	f.App("bad").VolumeClaims = claims
	f.App("rival").VolumeClaims = claims
	o, _ := contained(t, f, panicsIf(func(s *model.Snapshot, _ *model.Plan) bool { return s.Pending[0].Refused == nil }))
	expect(t, o, "!bad good@general")
}

func TestACulpritIsHeldAndThenTriedAgain(t *testing.T) {
	f := newFleet()
	bug := panicsIf(buysFor("bad"))
	first, _ := contained(t, f, bug)
	f.History.Aside = first.Aside

	f.Now = f.Now.Add(Hold - time.Second)
	held, plans := contained(t, f, bug)
	if plans != 1 || held.Fault != nil || !slices.Equal(held.Aside, first.Aside) {
		t.Errorf("within the hold: %d plans, the fault %v, and %+v aside", plans, held.Fault, held.Aside)
	}

	f.Now = f.Now.Add(time.Second)
	again, plans := contained(t, f, bug)
	expect(t, again, spell(first))
	if plans != 2 || again.Fault == nil || !again.Aside[0].Until.Equal(f.Now.Add(Hold)) {
		t.Errorf("after the hold: %d plans, the fault %v, and %+v aside", plans, again.Fault, again.Aside)
	}

	mended, _ := contained(t, f)
	expect(t, mended, "-a -b bad@general good@general")
}

func TestOneCulpritAmongManyIsFoundByHalving(t *testing.T) {
	f := newFleet()
	f.GrowOnly = true
	for i := range 254 {
		wait(f, fmt.Sprint("app", i))
	}
	o, plans := contained(t, f, panicsIf(buysFor("bad")))
	// Beside the first two plans, each of the 8 halvings takes one or two.
	if len(o.Aside) != 1 || len(o.Plan.Launch) != 255 || plans > 2+2*8 {
		t.Errorf("%d plans set %d aside and buy %d", plans, len(o.Aside), len(o.Plan.Launch))
	}
}

func TestReplansAreBoundedHoweverManyCulpritsThereAre(t *testing.T) {
	f := newFleet()
	f.Pending = nil
	for i := range 100 {
		wait(f, fmt.Sprintf("app%03d", i), fmt.Sprintf("app%03dbad", i))
		f.Node(fmt.Sprint("n", i), 2, "")
	}
	f.Pools = f.Pools[:1]
	f.Offerings = f.Offerings[:2]
	f.App("shop").Namespace = "shop"
	f.App("shop").Owner = "deployment/shop/shop"
	wait(f, "shop")
	o, plans := contained(t, f, panicsIf(func(_ *model.Snapshot, p *model.Plan) bool {
		return slices.ContainsFunc(p.Launch, func(l model.Launch) bool { return strings.Contains(l.Pods[0], "bad") })
	}))
	if plans > 1+mostReplans {
		t.Errorf("%d plans were made", plans)
	}
	if !buysFor("shop")(nil, o.Plan) {
		t.Error("another namespace gets no machine")
	}
}

func TestAFaultThatNothingCuresIsReturned(t *testing.T) {
	planner := &faulty{bugs: []bug{func(*model.Snapshot, *model.Plan) { panic("out of range") }}}
	o, err := planWith(planner.make, newFleet().Snapshot)
	if o != nil || err == nil || !strings.Contains(err.Error(), "out of range") || !strings.Contains(err.Error(), "contain_test.go") {
		t.Errorf("got %v and %v, want the panic with its stack", o, err)
	}
}

func TestDrainsAreJudgedWithoutTheRulesOfAWorkloadThatPanics(t *testing.T) {
	f := newFleet()
	bad := f.App("bad")
	bad.Spreads = plantest.SoftSpread("bad", model.LabelZone)
	bad.AntiAffinity = plantest.OnHost("good")
	f.Node("c", 4, "bad")
	f.Node("d", 4, "bad").State = model.Closing
	aside := []model.Aside{{Culprit: model.Culprit{Kind: model.WorkloadCulprit, Name: bad.Owner}, Reason: model.PlannerFailed}}

	s := ForDrains(f.Snapshot, aside)
	stays := s.Nodes[2].Pods[0].Shape
	if len(stays.Spreads) > 0 || len(stays.AntiAffinity) == 0 || stays.Requests[model.CPU] != 3000 {
		t.Errorf("a pod that stays must keep only its room and what binds others: %+v", stays)
	}
	if s.Nodes[3].Pods[0].Shape != bad {
		t.Error("a pod that has to move has lost its rules")
	}
	if f.Nodes[2].Pods[0].Shape != bad {
		t.Error("the snapshot has changed")
	}
	aside[0].Reason = model.PlanRejected
	if ForDrains(f.Snapshot, aside) != f.Snapshot {
		t.Error("a rejection changes how drains are judged")
	}
}

func TestWhySaysWhatIsAside(t *testing.T) {
	for name, test := range map[string]struct {
		bug             bug
		subject, object string
		reason          model.Reason
		mention         string
	}{
		"a workload":           {overbooks, "pod/ns/bad-1", "deployment/ns/bad", model.PlanRejected, "the verifier rejected a plan with it (resources"},
		"a pool":               {panicsIf(buysInGeneral), "pod/ns/bad-1", "nodepool/general", model.PlannerFailed, "out of range"},
		"the node of a pool":   {panicsIf(buysInGeneral), "node/a", "nodepool/general", model.PlannerFailed, "is set aside"},
		"a removal":            {callsADrifted, "node/a", "node/a", model.PlanRejected, "has its removal set aside"},
		"the search for nodes": {panicsIf(searches), "node/a", "cluster", model.PlannerFailed, "has the search for removals set aside"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet()
			f.App("bad").NodeRules = plantest.Requiring(model.LabelPool, "general")
			f.Offerings[2].Labels[model.LabelPool] = "other"
			o, _ := contained(t, f, test.bug)
			kind, name, _ := strings.Cut(test.subject, "/")
			why := o.WhyPod
			if kind == "node" {
				why = o.WhyNode
			}
			e, err := why(name)
			says := func(b model.Blocker) bool {
				return b.Reason == test.reason && b.Object == test.object && strings.Contains(b.Detail, test.mention) && b.Remedy != ""
			}
			if err != nil || !slices.ContainsFunc(e.Blockers, says) {
				t.Errorf("got %+v, %v", e, err)
			}
		})
	}
}

func TestWhyANodeGoesIsAnsweredAfterAPlanForGrowth(t *testing.T) {
	f := newFleet()
	f.GrowOnly = true
	o, _ := contained(t, f)
	if e, err := o.WhyNode("a"); err != nil || e.Reason != model.Empty {
		t.Errorf("got %+v, %v", e, err)
	}
}
