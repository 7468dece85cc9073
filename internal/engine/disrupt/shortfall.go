package disrupt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

const (
	// recountAfter is how long a workload may have fewer pods than it had before its owner is asked
	// whether that is meant. A successor that cannot be created looks just like a scale-down.
	recountAfter = 10 * time.Second
	// believeAfter takes its place where the owner does not say. Not even then is a workload believed
	// to have shrunk to a single replica.
	believeAfter = 6 * time.Hour
	// recently is how long ago an earlier leader's wave may have been, and not show in the view yet.
	recently = time.Minute
)

// findLingering works out which evicted pods are still in the view.
func (v *Survey) findLingering() {
	v.lingering = map[string]bool{}
	if len(v.going) == 0 {
		return
	}
	for _, node := range v.snap.Nodes {
		for _, pod := range node.Pods {
			d, going := v.going[pod.UID]
			if going && (d.doubted.IsZero() || pod.Terminating || v.snap.Now.Before(d.doubted)) {
				v.lingering[pod.UID] = true
			}
		}
	}
}

// shortfallOf returns a workload's shortfall, or the one that its next wave would open. It is
// inherited if the view may not show what an earlier leader took from the workload.
func (v *Survey) shortfallOf(workload string) (short model.Shortfall, inherited bool) {
	short, open := v.shortfalls[workload]
	if !open {
		replicas := v.census.Of(workload)
		short = model.Shortfall{Replicas: replicas.Live, Ready: replicas.Ready + replicas.Doomed}
	}
	return short, open && v.unsettled && v.snap.Now.Sub(short.At) < recently
}

// book notes that a wave takes ready replicas from a workload. A single replica has no next wave to hold back.
func (v *Survey) book(workload string) {
	short, _ := v.shortfallOf(workload)
	if short.Replicas > 1 {
		short.At = v.snap.Now
		v.shortfalls[workload] = short
	}
}

// noteStarting remembers the pods that are not ready, of the workloads whose shortfalls this wave may open.
func (v *Survey) noteStarting() {
	note := func(pods []*model.Pod) {
		for _, pod := range pods {
			if pod.Ready || !pod.IsWork() {
				continue
			}
			workload := pod.Shape.Workload()
			if _, open := v.shortfalls[workload]; !open && v.taken[workload] > 0 {
				v.starting[pod.UID] = workload
			}
		}
	}
	note(v.snap.Pending)
	for _, node := range v.snap.Nodes {
		note(node.Pods)
	}
}

// countStarted adds to a shortfall each of those pods that has become ready: it is the successor of none.
func (v *Survey) countStarted() {
	maps.DeleteFunc(v.starting, func(_, workload string) bool {
		_, open := v.shortfalls[workload]
		return !open
	})
	if len(v.starting) == 0 {
		return
	}
	for _, node := range v.snap.Nodes {
		for _, pod := range node.Pods {
			if workload, known := v.starting[pod.UID]; known && pod.Ready {
				short := v.shortfalls[workload]
				short.Ready++
				v.shortfalls[workload] = short
				delete(v.starting, pod.UID)
			}
		}
	}
}

// countForced opens shortfalls for what interruptions and forced drains have evicted, so that
// drains by choice take that much less.
func (v *Survey) countForced() {
	lost := map[string]int{}
	for _, d := range v.going {
		if !d.counted && v.serves(d.pod) {
			lost[d.pod.Shape.Workload()]++
		}
	}
	for workload, pods := range lost {
		short, _ := v.shortfallOf(workload)
		short.Ready = max(short.Ready, v.census.Of(workload).Ready+pods)
		short.Replicas = max(short.Replicas, short.Ready)
		v.shortfalls[workload] = short
		if short.Replicas < 2 {
			delete(v.shortfalls, workload)
		}
		v.book(workload)
	}
}

// review closes the shortfalls of the workloads that have recovered, or have been scaled down.
func (v *Survey) review(ctx context.Context, cluster Cluster) {
	for _, workload := range slices.Sorted(maps.Keys(v.shortfalls)) {
		short, inherited := v.shortfallOf(workload)
		if inherited {
			continue
		}
		replicas := v.census.Of(workload)
		age := v.snap.Now.Sub(short.At)
		if replicas.Ready < short.Ready && replicas.Live < short.Replicas && age >= recountAfter {
			// After any other error the shortfall stands, and the next survey asks again.
			switch wanted, err := cluster.Replicas(ctx, workload); {
			case err == nil:
				short.Replicas = min(short.Replicas, wanted)
			case !errors.Is(err, errors.ErrUnsupported):
			case replicas.Live == 0 && age >= recently, replicas.Live > 1 && age >= believeAfter:
				short.Replicas = replicas.Live
			}
		}
		short.Ready = min(short.Ready, short.Replicas)
		v.shortfalls[workload] = short
		if replicas.Ready >= short.Ready {
			delete(v.shortfalls, workload)
		}
	}
}
