package disrupt

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/protect"
)

// Survey chooses the next wave: the pods, over all drains, that their workloads and budgets can
// spare, and that still have room elsewhere. It also reviews the shortfalls.
type Survey struct {
	// Steering, if it has pods, is where the steered part of the wave is meant to go.
	Steering place.Steering
	// Granted are all the pods of the wave.
	Granted []Granted
	// Faults are the panics for which drains are rolled back.
	Faults []error

	drains     []surveyed
	going      map[string]departure
	shortfalls map[string]model.Shortfall
	starting   map[string]string
	// unsettled says that the view may not show what became of the workloads with shortfalls.
	unsettled bool
	after     string

	snap   *model.Snapshot
	guard  *protect.Guard
	census protect.Census
	// byNode finds the drains by the names of their nodes.
	byNode map[string]*surveyed
	// floors has, by node, the floors that need it after all.
	floors map[string][]model.Blocker
	// lingering has those of the going pods that are still to be remembered.
	lingering map[string]bool
	// stopping has the workloads that have a terminating pod.
	stopping map[string]bool
	// spent and taken are what the wave has drawn so far on each budget, and on each workload.
	spent map[int]int
	taken map[string]int
}

// Granted is a pod that a wave lets go, with the claim of its node and the replicas that its workload has.
type Granted struct {
	Claim    string
	Pod      *model.Pod
	Replicas int
}

// surveyed is a drain that goes in waves.
type surveyed struct {
	node  Node
	drain *drain
	// due says that the drain can take a part of this wave.
	due    bool
	surged map[string]bool
	lost   map[string]int

	// pods are its part of the wave, which batches has by workload.
	pods    []*model.Pod
	batches []batch
	// steered says that they are those that are being steered, and queued that it waits only for a wave of its own.
	steered, queued bool
	blockers        []model.Blocker
	objection       objection
}

// Run makes the survey, on a snapshot taken no earlier than the step that asked for it.
func (v *Survey) Run(ctx context.Context, cluster Cluster, s *model.Snapshot) {
	v.snap = s
	v.guard = protect.New(s)
	v.spent = map[int]int{}
	v.taken = map[string]int{}
	v.byNode = map[string]*surveyed{}
	for i := range v.drains {
		v.byNode[v.drains[i].node.Seen.Name] = &v.drains[i]
	}
	v.floors = consolidate.Floors(s)
	v.findLingering()
	v.census = protect.Count(&s.Cluster, v.doomed)
	v.countForced()
	v.countStarted()
	v.review(ctx, cluster)
	v.lookOverPods()
	for i := range v.drains {
		if d := &v.drains[i]; d.due {
			v.isolate(d, func() { v.choose(d) })
		}
	}
	if slices.ContainsFunc(v.drains, func(d surveyed) bool { return len(d.pods) > 0 }) {
		v.findRoom()
		v.singleOutDisk()
		v.grant()
	}
}

// doomed reports whether a pod that looks ready cannot be counted on to stay so.
func (v *Survey) doomed(pod *model.Pod, node *model.Node) bool {
	if v.lingering[pod.UID] {
		return true
	}
	if node.State != model.Leaving {
		return false
	}
	d := v.byNode[node.Name]
	return d == nil || d.node.succeeds(pod)
}

// lookOverPods charges budgets with the pods that they take for healthy and that are doomed, and
// finds the workloads that have a pod stopping.
func (v *Survey) lookOverPods() {
	v.stopping = map[string]bool{}
	for _, node := range v.snap.Nodes {
		for _, pod := range node.Pods {
			switch {
			case pod.Terminating && !protect.Overstayed(pod, v.snap.Now):
				v.stopping[pod.Shape.Workload()] = true
			case pod.Ready && pod.IsWork() && v.doomed(pod, node):
				for _, i := range v.guard.Charged(pod, &model.Disruption{}) {
					v.spent[i]++
				}
			}
		}
	}
}

// choose picks the pods of a node that may go now.
func (v *Survey) choose(d *surveyed) {
	n := &d.node
	node := n.Seen
	r := sortResidents(node, n, inWaves, v.snap)
	d.objection = cmp.Or(object(node, n, r, inWaves, v.guard), objection{why: Describe(v.floors[node.Name])})
	if d.objection.why != "" {
		return
	}
	work := slices.DeleteFunc(r.work, func(pod *model.Pod) bool {
		blockers := n.respects(pod, v.guard)
		d.blockers = append(d.blockers, blockers...)
		return len(blockers) > 0
	})
	// A pod that cannot go must not hold those of a later turn until all are forced out together.
	if !n.escalates() || n.Removal.Deadline.Sub(v.snap.Now) > n.Rules.DrainDeadline/2 {
		work = n.inTurn(work, r.stopping, v.snap)
	}
	work = slices.DeleteFunc(work, func(pod *model.Pod) bool { return v.lingering[pod.UID] })
	for _, pods := range units(work, func(pod *model.Pod) bool { return protect.MayReturn(pod.Shape) }) {
		if blocker := v.take(pods, n); blocker != nil {
			d.blockers = append(d.blockers, *blocker)
		} else {
			d.pods = append(d.pods, pods...)
		}
	}
	d.blockers = append(d.blockers, stillStopping(r.stopping)...)
}

// units parts pods into those that go singly and, by workload, those that must go together.
func units(pods []*model.Pod, together func(*model.Pod) bool) [][]*model.Pod {
	var all [][]*model.Pod
	index := map[string]int{}
	for _, pod := range pods {
		workload := pod.Shape.Workload()
		if i, known := index[workload]; known && together(pod) {
			all[i] = append(all[i], pod)
			continue
		}
		index[workload] = len(all)
		all = append(all, []*model.Pod{pod})
	}
	return all
}

// take draws some pods of one workload on what it and its budgets can spare, or else says why not.
func (v *Survey) take(pods []*model.Pod, n *Node) *model.Blocker {
	first := pods[0]
	charges := map[int]int{}
	ready := 0
	for _, pod := range pods {
		if v.serves(pod) {
			ready++
		}
		for _, i := range v.guard.Charged(pod, &n.Rules) {
			charges[i]++
			if budget := &v.snap.Budgets[i]; v.spent[i]+charges[i] > budget.Allowed {
				return &model.Blocker{
					Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/" + budget.Name, Detail: "does not allow the eviction of " + pod.Name + " yet",
				}
			}
		}
	}
	workload := first.Shape.Workload()
	if ready == 0 && v.aboutToServe(first, n.Seen) {
		return new(protect.Starting(first))
	}
	if ready > 0 {
		short, inherited := v.shortfallOf(workload)
		replicas := *v.census.Of(workload)
		replicas.Ready -= v.taken[workload]
		switch {
		case v.paced(first) && (ready > replicas.Wave(first.Shape, short) || inherited):
			return new(protect.Recovering(first, replicas, short))
		case !replicas.Outlives(ready, short), replicas.Ready <= ready && v.stopping[workload]:
			// Some owners make a pod's successor only once it has stopped.
			return new(protect.LastReady(first))
		}
	}
	v.taken[workload] += ready
	for i, charge := range charges {
		v.spent[i] += charge
	}
	return nil
}

// serves reports whether a pod is a ready replica of a workload. Expendable work has agreed to be without any.
func (v *Survey) serves(pod *model.Pod) bool {
	return pod.Ready && pod.Shape.Owner != "" && v.snap.NeedsHome(pod)
}

// startingTime is how long after it has come to its node a pod that is not ready is expected to be so at any moment.
const startingTime = time.Minute

// aboutToServe reports whether a pod that is not ready may be the only ready one of several replicas by the time that it is evicted.
func (v *Survey) aboutToServe(pod *model.Pod, node *model.Node) bool {
	if pod.Shape.Owner == "" || !v.snap.NeedsHome(pod) || v.snap.Now.Sub(node.PodsChanged) >= startingTime {
		return false
	}
	replicas := v.census.Of(pod.Shape.Workload())
	return replicas.Ready == 0 && replicas.Live > 1
}

// paced reports whether it is for Neap to say how many of a pod's replicas go at a time.
func (v *Survey) paced(pod *model.Pod) bool { return !v.guard.Covered(pod.Shape) }
