package fit

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Consent is the risks that a class has agreed to, by its own rules or by where its pods run now.
// Classes with equal Consent may have the same machines bought for them.
type Consent struct {
	// arch is the architecture that the pods run on. It is empty for the default one.
	arch string
	// keepsArch says that the pods move by choice from a node whose architecture is known.
	keepsArch bool
	onSpot    bool
	// usualArch and otherArch are the consent to the default architecture, and to the rest.
	usualArch, otherArch mention
	spot                 mention
	anyBurstable         mention
}

// mention is how firmly a shape speaks of a label key.
type mention uint8

const (
	silent mention = iota
	inSoftRule
	inHardRule
)

// optsIn reports whether the mention counts in a pool. One that ignores soft rules reads no consent into them.
func (n mention) optsIn(pool *model.Pool) bool {
	return n == inHardRule || n == inSoftRule && (pool == nil || pool.KeepsSoftRules)
}

func consentOf(shape *model.Shape) Consent {
	var c Consent
	note := func(w model.Wish, how mention) {
		byName := w.Lists() && slices.Contains(model.TypeKeys, w.Key)
		if byName || w.WelcomesArch(false) {
			c.usualArch = max(c.usualArch, how)
		}
		if byName || w.WelcomesArch(true) {
			c.otherArch = max(c.otherArch, how)
		}
		if w.Lists() && w.Key == model.LabelGroup || w.WelcomesSpot() {
			c.spot = max(c.spot, how)
		}
		if byName || w.Lists() && w.Key == model.LabelCategory {
			c.anyBurstable = max(c.anyBurstable, how)
		}
	}
	for _, rule := range shape.NodeRules {
		for _, r := range slices.Concat(rule.Terms...) {
			if !rule.Volume {
				note(model.Wish{Requirement: r}, inHardRule)
			}
		}
	}
	for _, preference := range shape.Preferences {
		for _, r := range preference.Selector {
			// To prefer one type, or to shun it, says nothing of the others.
			if !slices.Contains(model.TypeKeys, r.Key) {
				note(model.Wish{Requirement: r, Against: preference.Weight < 0}, inSoftRule)
			}
		}
	}
	for _, rule := range shape.Spreads {
		how := inHardRule
		if rule.Soft {
			how = inSoftRule
		}
		note(model.Wish{Requirement: model.Requirement{Key: rule.TopologyKey, Operator: model.Exists}}, how)
	}
	return c
}

// from returns the consent of a pod that runs on the node.
func (c Consent) from(n *Node) Consent {
	c.onSpot = n.CapacityType == model.Spot
	c.arch = ""
	if n.arch != model.DefaultArch {
		c.arch = n.arch
	}
	return c
}

// NamesTypes reports whether the class's hard rules list the types of machine that it runs on.
func (c Consent) NamesTypes() bool { return c.anyBurstable == inHardRule }

// MissingConsent returns the label key of what the pods have not agreed to on a machine, or "".
func (s *State) MissingConsent(c Consent, m *model.Machine) string {
	return c.missing(s.nodes.pools[m.Pool], archOf(m), m.CapacityType)
}

// MissingConsent returns the label key of what pods of the class have not agreed to on the node, or "".
func (c *Class) MissingConsent(n *Node) string {
	return c.Consent.missing(n.pool, n.arch, n.CapacityType)
}

// Agrees reports whether pods of the class have agreed to the node's architecture and capacity type.
func (c *Class) Agrees(n *Node) bool { return c.MissingConsent(n) == "" }

// missing takes a machine that is in no pool to have had nothing opted into.
func (c Consent) missing(pool *model.Pool, arch string, capacity model.CapacityType) string {
	welcome := c.otherArch
	if arch == model.DefaultArch {
		welcome = c.usualArch
	}
	onRequest := pool == nil || pool.ArchOnRequest || pool.KeepsArch && c.keepsArch
	switch {
	case onRequest && arch != "" && arch != cmp.Or(c.arch, model.DefaultArch) && !welcome.optsIn(pool):
		return model.LabelArch
	case (pool == nil || pool.SpotOnRequest) && capacity == model.Spot && !c.onSpot && !c.spot.optsIn(pool):
		return model.LabelCapacityType
	default:
		return ""
	}
}

// archOf is empty for a machine that says nothing of its architecture. One that may be of
// several is of none that a pod runs on.
func archOf(m *model.Machine) string {
	if slices.Contains(m.Uncertain, model.LabelArch) {
		return "uncertain"
	}
	return m.Labels[model.LabelArch]
}
