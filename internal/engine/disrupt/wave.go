package disrupt

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// idleSurveys is how many times less often a survey is made while nothing has changed, or while it
// has only shortfalls to review.
const idleSurveys = 5

// waves is what holds over all drains together.
//
// One wave is under way at a time: no survey begins while another runs, or while a grant is waiting
// for its visit or being carried out. So a survey knows of every eviction by choice that there has been.
type waves struct {
	surveying bool
	// visits counts those that carry out a grant.
	visits int
	// last is when the latest survey began, and revision is that of its view if it granted nothing.
	last     time.Time
	revision uint64
	// target is the node to which the latest steered wave went.
	target string

	// shortfalls is replaced, never changed, so that others may keep it.
	shortfalls map[string]model.Shortfall
	// starting gives, by UID, the workload of each pod that was not ready when its shortfall began.
	starting map[string]string
	// unsettled is until when the view may not show the evictions of an earlier leader.
	unsettled time.Time
	// going has the evicted pods, by UID, until the view no longer shows them.
	going map[string]departure
}

// departure is a pod that was evicted.
type departure struct {
	pod *model.Pod
	// doubted is set if the call failed. After that time the view is believed about the pod.
	doubted time.Time
	// counted says that its workload's shortfall takes the pod into account.
	counted bool
}

// grant is one node's part of a wave.
type grant struct {
	batches []batch
	steered bool
	// expires is when the room that the survey saw can no longer be relied on.
	expires time.Time
}

// depart notes an eviction, and reports whether it is news.
func (w *waves) depart(pod *model.Pod, counted bool, doubted time.Time) bool {
	before, known := w.going[pod.UID]
	if known && before.doubted.IsZero() {
		return false
	}
	w.going[pod.UID] = departure{pod: pod, doubted: doubted, counted: counted || before.counted}
	return true
}

// Shortfalls returns the workloads that have yet to recover from evictions. The map never changes.
func (c *Controller) Shortfalls() map[string]model.Shortfall { return c.waves.shortfalls }

// Inherit takes over the shortfalls that an earlier leader has stored.
func (c *Controller) Inherit(shortfalls map[string]model.Shortfall, now time.Time) {
	if len(shortfalls) > 0 {
		c.waves.shortfalls = shortfalls
		c.waves.unsettled = now.Add(c.timers.Lag)
	}
}

// survey asks for the next wave, if one is due.
func (s *step) survey(draining []*Node) {
	w := &s.waves
	granted := w.visits > 0
	due := false
	var paced []surveyed
	for _, n := range draining {
		d := s.drains[n.Claim]
		if g := d.grant; g != nil && (s.Now.After(g.expires) || g.steered && s.Steering == Unsteered) {
			d.grant = nil
		}
		granted = granted || d.grant != nil
		if n.Seen == nil || n.Removal.Phase != v1alpha1.Evicting || s.paceOf(n) != inWaves {
			continue
		}
		// While a wave is steered, any other pod would be herded onto its target and take the room there.
		ready := d.withdrawn && !d.visiting && !s.Now.Before(d.next) && n.Seen.HasWork() && (n.reason().Forced() || s.Steering == Unsteered)
		due = due || ready
		paced = append(paced, surveyed{node: *n, drain: d, due: ready, surged: maps.Clone(d.surged), lost: maps.Clone(d.lost)})
	}
	rested := s.Now.Sub(w.last) >= idleSurveys*s.timers.Step
	grants := due && (rested || s.Revision != w.revision)
	reviews := rested && len(w.shortfalls)+len(w.going) > 0
	if w.surveying || granted || !s.Trusted || !grants && !reviews {
		return
	}
	w.surveying = true
	w.last = s.Now
	w.revision = s.Revision
	// The node that has been at it longest has first call on what a workload can spare.
	slices.SortStableFunc(paced, func(a, b surveyed) int { return a.node.Removal.Deadline.Compare(b.node.Removal.Deadline.Time) })
	s.effects.Survey = &Survey{
		drains: paced, going: maps.Clone(w.going), shortfalls: maps.Clone(w.shortfalls), starting: maps.Clone(w.starting),
		unsettled: s.Now.Before(w.unsettled), after: w.target,
	}
}

// Surveyed takes back a survey. It reports whether the shortfalls have changed, and must be stored.
func (c *Controller) Surveyed(v *Survey, err error, now time.Time) bool {
	w := &c.waves
	w.surveying = false
	if err != nil {
		return false
	}
	for uid, before := range v.going {
		// A forced drain may have evicted the pod again in the meantime.
		if w.going[uid] != before {
			continue
		}
		before.counted = true
		w.going[uid] = before
		if !v.lingering[uid] {
			delete(w.going, uid)
		}
	}
	for _, found := range v.drains {
		c.noteSurvey(found, now)
	}
	if v.Steering.Node != "" {
		w.target = v.Steering.Node
	}
	changed := !maps.Equal(w.shortfalls, v.shortfalls)
	w.shortfalls = v.shortfalls
	w.starting = v.starting
	return changed
}

func (c *Controller) noteSurvey(found surveyed, now time.Time) {
	d := found.drain
	if !found.due {
		return
	}
	if d.objection.why == "" {
		d.objection = found.objection
	}
	if len(found.batches) == 0 {
		d.blockers = found.blockers
		if !found.queued {
			d.next = now.Add(c.timers.Step)
		}
		return
	}
	d.grant = &grant{batches: found.batches, steered: found.steered, expires: now.Add(idleSurveys * c.timers.Step)}
	c.waves.revision = 0
}
