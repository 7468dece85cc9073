package market

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// Hash digests what a pool stamps on a node at launch. A node with another hash has drifted.
// Claims store it, so its value for a given pool must never change between releases.
func Hash(pool *v1alpha1.NodePool) string { return digest(pool, nil) }

func digest(pool *v1alpha1.NodePool, auto *v1alpha1.AutoProvision) string {
	stamped := struct {
		Class         *v1alpha1.NodeClassRef `json:"class,omitempty"`
		Labels        map[string]string      `json:"labels,omitempty"`
		Taints        []v1alpha1.Taint       `json:"taints,omitempty"`
		StartupTaints []v1alpha1.Taint       `json:"startupTaints,omitempty"`
		Extra         model.Resources        `json:"extra,omitempty"`
		Nomad         *v1alpha1.NomadPool    `json:"nomad,omitempty"`
		Annotations   map[string]string      `json:"annotations,omitempty"`
		CloneFrom     string                 `json:"cloneFrom,omitempty"`
	}{Class: pool.Spec.NodeClassRef, Labels: pool.Spec.Labels, Taints: sortedTaints(pool.Spec.Taints), StartupTaints: sortedTaints(pool.Spec.StartupTaints)}
	stamped.Annotations = pool.Spec.Annotations
	stamped.Nomad = toldOnNomad(pool.Spec.Nomad)
	if auto != nil {
		stamped.Extra = Resources(auto.ExtraResources)
		stamped.CloneFrom = auto.CloneFrom
	}
	text, _ := json.Marshal(stamped) // Strings and integers always encode.
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

func sortedTaints(taints []v1alpha1.Taint) []v1alpha1.Taint {
	return slices.SortedFunc(slices.Values(taints), func(a, b v1alpha1.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
}

// toldOnNomad returns what a pool's clients are given at launch beside its labels, or nil.
// A change to it makes them drift.
func toldOnNomad(n *v1alpha1.NomadPool) *v1alpha1.NomadPool {
	if n == nil || n.Class+n.Datacenter+n.NodePool == "" && len(n.Meta) == 0 {
		return nil
	}
	return &v1alpha1.NomadPool{Class: n.Class, Datacenter: n.Datacenter, NodePool: n.NodePool, Meta: n.Meta}
}
