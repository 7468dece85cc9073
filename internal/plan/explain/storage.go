package explain

import (
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

const (
	remedyClaimInUse   = "give each pod a claim of its own, or run one replica"
	remedyNoFreeVolume = "add volumes or, if each new node brings some, raise the pool's floor"
	remedyOwnNode      = "make room on the node that holds it"
)

// storage says why no machine would help a pod of the shape to its volume claims, or returns nil.
func (e *Explainer) storage(shape *model.Shape) *model.Blocker {
	if claim, user := e.state.Volumes.InUse(shape); user != nil {
		return &model.Blocker{
			Reason: model.VolumeUnavailable, Object: "persistentvolumeclaim/" + claim, Remedy: remedyClaimInUse,
			Detail: "volume claim " + claim + " is ReadWriteOncePod, and serves pod " + user.Name,
		}
	}
	if !shape.NeedsFreeVolume() || e.offersFreeVolumes(shape) {
		return nil
	}
	var taken, left []string
	listed := map[string]bool{}
	for _, claim := range shape.VolumeClaims {
		for _, volume := range claim.Candidates {
			switch {
			case listed[volume.Name]:
			case e.state.Volumes.Taken(volume.Name):
				taken = append(taken, volume.Name)
			default:
				left = append(left, volume.Name)
			}
			listed[volume.Name] = true
		}
	}
	var parts []string
	if len(taken) > 0 {
		parts = append(parts, "other pods get "+model.Some(taken))
	}
	if len(left) > 0 {
		parts = append(parts, "no node that can use "+model.Some(left)+" can take it with all its claims")
	}
	return &model.Blocker{
		Reason: model.VolumeUnavailable, Object: "persistentvolume/" + slices.Concat(left, taken)[0], Remedy: remedyNoFreeVolume,
		Detail: "needs a free volume, and a new machine would have none: " + strings.Join(parts, ", and "),
	}
}

// offersFreeVolumes reports whether some machine on offer could have a free volume for each of a shape's claims.
func (e *Explainer) offersFreeVolumes(shape *model.Shape) bool {
	tried := map[*supply.Profile]bool{}
	return slices.ContainsFunc(e.draft.Catalog().Offers, func(o *supply.Offer) bool {
		first := !tried[o.Profile]
		tried[o.Profile] = true
		return first && e.state.Volumes.Admit(shape, &o.Machine)
	})
}

// tiedByStorage reports whether a rule comes from something that particular nodes hold, which no purchase can bring.
func tiedByStorage(rule model.NodeRule) bool {
	namesNodes := func(r model.Requirement) bool {
		return r.Operator == model.In && (r.Key == model.LabelHostname || r.Key == model.LabelNodeName)
	}
	return rule.Volume && slices.ContainsFunc(slices.Concat(rule.Terms...), namesNodes)
}
