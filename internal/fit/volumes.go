package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Volumes is the storage for which pods compete across nodes: claims that serve one pod, and free volumes that serve one claim.
type Volumes struct {
	// users are the pods that use each claim that serves one pod, terminating ones aside.
	users map[string][]*Resident
	// free has the volumes of the shapes compiled so far, in the order in which they were met.
	free    []*freeVolume
	byName  map[string]*freeVolume
	byShape map[*model.Shape][]unboundClaim
	// bound has the volume that a planned pod has got for each claim with a name, as other pods may share the claim.
	bound map[string]*freeVolume
	// bindings outlast the removal of their pod, so that a revert gives it the same volumes.
	bindings map[*Resident][]binding
}

type freeVolume struct {
	reach model.NodeRule
	// users counts the planned pods whose claim has the volume.
	users int
}

// unboundClaim ranks the volumes that a claim could get. The scheduler takes the first that a node can use.
type unboundClaim struct {
	name string
	rank map[*freeVolume]int
}

type binding struct {
	claim  string
	volume *freeVolume
}

// reachable caches the free volumes that a node can use, among the first so many of all.
type reachable struct {
	volumes []*freeVolume
	among   int
}

func newVolumes() *Volumes {
	return &Volumes{
		users: map[string][]*Resident{}, byName: map[string]*freeVolume{}, byShape: map[*model.Shape][]unboundClaim{},
		bound: map[string]*freeVolume{}, bindings: map[*Resident][]binding{},
	}
}

// InUse returns a claim of the shape that serves one pod and has one, and that pod. Otherwise the pod is nil.
func (v *Volumes) InUse(shape *model.Shape) (claim string, user *model.Pod) {
	for _, claim := range shape.VolumeClaims {
		if users := v.users[claim.Name]; len(users) > 0 {
			return claim.Name, users[0].Pod
		}
	}
	return "", nil
}

// Taken reports whether a free volume is planned for some claim.
func (v *Volumes) Taken(name string) bool { return v.byName[name] != nil && v.byName[name].users > 0 }

// Admit reports whether one more pod of the shape could have its claims on a new machine.
func (v *Volumes) Admit(shape *model.Shape, m *model.Machine) bool {
	return v.check(shape, &Node{Machine: m}).OK()
}

// check says whether one more pod of the shape could have its claims on the node.
func (v *Volumes) check(shape *model.Shape, n *Node) Refusal {
	if len(shape.VolumeClaims) == 0 {
		return Refusal{}
	}
	if claim, user := v.InUse(shape); user != nil {
		return Refusal{ClaimInUse, claim}
	}
	if _, complete := v.choose(shape, n); !complete {
		return Refusal{Rule: NoFreeVolume}
	}
	return Refusal{}
}

// choose gives each unbound claim in turn the smallest volume that is left, as the scheduler does, and reports whether all got one.
func (v *Volumes) choose(shape *model.Shape, n *Node) (chosen []binding, complete bool) {
	for _, claim := range v.unbound(shape) {
		shared := v.bound[claim.name]
		var best *freeVolume
		for _, volume := range v.reachableFrom(n) {
			rank, suits := claim.rank[volume]
			left := volume.users == 0 && !slices.ContainsFunc(chosen, func(b binding) bool { return b.volume == volume })
			if volume == shared || shared == nil && suits && left && (best == nil || rank < claim.rank[best]) {
				best = volume
			}
		}
		if best == nil {
			return chosen, false
		}
		chosen = append(chosen, binding{claim.name, best})
	}
	return chosen, true
}

func (v *Volumes) unbound(shape *model.Shape) []unboundClaim {
	claims, known := v.byShape[shape]
	if known {
		return claims
	}
	for _, claim := range shape.VolumeClaims {
		if len(claim.Candidates) == 0 {
			continue
		}
		rank := make(map[*freeVolume]int, len(claim.Candidates))
		for i, candidate := range claim.Candidates {
			if v.byName[candidate.Name] == nil {
				v.byName[candidate.Name] = &freeVolume{reach: model.NodeRule{Terms: candidate.Terms}}
				v.free = append(v.free, v.byName[candidate.Name])
			}
			rank[v.byName[candidate.Name]] = i
		}
		claims = append(claims, unboundClaim{claim.Name, rank})
	}
	v.byShape[shape] = claims
	return claims
}

func (v *Volumes) reachableFrom(n *Node) []*freeVolume {
	cache := &n.reachable
	for _, volume := range v.free[cache.among:] {
		if holds(&volume.reach, n.Machine, false) {
			cache.volumes = append(cache.volumes, volume)
		}
	}
	cache.among = len(v.free)
	return cache.volumes
}

// bind chooses the volumes of a pod that is about to be added. It returns what undoes that.
func (v *Volumes) bind(r *Resident) (undo func()) {
	v.bindings[r], _ = v.choose(r.Pod.Shape, r.Node)
	return func() { delete(v.bindings, r) }
}

// count books a pod's coming (1) or going (-1). A pod that runs has its volumes already, and takes none that are free.
func (v *Volumes) count(r *Resident, delta int32) {
	for _, claim := range r.Pod.Shape.VolumeClaims {
		switch {
		case !claim.OnePod || r.Pod.Terminating:
		case delta > 0:
			v.users[claim.Name] = append(v.users[claim.Name], r)
		default:
			v.users[claim.Name] = slices.DeleteFunc(v.users[claim.Name], func(user *Resident) bool { return user == r })
		}
	}
	for _, b := range v.bindings[r] {
		b.volume.users += int(delta)
		if b.volume.users == 0 {
			delete(v.bound, b.claim)
		} else if b.claim != "" {
			v.bound[b.claim] = b.volume
		}
	}
}

// VolumeKeys returns the labels, wider than a node, by which the free volumes that a shape could get tell machines apart.
func VolumeKeys(shape *model.Shape) (keys []string) {
	for _, claim := range shape.VolumeClaims {
		for _, volume := range claim.Candidates {
			for _, term := range volume.Terms {
				for _, r := range term {
					if !PerNode(r.Key) && !slices.Contains(keys, r.Key) {
						keys = append(keys, r.Key)
					}
				}
			}
		}
	}
	return keys
}
