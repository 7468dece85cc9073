// Package removal is the ways in which a claim starts on its way out, or comes back from it.
//
// It makes no call. A claim that it makes Draining is carried on by package drain, and one that it
// makes Terminating by package lifecycle.
package removal

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// Removals has no state of its own: all of a removal is in its claim.
type Removals struct {
	Turn      *effect.Turn
	Ledger    *store.Ledger
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Backoffs  *backoff.Backoffs
	Savings   *savings.Book
	Growth    *pace.Growth
}

// NewMove returns the name for a new move.
func (r *Removals) NewMove() string { return r.Ledger.NewID(10) }

// Begin starts the removal of a claim's node, which is closed to new work and then drained.
func (r *Removals) Begin(c *store.Claim, removal *v1alpha1.Removal) {
	c.Status.Removal = removal
	c.Status.Node = c.Node.Name
	c.Status.WindingDown = false
	expectNothing(c)
	c.Enter(v1alpha1.Draining)
}

// BeginAlone starts the removal of a node that no plan has chosen, and that nothing replaces.
func (r *Removals) BeginAlone(c *store.Claim, reason model.Reason) {
	deadline := metav1.NewMicroTime(r.Turn.Now.Add(r.Turn.Timers.Replace))
	r.Begin(c, &v1alpha1.Removal{Reason: string(reason), Move: r.NewMove(), Phase: v1alpha1.Cordoning, Deadline: deadline})
}

// Terminate has a machine terminated with no drain, or cancelled if its group has not delivered it.
func (r *Removals) Terminate(c *store.Claim, reason model.Reason) {
	if c.Status.Removal == nil {
		c.Status.Removal = &v1alpha1.Removal{Reason: string(reason)}
	}
	expectNothing(c)
	// The pause after some other call has failed is not to delay this one.
	c.Gate.Next = time.Time{}
	c.Enter(v1alpha1.Terminating)
}

// expectNothing frees whatever was counting on a machine.
func expectNothing(c *store.Claim) {
	c.Status.Held = false
	c.Status.Pods = nil
	c.Status.Gangs = nil
	c.Status.Replaces = ""
}

// GiveUp gives back a machine that is still on its way, and leaves any other alone. One that has joined
// goes through a move, for work may land on it at any moment.
func (r *Removals) GiveUp(c *store.Claim, reason model.Reason) {
	switch {
	case !c.Coming():
	case c.Is(v1alpha1.Requested):
		if c.Status.AwaitsGroup {
			r.Inventory.Outdate()
		}
		c.Drop()
	case c.Node == nil:
		r.Terminate(c, reason)
	default:
		r.BeginAlone(c, reason)
	}
}

// Lose is GiveUp for a machine that has failed. Its work is planned again at once, and a move that waited for it is abandoned.
func (r *Removals) Lose(c *store.Claim, reason model.Reason) {
	r.lost(c, "a replacement failed: "+string(reason))
	r.GiveUp(c, reason)
}

func (r *Removals) lost(c *store.Claim, why string) {
	r.Growth.Lost()
	if move := c.Status.Replaces; move != "" {
		r.Abandon(move, r.Turn.Timers.Undo, why)
	}
}

// Interrupt drains a machine that the cloud is taking away, with no wait for a replacement. At the deadline its protections give way.
func (r *Removals) Interrupt(c *store.Claim, deadline time.Time) {
	r.lost(c, "a replacement was interrupted")
	if c.Node == nil {
		r.Terminate(c, model.Interrupted)
		return
	}
	r.Begin(c, &v1alpha1.Removal{Reason: string(model.Interrupted), Move: r.NewMove(), Phase: v1alpha1.Evicting, Deadline: metav1.NewMicroTime(deadline)})
}

// Abandon reopens the nodes of a move from which nothing has been evicted, and keeps them for a pause. With no
// pause the move counts as called off, and not as failed. A forced move goes on regardless.
// Replacements that the cloud has not been asked for are dropped; the rest are room like any other.
func (r *Removals) Abandon(move string, pause time.Duration, why string) {
	var closing []*store.Claim
	for _, c := range r.Claims.Awake() {
		if c.Closing() && c.Status.Removal.Move == move {
			closing = append(closing, c)
		}
	}
	if len(closing) == 0 || closing[0].RemovalReason().Forced() {
		return
	}
	if pause == 0 {
		r.Savings.Cancel(move)
	}
	for _, c := range closing {
		r.Reopen(c, pause, why)
	}
	for _, c := range r.Claims.Awake() {
		if c.Status.Replaces == move && c.Unattempted() {
			r.GiveUp(c, model.NoLongerNeeded)
		}
	}
}

// Reopen ends the removal of one node, which stays, and is left alone for a pause.
func (r *Removals) Reopen(c *store.Claim, pause time.Duration, why string) {
	reason := c.RemovalReason()
	c.Tell(effect.ScaleDownFailed, reason, "the node stays after all: %s", why)
	longest := r.Turn.Timers.BackoffMax
	if reason == model.Underutilized {
		longest = r.Turn.Timers.LongestVainPause()
	}
	if pause > 0 {
		r.Backoffs.FailRemoval(c.Name, pause, longest, model.Blocker{
			Reason: model.RemovalUndone, Object: c.Object(), Detail: fmt.Sprintf("had its removal as %s undone: %s", reason, why),
		})
	}
	r.Savings.Stays(c.Status.Removal.Move, r.Fleet.Show(c).Price)
	c.Status.Removal = nil
	if reason.Planned() {
		c.Enter(v1alpha1.Ready)
	} else {
		// It was given up while it was starting, perhaps before it had its labels.
		c.Enter(v1alpha1.Launched)
	}
}
