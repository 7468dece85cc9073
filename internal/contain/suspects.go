package contain

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// byBreadth has first what hurts the least to do without.
var byBreadth = []model.CulpritKind{model.BoundCulprit, model.RemovalCulprit, model.WorkloadCulprit, model.SearchCulprit, model.PoolCulprit}

func breadth(kind model.CulpritKind) int { return slices.Index(byBreadth, kind) }

// suspectsOf lists all that could have a part in a snapshot's plan.
func suspectsOf(s *model.Snapshot) (suspects []model.Culprit) {
	add := func(kind model.CulpritKind, name string) {
		suspects = append(suspects, model.Culprit{Kind: kind, Name: name})
	}
	for _, name := range workloadsOf(s) {
		add(model.WorkloadCulprit, name)
	}
	for _, pool := range s.Pools {
		add(model.PoolCulprit, pool.Name)
	}
	if s.GrowOnly {
		return suspects
	}
	for _, node := range s.Nodes {
		add(model.RemovalCulprit, node.Name)
	}
	add(model.SearchCulprit, "")
	if !s.Unbounded {
		add(model.BoundCulprit, "")
	}
	return suspects
}

func workloadsOf(s *model.Snapshot) []string {
	names := map[string]bool{}
	note := func(pods []*model.Pod) {
		for _, pod := range pods {
			names[pod.Subject()] = true
		}
	}
	note(s.Pending)
	for _, node := range s.Nodes {
		note(node.Pods)
		note(node.WaitingDaemons)
	}
	for _, request := range s.Requests {
		note(request.Pods)
	}
	for _, daemon := range s.Daemons {
		names[daemon.Workload()] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// compareSuspects is the order in which suspects are let back in.
func compareSuspects(a, b model.Aside) int {
	return cmp.Or(compareGroups(a, b), strings.Compare(a.Name, b.Name))
}

// compareGroups puts first what hurts the most to do without, and keeps the workloads of a namespace together.
func compareGroups(a, b model.Aside) int {
	return cmp.Or(breadth(b.Kind)-breadth(a.Kind), strings.Compare(namespaceOf(a.Name), namespaceOf(b.Name)))
}

// namespaceOf returns the middle of "kind/namespace/name". Pools and nodes have none.
func namespaceOf(name string) string {
	_, rest, _ := strings.Cut(name, "/")
	namespace, _, _ := strings.Cut(rest, "/")
	return namespace
}

// halve parts a sorted run near its middle, and between two groups if it has several. So the other
// namespaces are cleared before any plans are spent on one that is full of culprits.
func halve(run []model.Aside) (first, second []model.Aside) {
	middle := len(run) / 2
	for offset := range middle + 1 {
		for _, at := range []int{middle - offset, middle + offset} {
			if at > 0 && at < len(run) && compareGroups(run[at-1], run[at]) != 0 {
				return run[:at], run[at:]
			}
		}
	}
	return run[:middle], run[middle:]
}
