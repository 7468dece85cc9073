package disrupt

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// drain is what is known of one node that is past Replacing.
type drain struct {
	move, node string
	// next is when the drain may take its next step, and visiting says that one is under way.
	next     time.Time
	visiting bool
	// visited is a finished visit on which no step has acted yet.
	visited *Visit

	// withdrawn says that this leader has seen to it that the node is out of service, and
	// quiet is when load balancers will have noticed.
	withdrawn bool
	quiet     time.Time
	// seenClosed says that the view showed the node closed at the latest step.
	seenClosed bool
	// grant is the node's part of the present wave, until a visit takes it.
	grant *grant
	// surged has the UIDs of the pods whose successors exist already.
	surged map[string]bool
	// lost counts, by workload, the pods that this leader has evicted since it last evicted one elsewhere. So their
	// successors are the workload's newest pods.
	lost map[string]int

	// found is what the latest visit has found, and read the pods that it saw. The view may not show them all yet.
	found finding
	read  []*model.Pod
	// blockers are what the drain last waited for, and objection is a cause to roll it back.
	blockers  []model.Blocker
	objection objection
	// awaited is the first of the blockers, which it has been since then. told says that this is known.
	awaited model.Blocker
	since   time.Time
	told    bool
	// forced is when this leader began to force the drain.
	forced time.Time
	// overridden says that the drain has told of setting protections aside.
	overridden bool
}

// objection is a cause to roll a drain back. The zero value is none.
type objection struct {
	why string
	// returned is the UID of the pod that came back, if that is the cause.
	returned string
}

// pace is how a node's work is evicted.
type pace int

const (
	// inWaves evicts only what a survey grants.
	inWaves pace = iota
	// atOnce evicts all that has not asked to be left running, as far as disruption budgets allow.
	atOnce
	// byForce stops everything.
	byForce
)

func (s *step) paceOf(n *Node) pace {
	reason := n.reason()
	switch {
	case s.late(n) && n.escalates():
		return byForce
	case reason.Forced() && n.Seen != nil && n.Seen.State != model.Ready:
		// Pods on a dead node serve nobody, and never finish stopping by themselves.
		return byForce
	case reason == model.Interrupted:
		return atOnce
	default:
		return inWaves
	}
}

// escalates reports whether the drain is forced at its deadline, and not rolled back.
func (n *Node) escalates() bool { return n.Rules.Force || n.overrides }

func (s *step) stepDrain(n *Node, d *drain) {
	if n.Seen == nil || d.visiting {
		return
	}
	visit := d.visited
	d.visited = nil
	if visit != nil {
		s.noteVisit(n, d, visit)
	}
	// Whoever has reopened the node, a deposed leader perhaps, has put it back in service too.
	if n.Seen.Mark != model.Closed && d.seenClosed || visit != nil && visit.reopened {
		d.withdrawn = false
	}
	d.seenClosed = n.Seen.Mark == model.Closed
	if n.Removal.Phase == v1alpha1.RolledBack {
		s.finishRollBack(n, d, visit)
		return
	}
	s.noteDelay(n, d)
	trusted := s.Trusted || n.reason() == model.Interrupted
	cause := s.objectionTo(n, d)
	switch {
	case cause.why != "":
		n.Removal.Phase = v1alpha1.RolledBack
		n.Removal.Cause = cause.why
		d.grant = nil
		d.next = s.Now
		s.save(n, cause.returned)
	case !trusted:
	case visit != nil && visit.found == cleared && !Reoccupied(n, s.snapshot()), s.pastWaiting(n, d):
		n.Removal.Phase = v1alpha1.Done
		s.save(n, "")
	case visit != nil && visit.found >= vacated && n.Removal.Phase == v1alpha1.Evicting:
		s.beginLeaving(n, d)
	case visit != nil && visit.found == occupied && n.Removal.Phase == v1alpha1.Leaving:
		n.Removal.Phase = v1alpha1.Evicting
		s.save(n, "")
	default:
		// A record that is news has to be stored first, and until then the node does not count as Closed.
		s.record(n, s.upNext(n, d), slices.Concat(n.Seen.Pods, d.read))
		if n.Closed && n.Idle && s.wantsVisit(n, d) {
			s.visit(n, d)
		}
	}
}

// noteVisit takes in what a visit did, whether or not it finished.
func (s *step) noteVisit(n *Node, d *drain, visit *Visit) {
	if visit.withdrew {
		d.withdrawn = true
		if visit.balanced {
			d.quiet = s.Now.Add(n.Rules.LoadBalancerDelay)
		}
	}
	if len(visit.overrode) > 0 {
		// What the drain was waiting for says more than that time has run out.
		s.override(n, d, slices.Concat(d.blockers, visit.overrode))
	}
	if visit.fresh != nil {
		d.read = visit.fresh.Pods
	}
	if visit.found != unknown {
		d.found = visit.found
		d.blockers = visit.blockers
	}
	d.objection = cmp.Or(d.objection, visit.objection)
	if len(visit.Evicted) == 0 && !visit.withdrew && visit.mayOverride == d.overridden {
		d.next = s.Now.Add(s.timers.Step)
	}
	// A drain that cannot wait for the store has its evictions recorded after the fact.
	s.record(n, visit.attempted, d.read)
}

// record notes in the claim which workloads lose pods on the node, so that any leader can tell
// their successors from the pods that are present now.
func (s *step) record(n *Node, pods, present []*model.Pod) {
	news := map[string]metav1.MicroTime{}
	for _, pod := range pods {
		workload := pod.Shape.Workload()
		if _, known := n.Removal.Evicted[workload]; workload == "" || known {
			continue
		}
		newest := pod.Created
		for _, other := range present {
			if other.Shape.Workload() == workload && other.Created.After(newest) {
				newest = other.Created
			}
		}
		news[workload] = metav1.NewMicroTime(newest)
	}
	if len(news) == 0 {
		return
	}
	// The old map is shared with the claim, and with calls that are under way.
	maps.Copy(news, n.Removal.Evicted)
	n.Removal.Evicted = news
	s.save(n, "")
}

// upNext returns the pods that the drain's next visit is to evict, if it can wait for the store.
func (s *step) upNext(n *Node, d *drain) []*model.Pod {
	var pods []*model.Pod
	switch {
	case d.grant != nil:
		for _, b := range d.grant.batches {
			pods = append(pods, b.pods...)
		}
	case s.daemonsDue(n, d):
		pods = sortResidents(n.Seen, n, inWaves, s.snapshot()).daemons
	}
	return pods
}

// daemonsDue reports whether load balancers have had their time.
func (s *step) daemonsDue(n *Node, d *drain) bool {
	return n.Removal.Phase == v1alpha1.Leaving && d.withdrawn && !s.Now.Before(d.quiet)
}

// patience is how long a drain waits for one thing before it says so.
const patience = time.Minute

func (s *step) noteDelay(n *Node, d *drain) {
	var first model.Blocker
	if len(d.blockers) > 0 {
		first = d.blockers[0]
	}
	switch {
	case first != d.awaited:
		d.awaited = first
		d.since = s.Now
		d.told = false
	case len(d.blockers) > 0 && !d.told && s.Now.Sub(d.since) >= patience:
		d.told = true
		s.effects.Delays = append(s.effects.Delays, Delay{Claim: n.Claim, Blockers: d.blockers})
	}
}

func (s *step) override(n *Node, d *drain, blockers []model.Blocker) {
	if !d.overridden {
		d.overridden = true
		s.effects.Overrides = append(s.effects.Overrides, Override{Claim: n.Claim, Why: Describe(blockers)})
	}
}

func (s *step) objectionTo(n *Node, d *drain) objection {
	reason := n.reason()
	switch {
	case reason == model.Interrupted:
		return objection{}
	case d.objection.why != "":
		return d.objection
	case reason.Forced():
		return objection{}
	case n.reprieved():
		return objection{why: reprieve}
	case reason.Planned() && (n.Rules.Paused || s.Settings.Paused):
		return objection{why: "removals are paused"}
	case n.Removal.Phase == v1alpha1.Leaving && (len(d.blockers) == 0 || d.found == departing):
		// Daemons that have been evicted get their grace, however long. To reopen the node would only start them again.
		return objection{}
	case s.late(n) && !n.escalates() && !n.deserted():
		return objection{why: "its drain was not done by its deadline: " + cmp.Or(Describe(d.blockers), "its pods were still stopping")}
	default:
		return objection{}
	}
}

// deserted reports whether all that is left on the node is stopping, which it never will on a dead node.
func (n *Node) deserted() bool {
	return n.Seen.State != model.Ready && !n.Seen.HasWork() && n.Seen.Pinned == nil
}

// pastWaiting reports whether the machine goes though the drain has not finished.
func (s *step) pastWaiting(n *Node, d *drain) bool {
	if !d.forced.IsZero() && s.Now.Sub(d.forced) >= s.timers.Force {
		s.override(n, d, append(d.blockers, model.Blocker{Detail: "the machine is terminated with what is left on it"}))
		return true
	}
	overdue := d.found == departing && s.Now.Sub(n.Removal.Deadline.Time) >= s.timers.Force
	return overdue || s.late(n) && n.deserted()
}

// beginLeaving gives the wait for load balancers, volumes and daemons a deadline of its own, unless
// the node has one that must not slip.
func (s *step) beginLeaving(n *Node, d *drain) {
	n.Removal.Phase = v1alpha1.Leaving
	if !n.reason().Forced() && d.forced.IsZero() {
		n.Removal.Deadline = metav1.NewMicroTime(s.Now.Add(n.Rules.LoadBalancerDelay + n.Rules.DrainDeadline))
	}
	d.next = s.Now
	s.save(n, "")
}

// wantsVisit spares the orchestrator a read while the view shows that there is nothing to do.
func (s *step) wantsVisit(n *Node, d *drain) bool {
	switch {
	case d.grant != nil:
		return s.WaveStored && (!d.grant.steered || s.Steering == Landing)
	case s.Now.Before(d.next):
		return false
	case !d.withdrawn:
		return true
	case n.Removal.Phase == v1alpha1.Leaving:
		return s.daemonsDue(n, d) || n.Seen.State != model.Ready
	default:
		return s.paceOf(n) != inWaves || len(sortResidents(n.Seen, n, inWaves, s.snapshot()).work) == 0
	}
}

func (s *step) finishRollBack(n *Node, d *drain, visit *Visit) {
	switch {
	case visit != nil && visit.undrained:
		reopen := Reopen{Claim: n.Claim, Why: n.Removal.Cause, Pause: s.timers.RolledBack}
		if n.reprieved() {
			reopen.Pause = 0
		}
		s.effects.Reopens = append(s.effects.Reopens, reopen)
	case n.Closed && n.Idle:
		s.visit(n, d)
	}
}

// snapshot is as much of one as protections need.
func (s *step) snapshot() *model.Snapshot {
	return &model.Snapshot{Now: s.Now, Settings: s.Settings, Cluster: s.Cluster}
}
