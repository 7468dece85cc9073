// Package explain says why a pod cannot run, and what would help.
//
// Begin with Explainer.Pods. Each pool's offers pass through one filter after another, as nodes do in
// kube-scheduler, and the pool whose offers get furthest is the one to report.
package explain

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// Explainer answers for a draft as it stands, and leaves it unchanged.
type Explainer struct {
	draft *draft.Draft
	state *fit.State
}

// New returns the explainer of a draft.
func New(d *draft.Draft) *Explainer { return &Explainer{draft: d, state: d.State} }

// Barred returns why nothing may be bought for a pod, whatever is on offer, or nil.
func Barred(pod *model.Pod) *model.Blocker {
	if pod.Refused != nil || pod.Shape.Unmodelled == "" {
		return pod.Refused
	}
	return &model.Blocker{
		Reason: model.NotModelled, Object: "pod/" + pod.Name,
		Detail: "uses " + pod.Shape.Unmodelled + ", which Neap cannot reason about",
		Remedy: "provide its nodes through a pool of fixed size",
	}
}

// Pods says why each of the pods has no node.
func (e *Explainer) Pods(pods []*model.Pod) map[*model.Pod]model.Blocker {
	causes := make(map[*model.Pod]model.Blocker, len(pods))
	for _, b := range e.draft.Placer.Batches(pods) {
		cause := e.furthest(b.Class).Blocker
		if slices.ContainsFunc(e.state.Nodes(), func(n *fit.Node) bool { return e.state.LacksOnlyStandIns(b.Class, n) }) {
			cause.Detail += "; the machines are full only by the stand-ins for missing requests, so the scheduler may still start it on one"
		}
		for _, pod := range b.Pods {
			causes[pod] = cause
		}
	}
	return causes
}

// Pools says, for each pool that cannot take one more pod like this, why not.
func (e *Explainer) Pools(pod *model.Pod) []model.Blocker {
	var blockers []model.Blocker
	for _, pool := range e.draft.Snap.Pools {
		if v := e.judge(pool, e.state.ClassOf(pod)); v.stage != passed {
			blockers = append(blockers, v.Blocker)
		}
	}
	return blockers
}

// Pool says what stands between one pool and a pod. If nothing does, it blames the limits that other waiting work uses up.
func (e *Explainer) Pool(pool *model.Pool, pod *model.Pod) model.Blocker {
	return e.judge(pool, e.state.ClassOf(pod)).Blocker
}

// Limited reports whether one of the pods could have a machine, but for a limit or for where other pods are.
func (e *Explainer) Limited(pods []*model.Pod) bool {
	return slices.ContainsFunc(e.draft.Placer.Batches(pods), func(b *place.Batch) bool { return e.furthest(b.Class).stage >= wrongNeighbours })
}

// furthest returns the verdict of the pool that gets furthest with the class.
func (e *Explainer) furthest(c *fit.Class) verdict {
	if cause := e.storage(c.Shape); cause != nil {
		return verdict{*cause, noStorage}
	}
	best := verdict{model.Blocker{Reason: model.NoOfferingFits, Detail: "there is no pool to buy from", Remedy: "create a NodePool"}, noPools}
	pools := e.draft.Snap.Pools
	for _, pool := range pools {
		v := e.judge(pool, c)
		if len(pools) > 1 && v.stage > noOfferings && v.stage < notOnSale {
			v.Detail += " (pool " + pool.Name + ")"
		}
		if v.stage > best.stage {
			best = v
		}
	}
	return best
}

// judge says how far a pool gets with a class. Where the machines that it has agreed to cannot be
// had, and others could, it says that too: to agree is often the easier remedy.
func (e *Explainer) judge(pool *model.Pool, c *fit.Class) verdict {
	if pool.Deleted {
		return verdict{model.Blocker{
			Reason: model.NoOfferingFits, Object: "nodepool/" + pool.Name, Detail: "pool " + pool.Name + " has been deleted, and buys nothing",
			Remedy: "create it again, or another",
		}, noOfferings}
	}
	q := query{state: e.state, catalog: e.draft.Catalog(), pool: pool, class: c}
	v, _ := q.filter(func(pr *supply.Profile) bool { return e.state.MissingConsent(c.Consent, pr.Machine) == "" })
	if v.stage < notAgreed || v.stage == passed || !pool.ArchOnRequest && !pool.SpotOnRequest {
		return v
	}
	o := q.withLeastConsent()
	if o == nil {
		return v
	}
	if v.stage == notAgreed {
		return q.lacksConsent(o)
	}
	machines, remedy := q.unagreed(o)
	v.Detail += "; " + machines + " machines would do, but it has not asked for those"
	if v.Remedy != "" {
		remedy = v.Remedy + "; or " + remedy
	}
	v.Remedy = remedy
	return v
}
