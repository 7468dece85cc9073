package web

import (
	"net/http"
	"slices"

	"github.com/neap/neap/internal/model"
)

type tile struct {
	Name  string          `json:"name"`
	Pool  string          `json:"pool"`
	Zone  string          `json:"zone"`
	Type  string          `json:"type"`
	State model.NodeState `json:"state"`
	Spot  bool            `json:"spot,omitempty"`
	Price float64         `json:"price"`
	// Estimated says that Price is a guess. A node that is in no pool has none at all.
	Estimated bool `json:"estimated,omitempty"`
	Pods      int  `json:"pods"`
	// Full is the percentage requested of the resource that is scarcest on the node.
	Full int `json:"full"`
}

func tileOf(node *model.Node) tile {
	t := tile{
		Name: node.Name, Pool: node.Pool, Zone: node.Zone, Type: node.InstanceType, State: node.State,
		Spot: node.CapacityType == model.Spot, Price: node.Price, Estimated: node.Unpriced, Pods: len(node.Pods),
	}
	for _, g := range gaugesOf(node) {
		t.Full = max(t.Full, g.Percent)
	}
	return t
}

// gauge is how much of one resource is requested on a node.
type gauge struct {
	Of      string `json:"of"`
	Percent int    `json:"percent"`
}

func gaugesOf(node *model.Node) []gauge {
	compute := model.CPU
	if node.Allocatable[model.MHz] > 0 {
		compute = model.MHz
	}
	var gauges []gauge
	for _, resource := range []model.Resource{compute, model.Memory, model.GPU} {
		total := node.Allocatable[resource]
		if total <= 0 {
			continue
		}
		var used int64
		for _, pod := range node.Pods {
			used += pod.Shape.Requests[resource]
		}
		gauges = append(gauges, gauge{resource.Format(total), int(min(100, 100*float64(used)/float64(total)))})
	}
	return gauges
}

// detail is what the page shows beside a node's explanation.
type detail struct {
	tile
	Gauges []gauge  `json:"gauges"`
	Names  []string `json:"podNames"`
}

func nodeDetail(w http.ResponseWriter, r *http.Request, source Source) {
	nodes := source.Status().Nodes
	name := r.URL.Query().Get("name")
	i := slices.IndexFunc(nodes, func(n *model.Node) bool { return n.Name == name })
	if i < 0 {
		http.Error(w, "no such node", http.StatusNotFound)
		return
	}
	out := detail{tile: tileOf(nodes[i]), Gauges: gaugesOf(nodes[i])}
	for _, pod := range nodes[i].Pods {
		out.Names = append(out.Names, pod.Name)
	}
	writeJSON(w, out)
}
