package disrupt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// Visit is one step of one drain. It reads the node afresh, and evicts what may go by that reading.
type Visit struct {
	Claim string
	// Evicted are the pods that the visit has evicted. Visited leaves only those that are news.
	Evicted []*model.Pod

	drain    *drain
	node     Node
	snap     *model.Snapshot
	pace     pace
	withdraw bool
	// wave is the work that a survey has granted, and daemonsDue says that load balancers have had their time.
	wave       []batch
	daemonsDue bool
	// mayOverride says that the drain has told of setting protections aside.
	mayOverride bool

	// fresh is the node as the visit has read it.
	fresh                         *model.Node
	found                         finding
	withdrew, balanced, undrained bool
	objection                     objection
	blockers, overrode            []model.Blocker
	// reopened says that the node was not closed when it was read.
	reopened bool
	// attempted are the pods that were to be evicted, and doubted those of a call that failed, which may have been all the same.
	attempted, doubted, surged []*model.Pod
}

// finding is how far a visit has found the drain to be.
type finding int

const (
	unknown finding = iota
	// occupied nodes have work that runs or is stopping.
	occupied
	// vacated nodes have none. On departing ones only daemons are left, and all of those are stopping.
	vacated
	departing
	// cleared nodes have nothing left to wait for.
	cleared
)

func (s *step) visit(n *Node, d *drain) {
	v := &Visit{
		Claim: n.Claim, drain: d, node: *n, snap: s.snapshot(), pace: s.paceOf(n), withdraw: !d.withdrawn,
		daemonsDue: s.daemonsDue(n, d), mayOverride: d.overridden,
	}
	if d.grant != nil {
		v.wave = s.withLiveWitnesses(d.grant.batches)
		d.grant = nil
	}
	if v.pace == byForce && d.forced.IsZero() {
		d.forced = s.Now
	}
	d.visiting = true
	if len(v.wave) > 0 {
		s.waves.visits++
	}
	s.effects.Visits = append(s.effects.Visits, v)
}

// Visited takes back a visit, also one that has failed or was never run.
func (c *Controller) Visited(v *Visit, now time.Time) {
	d := v.drain
	d.visiting = false
	d.visited = v
	if len(v.wave) > 0 {
		c.waves.visits--
	}
	for _, pod := range v.surged {
		if d.surged == nil {
			d.surged = map[string]bool{}
		}
		d.surged[pod.UID] = true
	}
	granted := v.pace == inWaves
	for _, pod := range v.doubted {
		c.waves.depart(pod, granted, now.Add(c.timers.Lag))
	}
	v.Evicted = slices.DeleteFunc(v.Evicted, func(pod *model.Pod) bool { return !c.waves.depart(pod, granted, time.Time{}) })
	if d.lost == nil {
		d.lost = map[string]int{}
	}
	for _, pod := range v.Evicted {
		workload := pod.Shape.Workload()
		lost := d.lost[workload] + 1
		for _, other := range c.drains {
			delete(other.lost, workload)
		}
		d.lost[workload] = lost
	}
}

// Run makes the visit's calls.
func (v *Visit) Run(ctx context.Context, cluster Cluster) error {
	if v.node.Removal.Phase == v1alpha1.RolledBack {
		err := cluster.Undrain(ctx, v.node.Seen)
		v.undrained = err == nil
		return err
	}
	if err := v.takeOutOfService(ctx, cluster); err != nil {
		return err
	}
	fresh, err := readClosed(ctx, cluster, v.node.Seen)
	v.reopened = errors.Is(err, errNotClosed)
	if err != nil {
		return err
	}
	v.fresh = fresh
	guard := protect.New(v.snap)
	r := sortResidents(fresh, &v.node, v.pace, v.snap)
	v.objection = object(fresh, &v.node, r, v.pace, guard)
	switch {
	case v.objection.why != "" && v.node.reason() != model.Interrupted:
		return nil
	case len(r.work)+len(r.stopping) > 0:
		v.found = occupied
		v.blockers = stillStopping(r.stopping)
		return v.evictWork(ctx, cluster, r.work, guard)
	default:
		return v.leave(ctx, cluster, r, guard)
	}
}

func (v *Visit) takeOutOfService(ctx context.Context, cluster Cluster) error {
	if !v.withdraw {
		return nil
	}
	balanced, ok := cluster.(Balanced)
	if ok {
		if err := balanced.Withdraw(ctx, v.node.Seen); err != nil {
			return err
		}
	}
	v.withdrew = true
	v.balanced = ok
	return nil
}

func (v *Visit) evictWork(ctx context.Context, cluster Cluster, work []*model.Pod, guard *protect.Guard) error {
	switch v.pace {
	case byForce:
		return v.evict(ctx, cluster, work, guard)
	case atOnce:
		// What nothing would start again, or has asked to be left alone, runs for as long as it can.
		lingers := func(pod *model.Pod) bool {
			return pod.Shape.Guards.Bare || len(protect.Declared(pod, &v.node.Rules, v.snap.Now)) > 0
		}
		return v.evict(ctx, cluster, slices.DeleteFunc(work, lingers), guard)
	default:
		return v.evictWave(ctx, cluster, work, guard)
	}
}

// evictWave evicts each workload's pods right after it has confirmed that the workload can spare them.
func (v *Visit) evictWave(ctx context.Context, cluster Cluster, work []*model.Pod, guard *protect.Guard) error {
	for _, b := range v.wave {
		pods := slices.DeleteFunc(b.among(work), func(pod *model.Pod) bool { return len(v.node.respects(pod, guard)) > 0 })
		if len(pods) == 0 {
			continue
		}
		spare, err := b.confirm(ctx, cluster)
		if err != nil {
			return err
		}
		if !spare {
			v.blockers = append(v.blockers, protect.LastReady(pods[0]))
		} else if err := v.evict(ctx, cluster, pods, guard); err != nil {
			return err
		}
	}
	return nil
}

// leave takes the last steps on a node that has no work. Daemons go last, as they may carry its
// traffic, detach its volumes or ship the logs of what has left.
func (v *Visit) leave(ctx context.Context, cluster Cluster, r residents, guard *protect.Guard) error {
	if v.fresh.State != model.Ready {
		v.found = cleared
		return nil
	}
	lingering, err := cluster.Lingering(ctx, v.fresh)
	if err != nil {
		return err
	}
	v.found = vacated
	v.blockers = append(lingering, v.missed(r.stranded, guard)...)
	if v.pace != byForce {
		for _, pod := range r.daemons {
			v.blockers = append(v.blockers, v.node.respects(pod, guard)...)
		}
	}
	switch {
	case len(v.blockers) > 0 || !v.daemonsDue:
		return nil
	case len(r.daemons)+len(r.stoppingDaemons) == 0:
		v.found = cleared
		return nil
	}
	daemons := r.daemons
	if v.pace != byForce {
		daemons = v.node.inTurn(daemons, r.stoppingDaemons, v.snap)
	}
	err = v.evict(ctx, cluster, daemons, guard)
	if len(v.blockers) == 0 {
		v.found = departing
	}
	v.blockers = append(v.blockers, stillStopping(r.stoppingDaemons)...)
	return err
}

// missed says why the successors that have come back to the node cannot go with its machine just now.
func (v *Visit) missed(stranded []*model.Pod, guard *protect.Guard) []model.Blocker {
	if len(stranded) == 0 {
		return nil
	}
	node := *v.fresh
	node.Pods = stranded
	disruptions := guard.Disruptions(&node, &v.node.Rules)
	return append(protect.NewQueue(v.snap).Overdrawn(disruptions), guard.Availability(&node, &v.node.Rules, v.node.reason())...)
}

func (v *Visit) evict(ctx context.Context, cluster Cluster, pods []*model.Pod, guard *protect.Guard) error {
	if len(pods) == 0 {
		return nil
	}
	n := &v.node
	eviction := Eviction{
		Node: v.fresh, Pods: pods,
		Force: v.pace == byForce || !n.reason().Planned(),
		Surge: v.pace != byForce && n.Rules.Surge,
	}
	for _, pod := range pods {
		v.overrode = append(v.overrode, v.protections(pod, guard)...)
	}
	// An override is told before it is made, so that no crash can leave one untold. The next visit follows at once.
	if len(v.overrode) > 0 && !v.mayOverride {
		return nil
	}
	// This comes before the call, whose answer may be lost.
	v.attempted = append(v.attempted, pods...)
	outcome, err := cluster.Evict(ctx, eviction)
	v.Evicted = append(v.Evicted, outcome.Evicted...)
	v.surged = append(v.surged, outcome.Surged...)
	v.blockers = append(v.blockers, outcome.Blockers...)
	if err != nil {
		v.doubted = append(v.doubted, pods...)
	}
	return err
}

// protections lists those that the eviction of a pod sets aside.
func (v *Visit) protections(pod *model.Pod, guard *protect.Guard) []model.Blocker {
	overridden := guard.Pod(pod, &v.node.Rules)
	if len(overridden) == 0 && v.pace == byForce && (!pod.Shape.Daemon || guard.Covered(pod.Shape)) {
		overridden = []model.Blocker{{Object: "pod/" + pod.Name, Detail: "has no time left to wait for its turn"}}
	}
	return overridden
}
