package supply

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// profiler sorts offers into profiles, by a key that spells all that any rule can see of each.
type profiler struct {
	state *fit.State
	// labels are the keys that some rule reads, and memoryLimits those that tell machines apart, in order.
	labels       []string
	memoryLimits []int64

	// served are the resources that some pod gets by a claim where they are not advertised.
	served  []model.Resource
	layouts layouts

	profiles Profiles
	byKey    map[string]*Profile
	// key is a buffer.
	key []byte
}

func newProfiler(snap *model.Snapshot, state *fit.State) *profiler {
	return &profiler{
		state: state, labels: labelKeys(snap, state.Classes()), memoryLimits: memoryLimits(state.Classes()), byKey: map[string]*Profile{},
		served: servedResources(state.Classes()),
	}
}

func (p *profiler) profileOf(o *Offer) *Profile {
	key := append(p.key[:0], o.Pool...)
	key = AppendDomains(append(key, 0), &o.Machine, p.labels)
	for _, t := range o.Taints {
		for _, word := range []string{t.Key, t.Value, string(t.Effect)} {
			key = append(append(key, word...), 3)
		}
	}
	for _, daemon := range p.state.Daemons.LeftOut(&o.Machine) {
		key = append(strconv.AppendInt(key, int64(daemon), 10), 4)
	}
	key = binary.AppendUvarint(append(key, 5), p.layouts.number(o.Devices))
	for _, name := range p.served {
		key = strconv.AppendBool(key, o.Advertises(name))
	}
	p.key = p.appendRisks(key, o)
	pr := p.byKey[string(p.key)]
	if pr == nil {
		pr = p.newProfile(o.Offering)
		p.byKey[string(p.key)] = pr
	}
	return pr
}

// appendRisks spells all by which Neap's own rules tell an offer from the others of its pool.
func (p *profiler) appendRisks(key []byte, o *Offer) []byte {
	key = append(key, byte(o.Resort))
	key = strconv.AppendBool(key, o.Burstable)
	if o.Usage.SpotOnRequest {
		key = append(key, o.CapacityType...)
	}
	if o.Usage.ArchOnRequest || o.Usage.KeepsArch {
		key = append(key, o.Labels[model.LabelArch]...)
	}
	if len(p.memoryLimits) > 0 {
		held, _ := slices.BinarySearch(p.memoryLimits, o.Allocatable[model.Memory]+1)
		key = binary.AppendUvarint(append(key, 0), uint64(held))
	}
	return key
}

func (p *profiler) newProfile(o *model.Offering) *Profile {
	dims := len(p.state.Resources())
	pr := &Profile{
		Machine: &o.Machine, Index: len(p.profiles), Overhead: make([]int64, dims), assumed: make([]int64, dims),
		Resort: o.Resort, Burstable: o.Burstable, Cramped: p.state.Daemons.Cramped(&o.Machine),
	}
	for _, daemon := range p.state.DaemonsOn(pr.Machine) {
		if len(daemon.Shape.DeviceClaims) > 0 {
			pr.claimants = append(pr.claimants, daemon)
		}
		if daemon.Shape.CorePhases != nil {
			pr.reserving = append(pr.reserving, daemon)
		}
		pr.ports = append(pr.ports, daemon.Shape.Ports...)
		AddLoad(pr.Overhead, daemon)
		for dim := range pr.assumed {
			pr.assumed[dim] += daemon.Assumed(dim)
		}
	}
	p.profiles = append(p.profiles, pr)
	return pr
}

// labelKeys lists the machine labels that any rule of the classes reads, Neap's own against gathering too.
func labelKeys(s *model.Snapshot, classes []*fit.Class) []string {
	var keys []string
	if len(s.Nodes) > 0 && slices.ContainsFunc(s.Pools, func(pool *model.Pool) bool { return pool.KeepsApart }) {
		keys = append(keys, model.LabelZone)
	}
	note := func(key string) {
		if key != "" && !fit.PerNode(key) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	selector := func(s model.Selector) {
		for _, r := range s {
			note(r.Key)
			note(r.OtherKey)
		}
	}
	for _, c := range classes {
		for _, rule := range c.Shape.NodeRules {
			for _, term := range rule.Terms {
				selector(term)
			}
		}
		for _, key := range fit.VolumeKeys(c.Shape) {
			note(key)
		}
		for _, preference := range c.Shape.Preferences {
			selector(preference.Selector)
		}
		for _, rule := range slices.Concat(c.Shape.Affinity, c.Shape.AntiAffinity) {
			note(rule.TopologyKey)
		}
		for _, rule := range c.Shape.Spreads {
			note(rule.TopologyKey)
		}
		for _, rule := range c.Shape.DomainCaps {
			note(rule.TopologyKey)
		}
	}
	return keys
}

// memoryLimits lists, in order, the memory limits that are above their pods' requests.
func memoryLimits(classes []*fit.Class) []int64 {
	var limits []int64
	for _, c := range classes {
		if shape := c.Shape; shape.MemoryLimit > shape.Requests[model.Memory] && !shape.Daemon {
			limits = append(limits, shape.MemoryLimit)
		}
	}
	slices.Sort(limits)
	return slices.Compact(limits)
}
