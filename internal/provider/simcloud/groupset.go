package simcloud

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
)

// groupSet keeps each group at its target, and finishes the creation of those that are upcoming.
type groupSet struct {
	timeline *timeline
	stock    *stock
	fleet    *fleet

	// all is in order of creation.
	all    []*group
	faults []CreationFault
}

// retryDelivery is how often a group that is short of machines tries again.
const retryDelivery = 30 * time.Second

type group struct {
	Group
	Extra corev1.ResourceList `json:"extra,omitempty"`
	// Upcoming groups are settled at Settles: they exist from then on, unless they are doomed.
	Upcoming bool      `json:"upcoming,omitempty"`
	Settles  time.Time `json:"settles,omitzero"`
	Doom     Doom      `json:"doom,omitempty"`
	// NotBefore is when the group next tries to reach its target.
	NotBefore time.Time `json:"notBefore,omitzero"`
	Delivered int       `json:"delivered,omitempty"`
}

// choices lists what the group may deliver, starting one further on each time so that its
// machines are spread over zones and types.
func (g *group) choices() []cloud.Choice {
	types := g.MachineTypes
	if len(types) == 0 {
		types = []string{g.Template.MachineType}
	}
	var choices []cloud.Choice
	for _, name := range types {
		for _, zone := range g.Template.Zones {
			choices = append(choices, cloud.Choice{MachineType: name, Zone: zone, CapacityType: cmp.Or(g.Template.CapacityType, cloud.OnDemand)})
		}
	}
	first := g.Delivered % max(1, len(choices))
	return slices.Concat(choices[first:], choices[:first])
}

func (s *groupSet) find(name string) *group {
	if i := slices.IndexFunc(s.all, func(g *group) bool { return g.Name == name }); i >= 0 {
		return s.all[i]
	}
	return nil
}

func (s *groupSet) list() []cloud.Group {
	groups := make([]cloud.Group, len(s.all))
	for i, g := range s.all {
		groups[i] = g.Group.Group
	}
	return groups
}

// deliver starts the machines that a group lacks. As real groups do, it keeps trying for as long
// as the target stands, and replaces a machine that is taken away.
func (s *groupSet) deliver(g *group, now time.Time) {
	lacking := g.Target - len(s.fleet.members(g))
	if g.Upcoming || lacking <= 0 && g.Failure == nil {
		return
	}
	if lacking > 0 && now.Before(g.NotBefore) {
		s.timeline.wakeAt(g.NotBefore)
		return
	}
	s.timeline.revision++
	g.Failure = nil
	for range lacking {
		choice, refusal := s.stock.choose(g.choices(), now)
		if refusal != nil {
			g.Failure = refusal
			g.NotBefore = now.Add(retryDelivery)
			s.timeline.wakeAt(g.NotBefore)
			return
		}
		g.Delivered++
		s.fleet.start(Machine{
			Instance: cloud.Instance{Choice: choice, Group: g.Name, Revision: s.fleet.revision(cloud.NodeClass{})},
			Labels:   g.Template.Labels, Taints: g.Template.Taints, Extra: g.Extra,
		}, now)
	}
}

func (s *groupSet) finishCreations(now time.Time) {
	s.all = slices.DeleteFunc(s.all, func(g *group) bool {
		if !g.Upcoming || g.Failure != nil {
			return false
		}
		if now.Before(g.Settles) {
			s.timeline.wakeAt(g.Settles)
			return false
		}
		s.timeline.revision++
		g.Upcoming = g.Doom != ""
		if g.Upcoming {
			g.Failure = &cloud.Error{Kind: cloud.Quota, Message: "the group could not be created"}
		}
		return g.Doom == Vanishes
	})
}

func (s *groupSet) creationFault(now time.Time) (sum CreationFault) {
	for _, f := range s.faults {
		if now.Before(f.Until) {
			sum.Delay = max(sum.Delay, f.Delay)
			sum.Doom = cmp.Or(sum.Doom, f.Doom)
		}
	}
	return sum
}
