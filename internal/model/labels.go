package model

import (
	"maps"
	"slices"
	"strings"
)

// Labels describe a machine, a pod or a namespace.
type Labels map[string]string

// Include reports whether the labels have all of some others.
func (l Labels) Include(others Labels) bool {
	for key, value := range others {
		if own, has := l[key]; !has || own != value {
			return false
		}
	}
	return true
}

// Spelled returns text that is the same for equal labels, and for no others that are valid.
func (l Labels) Spelled() string {
	if len(l) == 0 {
		return ""
	}
	pairs := slices.Sorted(maps.Keys(l))
	for i, key := range pairs {
		pairs[i] = key + "=" + l[key]
	}
	return strings.Join(pairs, ",")
}

// Label keys that Neap sets or reads.
const (
	LabelArch         = "kubernetes.io/arch"
	LabelOS           = "kubernetes.io/os"
	LabelHostname     = "kubernetes.io/hostname"
	LabelZone         = "topology.kubernetes.io/zone"
	LabelRegion       = "topology.kubernetes.io/region"
	LabelInstanceType = "node.kubernetes.io/instance-type"
	LabelPool         = "neap.dev/pool"
	LabelGroup        = "neap.dev/group"
	LabelGang         = "neap.dev/gang"
	LabelCapacityType = "neap.dev/capacity-type"
	// LabelKarpenterCapacityType repeats LabelCapacityType, because workloads already select on it.
	LabelKarpenterCapacityType = "karpenter.sh/capacity-type"
	// LabelNodeName holds a node's name, so that a rule on the name is a rule like any other.
	// Adapters add it to every node; it is never written to a cluster. The space keeps it apart
	// from every legal label key.
	LabelNodeName = "node name"
)

// StandardKey returns the well-known label that a deprecated label, or a CSI driver's own, repeats.
func StandardKey(key string) string {
	switch key {
	case "beta.kubernetes.io/arch":
		return LabelArch
	case "beta.kubernetes.io/os":
		return LabelOS
	case "beta.kubernetes.io/instance-type":
		return LabelInstanceType
	case "failure-domain.beta.kubernetes.io/zone", "topology.gke.io/zone":
		return LabelZone
	case "failure-domain.beta.kubernetes.io/region":
		return LabelRegion
	}
	if domain, name, _ := strings.Cut(key, "/"); strings.Contains(domain, "csi") {
		switch name {
		case "zone":
			return LabelZone
		case "region":
			return LabelRegion
		}
	}
	return key
}

// Effect is what a taint does to pods that do not tolerate it.
type Effect string

// The effects of a taint.
const (
	NoSchedule       Effect = "NoSchedule"
	PreferNoSchedule Effect = "PreferNoSchedule"
	NoExecute        Effect = "NoExecute"
)

// TaintUnschedulable is the key of the NoSchedule taint that a pod must tolerate to land on a cordoned node.
const TaintUnschedulable = "node.kubernetes.io/unschedulable"

// TaintDraining is the key of the NoSchedule taint that a node has, beside its cordon, from its first eviction on.
const TaintDraining = "neap.dev/draining"

// TaintDiscouraged is on a Discouraged node. Its effect is PreferNoSchedule.
const TaintDiscouraged = "neap.dev/discouraged"

// Taint keeps pods off a machine.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect Effect `json:"effect"`
}

// Toleration lets a pod ignore taints. An empty Key or Effect stands for all of them.
type Toleration struct {
	Key      string `json:"key,omitempty"`
	Value    string `json:"value,omitempty"`
	AnyValue bool   `json:"anyValue,omitempty"`
	Effect   Effect `json:"effect,omitempty"`
}

// Tolerates reports whether the toleration covers the taint.
func (t Toleration) Tolerates(taint Taint) bool {
	return (t.Effect == "" || t.Effect == taint.Effect) &&
		(t.Key == "" || t.Key == taint.Key) &&
		(t.AnyValue || t.Value == taint.Value)
}
