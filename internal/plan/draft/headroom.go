package draft

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// mostHeadroomPods bounds the memory that one entry of a pool's headroom can take.
const mostHeadroomPods = 200_000

// headroomPods stand for a pool's headroom. They may run on any of its nodes, and on no other.
func headroomPods(s *model.Snapshot, pool *model.Pool) []*model.Pod {
	if len(pool.Headroom) == 0 {
		return nil
	}
	var tolerations []model.Toleration
	for _, o := range s.Offerings {
		for _, taint := range o.Taints {
			if t := (model.Toleration{Key: taint.Key, AnyValue: true}); o.Pool == pool.Name && !slices.Contains(tolerations, t) {
				tolerations = append(tolerations, t)
			}
		}
	}
	owned := model.Selector{{Key: fit.OwningPool, Operator: model.In, Values: []string{pool.Name}}}
	var pods []*model.Pod
	for i, h := range pool.Headroom {
		shape := &model.Shape{
			Owner: "nodepool/" + pool.Name, Requests: h.Requests, Tolerations: tolerations,
			Priority:  s.Settings.ExpendableBelow,
			NodeRules: []model.NodeRule{{Source: "pool of the headroom", Terms: []model.Selector{owned}}},
		}
		for k := range min(h.Count, mostHeadroomPods) {
			pods = append(pods, &model.Pod{Name: fmt.Sprintf("headroom of %s/%d-%d", pool.Name, i, k), Shape: shape})
		}
	}
	return pods
}

// LacksHeadroomThatFits reports whether some of a pool's headroom has no place, and is of a size that a machine of the pool could hold.
func (d *Draft) LacksHeadroomThatFits(m *model.Machine) bool {
	placed := map[*model.Pod]bool{}
	for _, r := range d.planned(true) {
		placed[r.Pod] = true
	}
	owner := "nodepool/" + m.Pool
	return slices.ContainsFunc(d.Headroom, func(pod *model.Pod) bool {
		return !placed[pod] && pod.Shape.Owner == owner && fit.HoldsAlone(m, pod.Shape)
	})
}
