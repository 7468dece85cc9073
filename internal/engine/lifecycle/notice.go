package lifecycle

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/launch"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

const (
	// usualWarning stands in for the deadline of a notice that names none.
	usualWarning = 2 * time.Minute
	// lastGrace is how long before a machine goes its protected pods are stopped, so that they end in order.
	lastGrace = 30 * time.Second
)

// Notices writes the cloud's warnings into claims. A notice is acknowledged only once its claim is stored, so a crash loses none.
type Notices struct {
	Turn     *effect.Turn
	Cloud    cloud.Provider
	Claims   *store.Claims
	Backoffs *backoff.Backoffs
	Attempts *launch.Attempts

	gate pace.Gate
	// No more are asked for while any is unacknowledged.
	unacknowledged []cloud.Notice
}

// Step acknowledges the notices that are stored, and asks for new ones.
func (ns *Notices) Step() {
	notifier, able := ns.Cloud.(cloud.Notifier)
	if !able {
		return
	}
	var unstored []cloud.Notice
	for _, notice := range ns.unacknowledged {
		if c := ns.Claims.OfInstance(notice.InstanceID); c != nil && !c.Stored() {
			unstored = append(unstored, notice)
			continue
		}
		call := &acknowledge{notifier: notifier, notice: notice}
		ns.Turn.Ask(effect.Request{Name: "cloud.Acknowledge", Object: notice.InstanceID, Fenced: true, Call: call})
	}
	ns.unacknowledged = unstored
	if !ns.Turn.Open(&ns.gate) || len(unstored) > 0 {
		return
	}
	ns.gate.Next = ns.Turn.Now.Add(ns.Turn.Timers.Step)
	ns.Turn.Ask(effect.Request{Name: "cloud.Notices", Object: "cluster", Gate: &ns.gate, Call: &askNotices{notices: ns, notifier: notifier}})
}

// acknowledge may fail unheeded, as the notice then comes again.
type acknowledge struct {
	effect.Unheeded
	notifier cloud.Notifier
	notice   cloud.Notice
}

func (a *acknowledge) Run(ctx context.Context) error { return a.notifier.Acknowledge(ctx, a.notice) }

type askNotices struct {
	notices  *Notices
	notifier cloud.Notifier
	// heard is valid beside an error too.
	heard []cloud.Notice
}

func (a *askNotices) Run(ctx context.Context) (err error) {
	a.heard, err = a.notifier.Notices(ctx)
	return err
}

func (a *askNotices) Finish(error) {
	ns := a.notices
	for _, notice := range a.heard {
		if c := ns.Claims.OfInstance(notice.InstanceID); c != nil {
			note(ns.Turn, ns.Backoffs, c, notice)
		} else if ns.Attempts.Any() && ns.Turn.Now.Before(notice.Deadline) {
			// It may be about a machine whose launch has not been answered yet, so it is left to come again.
			continue
		}
		ns.unacknowledged = append(ns.unacknowledged, notice)
	}
}

// note keeps the gravest notice that a machine has had.
func note(turn *effect.Turn, backoffs *backoff.Backoffs, c *store.Claim, notice cloud.Notice) {
	if old := c.Status.Notice; old != nil && (old.Kind == string(notice.Kind) || old.Kind == string(cloud.Interruption) || notice.Kind == cloud.Rebalance) {
		return
	}
	if notice.Deadline.IsZero() && notice.Kind != cloud.Rebalance {
		notice.Deadline = turn.Now.Add(usualWarning)
	}
	c.Status.Notice = &v1alpha1.Notice{Kind: string(notice.Kind), Deadline: metav1.NewMicroTime(notice.Deadline)}
	c.Touch()
	turn.Log.Info("the cloud has sent a notice", "object", c.Object(), "kind", notice.Kind, "deadline", notice.Deadline)
	if notice.Kind != cloud.Maintenance {
		backoffs.Interrupt(c.Key())
	}
}

// readForewarning takes a notice from the claim's node, on a cloud that gives it there.
func (l *Lifecycle) readForewarning(c *store.Claim) {
	forewarner, able := l.Cloud.(cloud.Forewarner)
	if !able || c.Node == nil || c.Dropped() {
		return
	}
	name, warning := forewarner.Forewarning()
	for _, condition := range c.Node.Conditions {
		if condition.Type == string(name) && condition.Status == string(metav1.ConditionTrue) {
			note(l.Turn, l.Backoffs, c, cloud.Notice{Kind: cloud.Interruption, Deadline: cmp.Or(condition.Since, l.Turn.Now).Add(warning)})
		}
	}
}

// heedNotice drains a machine that is about to go. A rebalance, or maintenance that leaves time for a
// replacement, is left to be replaced as drift is, within budgets and protections.
func (l *Lifecycle) heedNotice(c *store.Claim) {
	notice := c.Status.Notice
	switch {
	case notice == nil, c.Dropped(), c.Is(v1alpha1.Terminating), c.RemovalReason() == model.Interrupted:
	case notice.Kind == string(cloud.Rebalance):
	case notice.Kind == string(cloud.Maintenance) && notice.Deadline.Sub(l.Turn.Now) > l.Turn.Timers.Replace:
	default:
		c.Tell(effect.ScaleDown, model.Interrupted, "draining at once: the cloud takes the machine at %s", pace.TimeOfDay(notice.Deadline.Time))
		l.Removals.Interrupt(c, notice.Deadline.Add(-lastGrace))
	}
}
