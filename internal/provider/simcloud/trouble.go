package simcloud

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
)

// Shortage makes offerings unavailable.
type Shortage struct {
	// Choice selects the offerings. A field that is empty matches all.
	cloud.Choice
	// Kind is how they are refused. The default is cloud.NoCapacity.
	Kind cloud.ErrorKind `json:"kind,omitempty"`
	// Until is when the shortage ends. If it is zero, it never does.
	Until time.Time `json:"until,omitzero"`
}

// Covers reports whether the shortage selects the offering.
func (s Shortage) Covers(choice cloud.Choice) bool {
	return cmp.Or(s.MachineType, choice.MachineType) == choice.MachineType &&
		cmp.Or(s.Zone, choice.Zone) == choice.Zone &&
		cmp.Or(s.CapacityType, choice.CapacityType) == choice.CapacityType
}

// Withhold starts a shortage.
func (c *Cloud) Withhold(s Shortage) {
	defer c.enter()()
	c.state.Shortages = append(c.state.Shortages, s)
	c.state.Revision++
}

func (c *Cloud) shortage(choice cloud.Choice, now time.Time) cloud.ErrorKind {
	for _, s := range c.state.Shortages {
		if s.Covers(choice) && (s.Until.IsZero() || now.Before(s.Until)) {
			return cmp.Or(s.Kind, cloud.NoCapacity)
		}
	}
	return ""
}

// Doom is how the creation of a group fails.
type Doom string

// The two ways that the provider contract allows.
const (
	// Fails leaves the group listed, upcoming and with a Failure, until it is deleted.
	Fails    Doom = "Fails"
	Vanishes Doom = "Vanishes"
)

// CreationFault afflicts every group whose creation begins before Until.
type CreationFault struct {
	Until time.Time     `json:"until"`
	Delay time.Duration `json:"delay,omitempty"`
	Doom  Doom          `json:"doom,omitempty"`
}

// Hamper slows or dooms the creation of groups.
func (c *Cloud) Hamper(fault CreationFault) {
	defer c.enter()()
	c.state.Creations = append(c.state.Creations, fault)
	c.state.Revision++
}

func (c *Cloud) creationFault(now time.Time) (sum CreationFault) {
	for _, f := range c.state.Creations {
		if now.Before(f.Until) {
			sum.Delay = max(sum.Delay, f.Delay)
			sum.Doom = cmp.Or(sum.Doom, f.Doom)
		}
	}
	return sum
}

// Warn issues a notice for a machine. Unless it is a Rebalance, the machine goes after lead.
func (c *Cloud) Warn(id string, kind cloud.NoticeKind, lead time.Duration) {
	defer c.enter()()
	m, ok := c.byID[id]
	if !ok || !m.Ends.IsZero() {
		return
	}
	c.state.Revision++
	notice := cloud.Notice{Kind: kind, InstanceID: id, Receipt: strconv.FormatUint(c.state.Revision, 10)}
	if kind != cloud.Rebalance {
		m.Ends = c.config.Now().Add(lead)
		notice.Deadline = m.Ends
		c.wakeAt(m.Ends)
	}
	c.state.Notices = append(c.state.Notices, notice)
}

// Destroy takes a machine away at once and without notice. Its group, if it has one, replaces it.
func (c *Cloud) Destroy(id string) {
	defer c.enter()()
	if m, ok := c.byID[id]; ok {
		m.Ends = c.config.Now()
		c.wakeAt(m.Ends)
	}
}

// Retarget sets a group's target as a person at the console would. The newest machines are
// stopped to meet it.
func (c *Cloud) Retarget(name string, target int) {
	defer c.enter()()
	g := c.group(name)
	if g == nil || g.Upcoming {
		return
	}
	g.Target = min(max(target, g.Min), g.Max)
	members := c.members(g)
	for _, m := range members[min(g.Target, len(members)):] {
		c.stop(m)
	}
	c.state.Revision++
	c.wakeAt(c.config.Now())
}

// Notices implements cloud.Notifier. It never waits.
func (c *Cloud) Notices(ctx context.Context) ([]cloud.Notice, error) {
	defer c.enter()()
	return slices.Clone(c.state.Notices), ctx.Err()
}

// Acknowledge implements cloud.Notifier.
func (c *Cloud) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	c.state.Notices = slices.DeleteFunc(c.state.Notices, func(n cloud.Notice) bool { return n.Receipt == notice.Receipt })
	c.state.Revision++
	return nil
}

// ReleaseImage makes every present machine drift.
func (c *Cloud) ReleaseImage() {
	defer c.enter()()
	c.state.Image++
	c.state.Revision++
}

func (c *Cloud) revision(class cloud.NodeClass) string {
	sum := fnv.New32a()
	sum.Write(class.Spec)
	return fmt.Sprintf("image-%d/%08x", c.state.Image, sum.Sum32())
}

// Drift implements cloud.Drifter.
func (c *Cloud) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	defer c.enter()()
	m, ok := c.byID[instance.ID]
	if !ok {
		return "", ctx.Err()
	}
	if m.Group != "" {
		pool.Class = cloud.NodeClass{}
	}
	if want := c.revision(pool.Class); m.Revision != want {
		return fmt.Sprintf("it started from %s, and new machines start from %s", m.Revision, want), ctx.Err()
	}
	return "", ctx.Err()
}

// RepairPolicies implements cloud.Repairer.
func (c *Cloud) RepairPolicies() []cloud.RepairPolicy {
	after := cmp.Or(c.config.RepairAfter, 10*time.Minute)
	return []cloud.RepairPolicy{
		{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, Toleration: after},
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, Toleration: after},
	}
}
