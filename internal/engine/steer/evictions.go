package steer

import (
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// Evictions guides evicted pods to the nodes planned for them, one wave and one target at a time.
//
// A pod's successor is scheduled before it could be admitted anywhere. So the scheduler is told instead to
// prefer no other node that has room, for as long as it takes the pods of one wave to land. That keeps
// no pod off any node, so a mark that outlives a crash does no harm.
type Evictions struct {
	Parts
	// wave is nil while none is being steered.
	wave *wave
	// marked are the claims that have been given a role. Rivals stay so from wave to wave, which saves writes.
	marked []*store.Claim
}

type wave struct {
	place.Steering
	began time.Time
	// landing is set once the marks are in place, and pods may be evicted.
	landing bool
	// running is how many pods of the same workloads ran when the wave began.
	running int
	// counted has that count for each node as it was last seen. A view gives a node anew when it changes.
	counted map[*model.Node]int
}

// NewEvictions returns evictions of which none is being steered.
func NewEvictions(parts Parts) *Evictions { return &Evictions{Parts: parts} }

// Steers reports whether all pods of a draining node are steered. In the second half of its drain's
// time only those are that could come to harm, as the survey finds.
func (e *Evictions) Steers(c *store.Claim) bool {
	if e.Steerer == nil || !evicting(c) {
		return false
	}
	removal := c.Status.Removal
	rules := e.Inventory.Disruption(c.Spec.Pool)
	wanted := removal.Delicate || place.Steered(true, &rules, c.RemovalReason())
	return wanted && removal.Deadline.Sub(e.Turn.Now) > rules.DrainDeadline/2
}

func evicting(c *store.Claim) bool {
	return c.Is(v1alpha1.Draining) && c.Node != nil && c.Status.Removal.Phase == v1alpha1.Evicting && c.Node.HasWork()
}

// State says how far the steering of the latest wave has come.
func (e *Evictions) State() disrupt.SteeringState {
	switch {
	case e.wave == nil:
		return disrupt.Unsteered
	case e.wave.landing:
		return disrupt.Landing
	default:
		return disrupt.Marking
	}
}

// Awaits reports whether a node is the target of a wave whose pods have yet to land. Some have no successor
// until they have stopped, so no plan can see that the node is needed.
func (e *Evictions) Awaits(c *store.Claim) bool {
	return e.wave != nil && e.wave.Node != "" && e.Fleet.ClaimNamed(e.wave.Node) == c
}

// Begin has the marks set for a wave.
func (e *Evictions) Begin(next place.Steering) {
	e.wave = &wave{Steering: next, began: e.Turn.Now, counted: map[*model.Node]int{}}
	e.wave.running = e.wave.runningIn(e.Fleet.View().Nodes)
	if next.Node == "" {
		// Any node but its rivals will do.
		e.clearRoles()
	}
	e.give(next.Node, mark.Target)
	for _, name := range next.Rivals {
		e.give(name, mark.Rival)
	}
}

// Step ends a wave once its pods have landed or its time is up, and lifts the marks once no drain is steered.
func (e *Evictions) Step() {
	if w := e.wave; w != nil && !e.Turn.Past(w.began, e.Turn.Timers.Steer) {
		if w.runningIn(e.Fleet.View().Nodes) < w.running || slices.ContainsFunc(e.Claims.Awake(), w.evictsFrom) {
			w.landing = w.landing || e.marksShow()
			return
		}
	}
	e.wave = nil
	if !slices.ContainsFunc(e.Claims.Awake(), e.Steers) {
		e.LiftMarks()
	}
}

// LiftMarks lifts those of earlier waves, unless one is still being steered.
func (e *Evictions) LiftMarks() {
	if e.wave == nil {
		e.clearRoles()
		e.marked = nil
	}
}

func (e *Evictions) clearRoles() {
	for _, c := range e.marked {
		e.Marks.SetRole(c, mark.Bystander)
	}
}

// give takes in a node that is not open yet, so that it opens with its mark.
func (e *Evictions) give(node string, role mark.Role) {
	c := e.Fleet.ClaimNamed(node)
	if c == nil {
		return
	}
	if !slices.Contains(e.marked, c) {
		e.marked = append(e.marked, c)
	}
	e.Marks.SetRole(c, role)
}

// marksShow reports whether the view has the marks of all roles, and so the scheduler most likely has too.
func (e *Evictions) marksShow() bool {
	return !slices.ContainsFunc(e.marked, func(c *store.Claim) bool {
		if c.Node == nil || c.Dropped() || c.Machine.Gone {
			return false
		}
		wanted := e.Marks.Wanted(c)
		if !c.Is(v1alpha1.Ready) {
			// A node that is joining or closing may take pods whatever its claim says. Any mark keeps them off.
			return c.Node.Mark == model.Open && wanted != model.Open
		}
		return c.Gate.Busy() || e.Marks.Current(c) != wanted || c.Node.Mark != wanted
	})
}

// runningIn counts the pods of the wave's workloads that are on the nodes and are not ending.
func (w *wave) runningIn(nodes []*model.Node) (pods int) {
	for _, n := range nodes {
		if _, known := w.counted[n]; !known {
			w.counted[n] = w.runningOn(n)
		}
		pods += w.counted[n]
	}
	return pods
}

func (w *wave) runningOn(n *model.Node) (pods int) {
	for _, pod := range n.Pods {
		if !pod.Terminating && slices.ContainsFunc(w.Pods, func(moved *model.Pod) bool { return moved.Shape.Owner == pod.Shape.Owner }) {
			pods++
		}
	}
	return pods
}

// evictsFrom reports whether some of the wave's pods are still to be evicted from a node.
func (w *wave) evictsFrom(c *store.Claim) bool {
	return evicting(c) && slices.ContainsFunc(c.Node.Pods, func(pod *model.Pod) bool { return !pod.Terminating && w.Takes(pod) })
}
