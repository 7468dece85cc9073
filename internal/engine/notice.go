package engine

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

// usualWarning stands in for the deadline of a notice that names none.
const usualWarning = 2 * time.Minute

// notices are the cloud's warnings.
type notices struct {
	gate
	// unacknowledged wait for what they call for to be stored.
	unacknowledged []cloud.Notice
}

func (e *Engine) hearNotices() {
	notifier, ok := e.opts.Cloud.(cloud.Notifier)
	if !ok {
		return
	}
	ns := &e.notices
	ns.unacknowledged = slices.DeleteFunc(ns.unacknowledged, func(notice cloud.Notice) bool {
		if c := e.claims.byInstance[notice.InstanceID]; c != nil && !c.stored() {
			return false
		}
		// One that fails comes again.
		e.do(&gate{}, "cloud.Acknowledge", notice.InstanceID, e.fenced(func(ctx context.Context) error {
			return notifier.Acknowledge(ctx, notice)
		}), func(error) {})
		return true
	})
	if !ns.open(e.now) || len(ns.unacknowledged) > 0 {
		return
	}
	var heard []cloud.Notice
	ns.next = e.now.Add(e.timers.Retry)
	e.do(&ns.gate, "cloud.Notices", "cluster", func(ctx context.Context) (err error) {
		heard, err = notifier.Notices(ctx)
		return err
	}, func(error) {
		for _, notice := range heard {
			c := e.claims.byInstance[notice.InstanceID]
			if c != nil {
				e.note(c, notice)
			} else if len(e.attempts) > 0 && e.now.Before(notice.Deadline) {
				// It may be about a machine whose launch has not been answered yet, so it is left to come again.
				continue
			}
			ns.unacknowledged = append(ns.unacknowledged, notice)
		}
	})
}

func (e *Engine) note(c *claim, notice cloud.Notice) {
	if old := c.Status.Notice; old != nil && (old.Kind == string(notice.Kind) || old.Kind == string(cloud.Interruption) || notice.Kind == cloud.Rebalance) {
		return
	}
	if notice.Deadline.IsZero() && notice.Kind != cloud.Rebalance {
		notice.Deadline = e.now.Add(usualWarning)
	}
	c.Status.Notice = &v1alpha1.Notice{Kind: string(notice.Kind), Deadline: metav1.NewMicroTime(notice.Deadline)}
	e.touch(c)
	e.log.Info("the cloud has sent a notice", "object", c.object(), "kind", notice.Kind, "deadline", notice.Deadline)
	if notice.Kind != cloud.Maintenance {
		e.shun(c.key())
	}
}
