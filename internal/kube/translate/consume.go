package translate

import (
	"maps"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Consume keeps the pods that consume a request from being counted beside the request itself.
// Each replaces one of its stand-ins: in the request while that is open, so that the pod shares its
// fate, and outside it once it is booked. Consume modifies no slice or pod that the cluster held.
func Consume(cluster *model.Cluster) {
	if len(cluster.Requests) == 0 {
		return
	}
	cluster.Requests = slices.Clone(cluster.Requests)
	requests := map[string]*model.CapacityRequest{}
	for i := range cluster.Requests {
		request := &cluster.Requests[i]
		request.Pods = slices.Clone(request.Pods)
		requests[request.Name] = request
	}
	for _, node := range cluster.Nodes {
		for _, pod := range node.Pods {
			if request := requests[pod.Shape.Gang]; request != nil {
				dropStandIn(request, pod)
			}
		}
	}
	var pending, joining []*model.Pod
	for _, pod := range cluster.Pending {
		if request := requests[pod.Shape.Gang]; request != nil && dropStandIn(request, pod) && !request.Booked {
			joining = append(joining, pod)
		} else {
			pending = append(pending, pod)
		}
	}
	cluster.Pending = pending
	for _, pod := range joining {
		requests[pod.Shape.Gang].Pods = append(requests[pod.Shape.Gang].Pods, pod)
	}
	for _, request := range requests {
		slices.SortFunc(request.Pods, ByName)
	}
}

// dropStandIn removes a stand-in of the pod's size or, failing that, any.
func dropStandIn(request *model.CapacityRequest, pod *model.Pod) bool {
	last := len(request.Pods) - 1
	if last < 0 {
		return false
	}
	i := max(0, slices.IndexFunc(request.Pods, func(p *model.Pod) bool { return maps.Equal(p.Shape.Requests, pod.Shape.Requests) }))
	request.Pods[i] = request.Pods[last]
	request.Pods = request.Pods[:last]
	return true
}
