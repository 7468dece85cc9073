package migrate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/aws/awslabels"
)

// Preview lets a plan take Karpenter's documents as they are, and show what Neap would do in its place.
type Preview struct {
	pools    []*v1alpha1.NodePool
	Warnings []string
}

// NewPreview adds the input's Karpenter pools and classes to it as Neap's own, except those
// of which Neap has one by the same name.
func NewPreview(in *manifest.Input) (*Preview, error) {
	var result Result
	if err := result.Karpenter(in.Peers); err != nil {
		return nil, err
	}
	if err := result.Buffers(in); err != nil {
		return nil, err
	}
	p := &Preview{}
	for _, note := range result.Notes {
		kind, _, _ := strings.Cut(note.Object, " ")
		switch {
		case note.Changed:
		case kind == "NodePool" || kind == "NodeOverlay" || kind == "EC2NodeClass" && note.Refused:
			p.Warnings = append(p.Warnings, "Karpenter "+note.String())
		case kind == "CapacityBuffer":
			p.Warnings = append(p.Warnings, note.String())
		}
	}
	for _, pool := range result.Pools {
		if !slices.ContainsFunc(in.Pools, func(own *v1alpha1.NodePool) bool { return own.Name == pool.Name }) {
			p.pools = append(p.pools, pool)
			in.Pools = append(in.Pools, pool)
		}
	}
	for _, class := range result.Classes {
		spec, err := json.Marshal(class.Spec)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(in.Classes, func(own cloud.NodeClass) bool { return own.Kind == class.Kind && own.Name == class.Name }) {
			in.Classes = append(in.Classes, cloud.NodeClass{Kind: class.Kind, Name: class.Name, Spec: spec})
		}
	}
	return p, nil
}

// Adopt gives the pools the nodes that Karpenter runs for them.
func (p *Preview) Adopt(cluster *model.Cluster) {
	if len(p.pools) == 0 {
		return
	}
	cluster.Nodes = slices.Clone(cluster.Nodes)
	for i, node := range cluster.Nodes {
		name := node.Labels[translate.LabelKarpenterPool]
		if node.Pool != "" || !slices.ContainsFunc(p.pools, func(pool *v1alpha1.NodePool) bool { return pool.Name == name }) {
			continue
		}
		cluster.Nodes[i] = node.AdoptedBy(name)
	}
}

// Narrow drops, with a warning, each requirement of a Karpenter pool on a label that AWS gives and a catalog lacks.
// It would leave nothing to buy.
func (p *Preview) Narrow(types []cloud.MachineType) {
	for _, pool := range p.pools {
		pool.Spec.Requirements = slices.DeleteFunc(pool.Spec.Requirements, func(r v1alpha1.Requirement) bool {
			if !awslabels.Known(r.Key) || market.HasLabel(types, r.Key) {
				return false
			}
			p.Warnings = append(p.Warnings, fmt.Sprintf(
				"Karpenter NodePool %s: the requirement on %s is left out, as the catalog has no column label:%[2]s", pool.Name, r.Key))
			return true
		})
	}
}
