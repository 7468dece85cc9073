package simcloud

import (
	"cmp"
	"time"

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
	c.stock.shortages = append(c.stock.shortages, s)
	c.timeline.revision++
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
	c.groups.faults = append(c.groups.faults, fault)
	c.timeline.revision++
}

// Destroy takes a machine away at once and without notice. Its group, if it has one, replaces it.
func (c *Cloud) Destroy(id string) {
	defer c.enter()()
	if m, ok := c.fleet.byID[id]; ok {
		m.Ends = c.config.Now()
		c.timeline.wakeAt(m.Ends)
	}
}

// Retarget sets a group's target as a person at the console would. The newest machines are
// stopped to meet it.
func (c *Cloud) Retarget(name string, target int) {
	defer c.enter()()
	g := c.groups.find(name)
	if g == nil || g.Upcoming {
		return
	}
	g.Target = min(max(target, g.Min), g.Max)
	members := c.fleet.members(g)
	for _, m := range members[min(g.Target, len(members)):] {
		c.fleet.stop(m)
	}
	c.timeline.revision++
	c.timeline.wakeAt(c.config.Now())
}

// ReleaseImage makes every present machine drift.
func (c *Cloud) ReleaseImage() {
	defer c.enter()()
	c.fleet.image++
	c.timeline.revision++
}

// Hasten ends the wait of every group that is being created, so that a test can choose the moment.
func (c *Cloud) Hasten() {
	defer c.enter()()
	now := c.config.Now()
	for _, g := range c.groups.all {
		if g.Upcoming {
			g.Settles = now
		}
	}
	c.timeline.revision++
	c.timeline.wakeAt(now)
}
