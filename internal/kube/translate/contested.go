package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/storage/volume"

	"github.com/neap/neap/internal/model"
)

// contestedClaims are those of a pod's claims that other pods can deny it.
type contestedClaims []contestedClaim

type contestedClaim struct {
	model.VolumeClaim
	size *resource.Quantity
}

// add notes a claim if it serves one pod, or has only some free volumes to choose from. One with no id is the pod's own.
func (all *contestedClaims) add(claim *corev1.PersistentVolumeClaim, id string, candidates []model.FreeVolume) {
	onePod := id != "" && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod)
	repeated := id != "" && slices.ContainsFunc(*all, func(c contestedClaim) bool { return c.Name == id })
	if (onePod || len(candidates) > 0) && !repeated {
		*all = append(*all, contestedClaim{model.VolumeClaim{Name: id, OnePod: onePod, Candidates: candidates}, claim.Spec.Resources.Requests.Storage()})
	}
}

// inBindingOrder returns the claims as the scheduler takes them: the smallest first.
func (all *contestedClaims) inBindingOrder() (claims []model.VolumeClaim) {
	slices.SortStableFunc(*all, func(a, b contestedClaim) int { return a.size.Cmp(*b.size) })
	for _, c := range *all {
		claims = append(claims, c.VolumeClaim)
	}
	return claims
}

// matchingVolumes returns the existing volumes to which the claim could be bound, by name. One that is reserved for it rules out the rest.
func (t *Translator) matchingVolumes(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (matches []*corev1.PersistentVolume) {
	if class != nil && !volume.PersistentVolumeClaimHasClass(claim) {
		claim = claim.DeepCopy()
		claim.Spec.StorageClassName = &class.Name
	}
	free := t.freeVolumes[""]
	for _, name := range slices.Sorted(maps.Keys(free)) {
		pv := free[name]
		if pv.Status.Phase == "" {
			pv = new(*pv)
			pv.Status.Phase = corev1.VolumeAvailable
		}
		match, err := volume.FindMatchingVolume(claim, []*corev1.PersistentVolume{pv}, nil, nil, false, true)
		switch {
		case err != nil || match == nil:
		case volume.IsVolumeBoundToClaim(pv, claim):
			return []*corev1.PersistentVolume{pv}
		case volume.CheckAccessModes(claim, pv):
			matches = append(matches, pv)
		}
	}
	return matches
}

func smallestFirst(volumes []*corev1.PersistentVolume) []model.FreeVolume {
	volumes = slices.SortedStableFunc(slices.Values(volumes), func(a, b *corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	free := make([]model.FreeVolume, len(volumes))
	for i, pv := range volumes {
		free[i] = model.FreeVolume{Name: pv.Name, Terms: withOwnRegion(reach(pv))}
	}
	return free
}
