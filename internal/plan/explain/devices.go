package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// lacksDevices says why none of some offers has the devices that the class needs.
func (q query) lacksDevices(offers []*supply.Offer) verdict {
	shape := q.class.Shape
	if o, unknown := likeliestUnknown(shape, offers); o != nil {
		return verdict{model.Blocker{
			Reason: model.NotModelled, Object: "nodepool/" + q.pool.Name,
			Detail: fmt.Sprintf("Neap cannot tell whether the devices of a new %s would do: %s", nameOf(o), unknown),
			Remedy: "start one such node, as by a floor, so that Neap sees its devices; or choose the machines by a node selector",
		}, unknownDevices}
	}
	for _, o := range offers {
		if refusal := q.catalog.Eligible.Bench(o.Profile).Check(shape); refusal.Rule == fit.Unadvertised {
			return q.unfit(wrongDevices, "a new node "+refusal.String(), "use a resource claim, or set extendedResourceName in the device class")
		}
	}
	var needs []string
	for _, claim := range shape.DeviceClaims {
		needs = append(needs, spellClaim(claim))
	}
	return q.unfit(wrongDevices, "needs "+strings.Join(needs, ", and ")+"; "+mostDevices(shape, offers), "change the claim, or allow machines with such devices in a pool")
}

// likeliestUnknown returns an offer whose devices might do, or nil. One whose model is not even known comes last.
func likeliestUnknown(shape *model.Shape, offers []*supply.Offer) (best *supply.Offer, why string) {
	for _, o := range offers {
		switch unknown := unknownOf(shape, &o.Machine); {
		case unknown == "":
		case !o.Devices.Unidentified:
			return o, unknown
		case best == nil:
			best = o
			why = unknown
		}
	}
	return best, why
}

// unseenDriver returns a driver whose devices the class needs, and of which nothing on offer is known to have any, or "".
func (q query) unseenDriver(offers []*supply.Offer) string {
	for _, name := range slices.Sorted(maps.Keys(q.class.Shape.Requests)) {
		has := func(o *supply.Offer) bool { return o.Allocatable[name] > 0 }
		if driver := name.DeviceDriver(); driver != "" && !slices.ContainsFunc(offers, has) {
			return driver
		}
	}
	return ""
}

func nameOf(o *supply.Offer) string {
	if o.Group != "" {
		return "node of group " + o.Group
	}
	return o.InstanceType
}

// unknownOf returns what is not known of a machine's devices and could decide whether they meet the shape's claims, or "".
func unknownOf(shape *model.Shape, m *model.Machine) string {
	if m.Devices == nil {
		return ""
	}
	for _, claim := range shape.DeviceClaims {
		for _, request := range claim.Requests {
			for _, option := range request.Options {
				if unknown := unknownFor(&claim, &option, m.Devices); unknown != "" {
					return unknown
				}
			}
		}
	}
	return ""
}

func unknownFor(claim *model.DeviceClaim, option *model.DeviceOption, devices *model.Devices) (unknown string) {
	possible := 0
	for _, g := range devices.Groups {
		if doubt := g.Doubts[option.Selector]; doubt != "" {
			possible += g.Count
			unknown = doubt
		}
		if !g.PickedBy(option.Selector) {
			continue
		}
		possible += g.Count
		for _, constraint := range option.Constraints {
			name := claim.Constraints[constraint].Attribute
			if _, known := g.Attributes[name]; !known {
				unknown = "their " + name + " is not known"
			}
		}
	}
	if possible < option.Count {
		return ""
	}
	return unknown
}

func spellClaim(claim model.DeviceClaim) string {
	var requests []string
	for _, request := range claim.Requests {
		var options []string
		for _, option := range request.Options {
			amount := model.Counted(option.Count, "device")
			if option.All() {
				amount = "all devices"
			}
			options = append(options, amount+" of "+option.Selector)
		}
		requests = append(requests, strings.Join(options, " or "))
	}
	text := strings.Join(requests, " and ")
	for _, constraint := range claim.Constraints {
		text += " with the same " + constraint.Attribute
	}
	if claim.Serves != "" {
		return text + " for " + string(claim.Serves)
	}
	return text + " for its claim " + claim.Name
}

// mostDevices says how near the offers come to a shape's claims.
func mostDevices(shape *model.Shape, offers []*supply.Offer) string {
	claim := shape.DeviceClaims[0]
	if len(shape.DeviceClaims) > 1 || len(claim.Requests) != 1 || len(claim.Requests[0].Options) > 1 {
		return "no offering has those"
	}
	option := claim.Requests[0].Options[0]
	most := 0
	for _, o := range offers {
		if o.Devices == nil {
			continue
		}
		picked := 0
		for _, g := range o.Devices.Groups {
			if g.PickedBy(option.Selector) {
				picked += g.Count
			}
		}
		most = max(most, picked)
	}
	switch {
	case most == 0:
		return "no offering has any"
	case most < option.Count:
		return fmt.Sprintf("the largest has %d", most)
	}
	return "no offering has those to spare"
}
