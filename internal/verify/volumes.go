package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// checkVolumes checks the claims for which pods compete, whichever machines they are on.
func checkVolumes(end *endState, faults *report) {
	soleUsers := map[string]*model.Pod{}
	var unbound []*unboundClaim
	byName := map[string]*unboundClaim{}
	for _, h := range end.hosts {
		for _, pl := range h.placements {
			for _, claim := range pl.pod.Shape.VolumeClaims {
				if claim.OnePod {
					if other := soleUsers[claim.Name]; other != nil {
						faults.fail(Volume, end.blamePod(pl.pod), "pods %s and %s both get claim %s, which serves one pod", other.Name, pl.pod.Name, claim.Name)
					}
					soleUsers[claim.Name] = pl.pod
				}
				if len(claim.Candidates) == 0 {
					continue
				}
				u := byName[claim.Name]
				if u == nil || claim.Name == "" {
					u = &unboundClaim{pod: pl.pod, volumes: claim.Candidates}
					byName[claim.Name] = u
					unbound = append(unbound, u)
				}
				u.confineTo(h.Machine)
			}
		}
	}
	checkRunningUsers(end, soleUsers, faults)
	owners := map[string]*unboundClaim{}
	for _, u := range unbound {
		matched := u.match(owners, map[string]bool{})
		if !matched {
			faults.fail(Volume, end.blamePod(u.pod), "no free volume is left for a claim of pod %s", u.pod.Name)
		}
	}
}

// checkRunningUsers checks that no pod stays on a claim that serves one pod, and that the plan gives to another.
func checkRunningUsers(end *endState, soleUsers map[string]*model.Pod, faults *report) {
	if len(soleUsers) == 0 {
		return
	}
	for _, h := range end.hosts[:len(end.staying)] {
		for _, pod := range h.node.Pods {
			for _, claim := range pod.Shape.VolumeClaims {
				if next := soleUsers[claim.Name]; next != nil && !pod.Terminating {
					faults.fail(Volume, end.blamePod(next), "pod %s gets claim %s, which serves one pod, while %s has it", next.Name, claim.Name, pod.Name)
				}
			}
		}
	}
}

// unboundClaim is a claim, one of its pods, and the free volumes that would do for them all.
type unboundClaim struct {
	pod     *model.Pod
	volumes []model.FreeVolume
}

func (u *unboundClaim) confineTo(m *model.Machine) {
	var usable []model.FreeVolume
	for _, volume := range u.volumes {
		if slices.ContainsFunc(volume.Terms, func(term model.Selector) bool { return meets(m, term, false) }) {
			usable = append(usable, volume)
		}
	}
	u.volumes = usable
}

// match finds the claim a volume, for which other claims may have to take another. A plan does not say
// which claim gets which, so it is wrong only if there is no way at all.
func (u *unboundClaim) match(owners map[string]*unboundClaim, tried map[string]bool) bool {
	if i := slices.IndexFunc(u.volumes, func(v model.FreeVolume) bool { return owners[v.Name] == nil }); i >= 0 {
		owners[u.volumes[i].Name] = u
		return true
	}
	for _, volume := range u.volumes {
		if tried[volume.Name] {
			continue
		}
		tried[volume.Name] = true
		freed := owners[volume.Name].match(owners, tried)
		if freed {
			owners[volume.Name] = u
			return true
		}
	}
	return false
}
