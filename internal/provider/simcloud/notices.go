package simcloud

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/cloud"
)

// Warn issues a notice for a machine. Unless it is a Rebalance, the machine goes after lead.
func (c *Cloud) Warn(id string, kind cloud.NoticeKind, lead time.Duration) {
	defer c.enter()()
	m, ok := c.fleet.byID[id]
	if !ok || !m.Ends.IsZero() {
		return
	}
	c.timeline.revision++
	notice := cloud.Notice{Kind: kind, InstanceID: id, Receipt: strconv.FormatUint(c.timeline.revision, 10)}
	if kind != cloud.Rebalance {
		m.Ends = c.config.Now().Add(lead)
		notice.Deadline = m.Ends
		c.timeline.wakeAt(m.Ends)
	}
	c.notices = append(c.notices, notice)
}

// Notices implements cloud.Notifier. It never waits.
func (c *Cloud) Notices(ctx context.Context) ([]cloud.Notice, error) {
	defer c.enter()()
	return slices.Clone(c.notices), ctx.Err()
}

// Acknowledge implements cloud.Notifier.
func (c *Cloud) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	c.notices = slices.DeleteFunc(c.notices, func(n cloud.Notice) bool { return n.Receipt == notice.Receipt })
	c.timeline.revision++
	return nil
}
