package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// overview is what the page draws. It ships with the page, so it is no contract.
type overview struct {
	Version   string `json:"version"`
	Simulated bool   `json:"simulated"`
	Leading   bool   `json:"leading"`
	DryRun    bool   `json:"dryRun"`
	Stale     string `json:"stale"`

	At      time.Time   `json:"at"`
	Cost    float64     `json:"cost"`
	Planned *model.Cost `json:"planned"`
	History []point     `json:"history"`

	Nodes     []tile         `json:"nodes"`
	Pending   int            `json:"pending"`
	Waiting   []waiting      `json:"waiting"`
	Upcoming  []upcoming     `json:"upcoming"`
	Decisions []effect.Event `json:"decisions"`
}

type tile struct {
	Name  string          `json:"name"`
	Pool  string          `json:"pool"`
	Zone  string          `json:"zone"`
	Type  string          `json:"type"`
	State model.NodeState `json:"state"`
	Spot  bool            `json:"spot,omitempty"`
	Price float64         `json:"price"`
	Pods  int             `json:"pods"`
	// Full is the percentage requested of the resource that is scarcest on the node.
	Full int `json:"full"`
}

// waiting is the pending pods of one workload that wait for one reason. With none, a node is coming.
type waiting struct {
	Workload string       `json:"workload"`
	Reason   model.Reason `json:"reason"`
	Detail   string       `json:"detail"`
	Pod      string       `json:"pod"`
	Count    int          `json:"count"`
}

type upcoming struct {
	Name  string `json:"name"`
	Pool  string `json:"pool"`
	Nodes int    `json:"nodes"`
}

func (s *Server) overview() overview {
	out := overview{Version: s.options.Version, Simulated: s.options.Simulated}
	status := s.observe()
	if status == nil {
		return out
	}
	out.Leading = true
	out.DryRun = status.DryRun
	out.Stale = status.Stale
	out.At = status.At
	out.Cost = status.HourlyCost
	out.Pending = len(status.Pending)
	if status.Plan != nil {
		out.Planned = new(status.Plan.Cost)
		out.Planned.LowerBound = status.LowerBound
	}
	inGroup := map[string]int{}
	for _, node := range status.Nodes {
		inGroup[node.Group]++
		out.Nodes = append(out.Nodes, tileOf(node))
	}
	for _, g := range status.Groups {
		if g.State == model.GroupUpcoming {
			out.Upcoming = append(out.Upcoming, upcoming{g.Name, g.Pool, inGroup[g.Name]})
		}
	}
	out.Waiting = waitingOf(status)

	s.mu.Lock()
	defer s.mu.Unlock()
	out.History = slices.Clone(s.history.points)
	out.Decisions = slices.Clone(s.decisions)
	slices.Reverse(out.Decisions)
	return out
}

func tileOf(node *model.Node) tile {
	t := tile{
		Name: node.Name, Pool: node.Pool, Zone: node.Zone, Type: node.InstanceType, State: node.State,
		Spot: node.CapacityType == model.Spot, Price: node.Price, Pods: len(node.Pods),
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

const maxWaitingRows = 100

func waitingOf(status *engine.Status) []waiting {
	refusals := map[string]model.Unschedulable{}
	for _, refusal := range status.Unschedulable {
		refusals[refusal.Pod] = refusal
	}
	rows := map[waiting]waiting{}
	for _, pod := range status.Pending {
		refusal := refusals[pod.Name]
		key := waiting{Workload: cmp.Or(pod.Shape.Owner, "pod/"+pod.Name), Reason: refusal.Reason}
		row := cmp.Or(rows[key], waiting{Workload: key.Workload, Reason: key.Reason, Detail: refusal.Detail, Pod: pod.Name})
		row.Count++
		rows[key] = row
	}
	// What cannot run comes first.
	sorted := slices.SortedFunc(maps.Values(rows), func(a, b waiting) int {
		return cmp.Or(cmp.Compare(b.Reason, a.Reason), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Workload, b.Workload))
	})
	return sorted[:min(len(sorted), maxWaitingRows)]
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
