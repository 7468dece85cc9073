package plan

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// refuseThoseBehind returns the snapshot with a refusal for each pod that was given a place, but that the
// scheduler will never reach, as one ahead of it has none. It returns nil if there is no such pod.
func refuseThoseBehind(s *model.Snapshot, unschedulable []model.Unschedulable) *model.Snapshot {
	follower := map[string]int{}
	for i, pod := range s.Pending {
		if pod.Behind != "" {
			follower[pod.Behind] = i
		}
	}
	if len(follower) == 0 {
		return nil
	}
	stuck := map[string]bool{}
	for _, u := range unschedulable {
		stuck[u.Pod] = true
	}
	var held *model.Snapshot
	for _, first := range unschedulable {
		blocker := &model.Blocker{
			Reason: first.Reason, Object: "pod/" + first.Pod, Remedy: first.Remedy,
			Detail: "waits behind " + first.Pod + ", which the scheduler places first",
		}
		for i, follows := follower[first.Pod]; follows && !stuck[s.Pending[i].Name]; i, follows = follower[s.Pending[i].Name] {
			if held == nil {
				held = new(*s)
				held.Pending = slices.Clone(s.Pending)
			}
			held.Pending[i] = new(*s.Pending[i])
			held.Pending[i].Refused = blocker
			stuck[s.Pending[i].Name] = true
		}
	}
	return held
}
