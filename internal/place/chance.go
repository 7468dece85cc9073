package place

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// There are nodes from which Neap cannot steer a pod. Whether it lands on one is up to the scheduler.
// This file says what a removal would so leave to chance. Plans, checks and waves all ask it.

// Stakes is what a removal must not leave to chance.
type Stakes uint8

const (
	// NoStakes are those of a node that goes whatever comes of it.
	NoStakes Stakes = iota
	// ConsentAtStake is for a node that has to go sooner or later. Its pods need a harmless place, but no guarantee of getting it.
	ConsentAtStake
	// AllAtStake is for a node that goes only to save money.
	AllAtStake
)

// StakesOf returns those of a removal.
func StakesOf(reason model.Reason, mustGo bool) Stakes {
	switch {
	case mustGo || reason.Forced():
		return NoStakes
	case reason.SavesMoney():
		return AllAtStake
	default:
		return ConsentAtStake
	}
}

// flight is a pod that has been taken off its node, and has not landed. Its methods must be called within AsScheduler.
type flight struct {
	Pod
	*Forecast
	stakes Stakes
	// home is the node to which the pod is steered, if any.
	home *fit.Node
	// company is how many other pods may land before it.
	company int
	// forerunners are the successors of the replicas that have left its node already.
	forerunners []*fit.Resident
	// feared is the node that the latest risk was about.
	feared *fit.Node
}

// LeftToChance returns the harm that the scheduler could do to some pods which a move has just placed, or nil.
// The scheduler sees the room of placeholders as any other. They are listed only if that matters, as it takes long.
func (f *Forecast) LeftToChance(placed []*fit.Resident, stakesOn func(from *fit.Node) Stakes, placeholders func() []*fit.Resident) (harm *model.Blocker) {
	moves := f.state.Moves
	placed = slices.DeleteFunc(slices.Clone(placed), func(r *fit.Resident) bool { return !r.Class.MovesByChoice() })
	// A plan and its check must come to one verdict, in whichever order they have placed the pods.
	slices.SortFunc(placed, func(a, b *fit.Resident) int { return cmp.Compare(a.Pod.Name, b.Pod.Name) })
	exposed := func(r *fit.Resident) bool {
		stakes := stakesOn(moves.From(r.Pod))
		return stakes == AllAtStake && moves.Delicate(r) || stakes == ConsentAtStake && moves.RisksConsent(r)
	}
	delicate := map[*model.Pod]bool{}
	for _, r := range placed {
		if exposed(r) {
			delicate[r.Pod] = true
		}
	}
	if len(delicate) == 0 {
		return nil
	}
	f.state.WhatIf(func() {
		f.placer.Lift(placeholders())
		f.state.AsScheduler(func() { harm = f.rehearse(placed, delicate, stakesOn) })
	})
	return harm
}

// rehearse puts a move's pods back where they came from. It judges each delicate one as the first to go,
// when there is the most room to go wrong in, then in its turn, and then as the last, as the turns may be others.
func (f *Forecast) rehearse(placed []*fit.Resident, delicate map[*model.Pod]bool, stakesOn func(*fit.Node) Stakes) (harm *model.Blocker) {
	flights := make([]flight, len(placed))
	waiting := make([]*fit.Resident, len(placed))
	for i, pod := range f.placer.Lift(placed) {
		from := f.state.Moves.From(pod.Pod)
		flights[i] = flight{Pod: pod, Forecast: f, stakes: stakesOn(from), home: placed[i].Node}
		waiting[i] = f.state.Add(pod.Pod, from)
	}
	harm = f.judgeEach(flights, waiting, delicate)
	for i, next := range flights {
		if harm != nil {
			break
		}
		f.state.Remove(waiting[i])
		if i > 0 && delicate[next.Pod.Pod] {
			harm = next.risk()
		}
		waiting[i] = f.state.Add(next.Pod.Pod, next.home)
	}
	if harm == nil && len(flights) > 1 {
		harm = f.judgeEach(flights, waiting, delicate)
	}
	return harm
}

// judgeEach returns the first risk to a delicate pod, were it to fly while all others stay where they are.
func (f *Forecast) judgeEach(flights []flight, at []*fit.Resident, delicate map[*model.Pod]bool) (harm *model.Blocker) {
	type kind struct {
		class *fit.Class
		from  *fit.Node
	}
	judged := map[kind]bool{}
	for i, fl := range flights {
		k := kind{fl.Class, at[i].Node}
		if harm != nil || !delicate[fl.Pod.Pod] || judged[k] {
			continue
		}
		judged[k] = true
		f.state.WhatIf(func() {
			f.state.Remove(at[i])
			harm = fl.risk()
		})
	}
	return harm
}

// steers reports whether Neap has any say in where a pod of the class lands.
func (f *Forecast) steers(c *fit.Class) bool { return f.snap.SteersMoves && c.Discourageable() }

// beyondSteering yields those nodes with room for the pod that pass a test, and from which Neap cannot steer it.
func (fl *flight) beyondSteering(test func(*fit.Node) bool) iter.Seq[*fit.Node] {
	if !fl.steers(fl.Class) {
		return fl.state.Landings(fl.Class, test)
	}
	if fl.home != nil {
		if pull := fl.Class.PullFrom(fl.home); fl.mayOutweighTaint(pull) && fl.Steerable(fl.Class) {
			return fl.state.Landings(fl.Class, func(n *fit.Node) bool {
				return n != fl.home && test(n) && (unmarkable(n) || fl.outweighsTaint(pull, n))
			})
		}
	}
	// The pod is meant for its home, so that is no matter of chance where it can be steered there.
	meant := func(n *fit.Node) bool { return n == fl.home && fl.Steerable(fl.Class) }
	return fl.state.LandingsAmong(fl.placer.mayBeUnmarkable(), fl.Class, func(n *fit.Node) bool { return unmarkable(n) && !meant(n) && test(n) })
}

// mayBeUnmarkable lists, in order, the few of the snapshot's nodes that can be so, and those that have been added since.
func (p *Placer) mayBeUnmarkable() []*fit.Node {
	nodes := p.state.Nodes()
	known := len(p.snap.Nodes)
	if p.unmarked == nil {
		p.unmarked = slices.DeleteFunc(slices.Clone(nodes[:known]), func(n *fit.Node) bool { return n.Owned() && !n.Upcoming() })
	}
	return slices.Concat(p.unmarked, nodes[known:])
}

// unmarkable reports whether a node can take pods before Neap can mark it. A group's machine joins with no taint of Neap's.
// That bears only on a wave, which has closed the nodes on their way: a plan's evictions come later.
func unmarkable(n *fit.Node) bool { return !n.Owned() || n.Group != "" && n.Upcoming() && n.Closed }

// The weights of kube-scheduler's default profile. Each of its two scores for resources has the weight 1.
const taintWeight, softRuleWeight = 3, 2

// outweighsTaint reports whether kube-scheduler could like a discouraged node better than the pod's home.
func (fl *flight) outweighsTaint(pull fit.Pull, n *fit.Node) bool {
	return softRuleWeight*float64(pull.Towards(n))+fl.resourceScore(n)-fl.resourceScore(fl.home) >= taintWeight
}

// mayOutweighTaint is false where that is so of no node, however empty. It saves a look at each.
func (fl *flight) mayOutweighTaint(pull fit.Pull) bool {
	return softRuleWeight*float64(pull.Most())+1-fl.resourceScore(fl.home) >= taintWeight
}

// resourceScore is at most 1.
func (fl *flight) resourceScore(n *fit.Node) float64 {
	compute, memory := fl.placer.gauge.free(fl.Class, n, 1)
	return (compute+memory)/2 - math.Abs(compute-memory)/2
}

// risk returns what is at stake and could be lost on a node from which the pod cannot be steered, or nil.
func (fl *flight) risk() *model.Blocker {
	if n := fl.unagreed(); n != nil {
		fl.feared = n
		return fl.notAgreed(n)
	}
	if fl.stakes != AllAtStake {
		return nil
	}
	choices := fl.choices()
	mayGather := fl.mayGatherByChance(len(choices))
	if fl.snap.Packs {
		choices = fl.mayWinOnNomad(choices)
	}
	for _, n := range choices {
		if harm := fl.harmOn(n); harm != nil && (!mayGather || harm.Reason != model.WorkloadGathered) {
			fl.feared = n
			return fl.byChance(harm, n)
		}
	}
	return nil
}

// mayGatherByChance reports whether Neap answers only for not planning to gather the pod's workload. That is so where the scheduler
// is never steered, and either spreads replicas by default or draws the few nodes that it compares by lot.
func (fl *flight) mayGatherByChance(choices int) bool {
	if fl.snap.SteersMoves || fl.Class.SoftRules().AboutPods() {
		return false
	}
	return !fl.snap.Packs || !comparesMany(fl.Shape) && choices > fewCompared
}

// unagreed returns a node that the pod has not agreed to and cannot be steered from, or nil.
func (fl *flight) unagreed() *fit.Node {
	if fl.stakes == NoStakes || !fl.state.Moves.RisksHiddenHarm(fl.Class) {
		return nil
	}
	return first(fl.beyondSteering(func(n *fit.Node) bool { return !fl.Class.Agrees(n) }))
}

// mostJudged is how many nodes stand for all, where more have room for a pod.
const mostJudged = 300

// choices lists the nodes from which the pod cannot be steered. If it leaves some out, it keeps one that is too small for the pod's limit.
func (fl *flight) choices() (nodes []*fit.Node) {
	for n := range fl.beyondSteering(anyNode) {
		nodes = append(nodes, n)
		if len(nodes) == mostJudged {
			break
		}
	}
	if len(nodes) < mostJudged || fl.Shape.MemoryLimit == 0 {
		return nodes
	}
	if small := first(fl.beyondSteering(func(n *fit.Node) bool { return n.Allocatable[model.Memory] < fl.Shape.MemoryLimit })); small != nil {
		nodes = append(nodes, small)
	}
	return nodes
}

// harmOn returns what the pod would leave worse off on a node. Replicas that shared a node may share
// one again, so it is no harm to be placed as they were before its forerunners left.
func (fl *flight) harmOn(n *fit.Node) (harm *model.Blocker) {
	fl.state.WhatIf(func() {
		landed := []*fit.Resident{fl.state.Add(fl.Pod.Pod, n)}
		harm = fl.state.Moves.Harm(landed, fl.snap.KeepsNode)
		if harm == nil || len(fl.forerunners) == 0 {
			return
		}
		for _, r := range fl.forerunners {
			fl.state.Moves.Recall(r, fl.Pod.Pod)
		}
		harm = fl.state.Moves.Harm(landed, fl.snap.KeepsNode)
	})
	return harm
}

func (fl *flight) notAgreed(n *fit.Node) *model.Blocker {
	key := fl.Class.MissingConsent(n)
	cause, remedy := fl.whyUnsteered(n)
	if n.Owned() {
		remedy = "name " + key + " in the pod or in the requirements of pool " + n.Pool + ", or " + remedy
	} else {
		remedy = "name " + key + " in the pod, or " + remedy
	}
	return &model.Blocker{
		Reason: model.NotAgreed, Object: "pod/" + fl.Name, Remedy: remedy,
		Detail: "could land on " + nameOf(n) + ", which has another " + key + ", and " + cause,
	}
}

func (fl *flight) byChance(harm *model.Blocker, n *fit.Node) *model.Blocker {
	cause, remedy := fl.whyUnsteered(n)
	harm.Detail += " if the scheduler chose " + nameOf(n) + ", and " + cause
	harm.Remedy += ", or " + remedy
	return harm
}

// whyUnsteered says why the pod cannot be steered from a node, and what would keep it away.
func (fl *flight) whyUnsteered(n *fit.Node) (cause, remedy string) {
	const hardRule = "give the pod a hard rule that keeps it off such nodes"
	switch {
	case !fl.snap.SteersMoves:
		return "Neap does not steer this scheduler", hardRule
	case !fl.Class.Discourageable():
		return "the pod tolerates the taint that steers", "have the pod not tolerate " + model.TaintDiscouraged
	case !n.Owned():
		return "that node is in no pool", "taint that node"
	case unmarkable(n):
		return "that node will be open as soon as it joins", "wait"
	default:
		return "the pod's soft rules outweigh steering", hardRule
	}
}

func nameOf(n *fit.Node) string {
	if n.Source == nil {
		return "a new " + n.InstanceType
	}
	return n.Name
}

func anyNode(*fit.Node) bool { return true }

func first(nodes iter.Seq[*fit.Node]) *fit.Node {
	for n := range nodes {
		return n
	}
	return nil
}
