package launch

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

const (
	// mostPerLaunch and mostChoices bound one call.
	mostPerLaunch = 200
	mostChoices   = 60
	// sharedChoices is how many alternatives the claims of one call keep in common, if any has that many.
	sharedChoices = 24
)

// batch is new claims for one offering of one pool, and the alternatives that suit them all.
type batch struct {
	claims       []*store.Claim
	alternatives []model.Key
}

// suits reports whether a claim may join the batch. If its pool has minValues, that must cost it none of its alternatives.
func (b *batch) suits(c *store.Claim, hasMinValues bool) bool {
	first := b.claims[0]
	kept := max(len(b.alternatives), len(c.Alternatives))
	if !hasMinValues {
		kept = min(kept, sharedChoices)
	}
	return first.Spec.Pool == c.Spec.Pool && first.Key() == c.Key() && maps.Equal(first.Spec.Labels, c.Spec.Labels) &&
		len(b.claims) < mostPerLaunch && len(b.sharedWith(c)) >= kept
}

func (b *batch) sharedWith(c *store.Claim) []model.Key {
	if slices.Equal(b.alternatives, c.Alternatives) {
		return b.alternatives
	}
	return slices.DeleteFunc(slices.Clone(b.alternatives), func(key model.Key) bool { return !slices.Contains(c.Alternatives, key) })
}

// batches gathers the claims for single machines that have no attempt into as few calls as it can.
func (as *Attempts) batches(claims []*store.Claim) []*batch {
	var all []*batch
	for _, c := range claims {
		if !c.Unattempted() || c.Spec.Group != "" {
			continue
		}
		pool := as.Inventory.Pool(c.Spec.Pool)
		hasMinValues := pool != nil && slices.ContainsFunc(pool.Spec.Requirements, func(r v1alpha1.Requirement) bool { return r.MinValues > 1 })
		i := slices.IndexFunc(all, func(b *batch) bool { return b.suits(c, hasMinValues) })
		if i < 0 {
			all = append(all, &batch{claims: []*store.Claim{c}, alternatives: c.Alternatives})
			continue
		}
		all[i].claims = append(all[i].claims, c)
		all[i].alternatives = all[i].sharedWith(c)
	}
	return all
}

func (as *Attempts) beginLaunches() {
	all := as.batches(as.Claims.Awake())
	for _, b := range all[:min(len(all), as.room())] {
		pool := as.Inventory.Pool(b.claims[0].Spec.Pool)
		if pool == nil || pool.ObjectionTo("") != nil {
			for _, c := range b.claims {
				as.Removals.Lose(c, model.OfferingUnavailable)
			}
			continue
		}
		a := as.begin(b.claims)
		request, _ := json.Marshal(as.request(pool, a.Token, b)) // Its only raw JSON has been decoded before.
		a.Request = string(request)
		a.introduction.needed = pool.Introduces()
		if _, prepares := as.Cloud.(cloud.Preparer); prepares {
			a.stage = preparing
		}
	}
}

func (as *Attempts) request(pool *inventory.Pool, token string, b *batch) cloud.LaunchRequest {
	request := cloud.LaunchRequest{
		Token: token, Pool: pool.Cloud, Count: len(b.claims), Introduce: pool.Introduces(),
		Choices: []cloud.Choice{market.Choice(b.claims[0].Key())},
		Labels:  map[string]string{},
		Taints:  market.CloudTaints(slices.Concat(pool.Spec.Taints, pool.Spec.StartupTaints)),
	}
	for _, key := range b.alternatives[:min(len(b.alternatives), mostChoices-1)] {
		request.Choices = append(request.Choices, market.Choice(key))
	}
	maps.Copy(request.Labels, pool.Spec.Labels)
	maps.Copy(request.Labels, b.claims[0].Spec.Labels)
	request.Labels[model.LabelPool] = pool.Name
	if dialect, able := as.Cluster.(adapter.Dialect); able {
		maps.Copy(request.Labels, dialect.LaunchLabels(pool.NodePool))
	}
	for _, t := range as.JoinTaints {
		request.Taints = append(request.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	return request
}
