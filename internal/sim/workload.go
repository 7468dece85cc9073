package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// workload is a controller and its pods.
type workload struct {
	scenario.Workload
	index    int
	requests amounts
	rules    podRules

	want int
	// pods are oldest first, and include those that are terminating.
	pods  []*pod
	ready int
	// zones counts those that are bound and not terminating.
	zones map[string]int
	// made counts the pods ever created.
	made  int
	dirty bool
	// version counts its rollouts, and rolling says that pods of an earlier one are left.
	version int
	rolling bool
	// rolledAt is when the latest began.
	rolledAt time.Duration
	// pin is nil on Kubernetes, whose adapter pins no pod.
	pin func(*pod) *model.Blocker
	// missed counts the ready pods that were evicted by choice, and for which no other has become ready yet.
	missed int
	// gains has the latest times at which a pod became ready while none was missed.
	gains []time.Duration
	// lastAlone is when it last ceased to want one replica.
	lastAlone  time.Duration
	scaleDowns []scaleDown
	// rationed are its evictions to save money in the last day.
	rationed []rationedEviction
	record   record
	// nominal are stand-ins for its pods, kept for working out the lower bound.
	nominal []*model.Pod
}

func podName(load *workload, ordinal int) string { return fmt.Sprintf("%s-%d", load.Name, ordinal) }

func expendable(load *workload) bool {
	return load.Shape.Priority < model.DefaultSettings().ExpendableBelow
}

// replicas returns the pods that count towards what the workload wants.
func (load *workload) replicas() []*pod {
	return slices.DeleteFunc(slices.Clone(load.pods), func(p *pod) bool { return p.terminating || p.surged })
}
