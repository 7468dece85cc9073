package disrupt

import (
	"context"
	"errors"
	"slices"

	"github.com/neap/neap/internal/model"
)

// mostWitnesses is how many ready replicas a visit may ask after before it gives up on a workload.
const mostWitnesses = 3

// batch is the pods of one workload on one node that a wave takes.
type batch struct {
	workload string
	pods     []*model.Pod
	// vital says that ready replicas are among them.
	vital bool
	// witnesses are ready replicas that stay. There are none if the view knows of a single replica.
	witnesses []witness
}

type witness struct {
	pod  *model.Pod
	node string
}

// among returns those of a node's pods that are in the batch, and are no more ready than they were.
func (b *batch) among(work []*model.Pod) []*model.Pod {
	return slices.DeleteFunc(slices.Clone(work), func(fresh *model.Pod) bool {
		return !slices.ContainsFunc(b.pods, func(pod *model.Pod) bool { return pod.UID == fresh.UID && (pod.Ready || !fresh.Ready) })
	})
}

// confirm reports whether the workload can spare the batch, without relying on a view that may lag.
func (b *batch) confirm(ctx context.Context, cluster Cluster) (bool, error) {
	if !b.vital {
		return true, nil
	}
	if len(b.witnesses) == 0 {
		wanted, err := cluster.Replicas(ctx, b.workload)
		if errors.Is(err, errors.ErrUnsupported) {
			return true, nil
		}
		return wanted < 2, err
	}
	for _, w := range b.witnesses {
		if serves, err := cluster.Serves(ctx, w.pod); serves || err != nil {
			return serves, err
		}
	}
	return false, nil
}

// grant turns the chosen pods into batches, and books them against their workloads.
func (v *Survey) grant() {
	witnesses := v.findWitnesses()
	v.noteStarting()
	for i := range v.drains {
		d := &v.drains[i]
		for _, pods := range units(d.pods, func(pod *model.Pod) bool { return pod.Shape.Owner != "" }) {
			first := pods[0]
			b := batch{workload: first.Shape.Workload(), pods: pods, vital: slices.ContainsFunc(pods, v.serves)}
			if b.vital {
				b.witnesses = slices.Clone(witnesses[b.workload])
				v.book(b.workload)
			}
			d.batches = append(d.batches, b)
			for _, pod := range pods {
				v.Granted = append(v.Granted, Granted{d.node.Claim, pod, v.replicas(b.workload)})
			}
		}
	}
}

// replicas counts those of a workload, with the ones that drains have taken and that have no successor yet.
func (v *Survey) replicas(workload string) int {
	return max(v.census.Of(workload).Live, v.shortfalls[workload].Replicas)
}

// findWitnesses returns some ready replicas that the wave leaves to each workload that it takes from.
func (v *Survey) findWitnesses() map[string][]witness {
	inWave := map[string]bool{}
	for _, d := range v.drains {
		for _, pod := range d.pods {
			inWave[pod.UID] = true
		}
	}
	witnesses := map[string][]witness{}
	for _, node := range v.snap.Nodes {
		for _, pod := range node.Pods {
			if !pod.Ready || !pod.IsWork() {
				continue
			}
			workload := pod.Shape.Workload()
			if v.taken[workload] > 0 && len(witnesses[workload]) < mostWitnesses && !inWave[pod.UID] && !v.doomed(pod, node) {
				witnesses[workload] = append(witnesses[workload], witness{pod, node.Name})
			}
		}
	}
	return witnesses
}

// withLiveWitnesses drops the witnesses that have been doomed since their survey, and the batches that had no others.
func (s *step) withLiveWitnesses(batches []batch) []batch {
	doomed := func(w witness) bool {
		_, going := s.waves.going[w.pod.UID]
		if going {
			return true
		}
		if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Seen != nil && n.Seen.Name == w.node }); i >= 0 {
			return s.paceOf(&s.Nodes[i]) != inWaves
		}
		// A node that leaves without a drain has lost its machine, though its pods may still look ready.
		return slices.ContainsFunc(s.Cluster.Nodes, func(n *model.Node) bool { return n.Name == w.node && n.State == model.Leaving })
	}
	var live []batch
	for _, b := range batches {
		lone := len(b.witnesses) == 0
		b.witnesses = slices.DeleteFunc(b.witnesses, doomed)
		if lone || len(b.witnesses) > 0 {
			live = append(live, b)
		}
	}
	return live
}
