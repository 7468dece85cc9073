package due

import (
	"context"
	"errors"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// drift is what the provider has said of how machines differ from those that it would start today.
type drift struct {
	gate pace.Gate
	// catalogReads is the inventory's count when the gate was last set. A new catalog may mean a new image, so it opens the gate.
	catalogReads int
	// answers has no dropped claim.
	answers map[*store.Claim]string
}

// drifted says how a machine differs from what its pool would start today, or returns "".
func (f *Finder) drifted(c *store.Claim, p *inventory.Pool, requirements model.Selector) string {
	// A label that the node lacks says nothing: the orchestrator may have no place for it.
	broken := func(r model.Requirement) bool {
		_, has := c.Node.Labels[r.Key]
		return has && !r.Matches(c.Node.Labels)
	}
	switch {
	case c.Status.Notice != nil:
		return "the cloud has sent a notice of kind " + c.Status.Notice.Kind
	case f.drift.answers[c] != "":
		return f.drift.answers[c]
	case c.Spec.Group != "":
		// The pool does not set a group's machines up, so a new one would be no different.
		return ""
	case c.Spec.PoolHash != "" && c.Spec.PoolHash != p.Hash:
		return "its pool's labels, annotations, taints or node class have changed"
	case !c.Spec.Found && slices.ContainsFunc(requirements, broken):
		return "it no longer meets its pool's requirements"
	}
	return ""
}

// askDrift asks the provider about every machine that it started from a node class or a group, and every adopted one that it gives a revision.
func (f *Finder) askDrift() {
	d := &f.drift
	if d.catalogReads != f.Inventory.CatalogReads() {
		d.catalogReads = f.Inventory.CatalogReads()
		d.gate.Next = f.Turn.Now
	}
	drifter, able := f.Cloud.(cloud.Drifter)
	if !able || !f.Turn.Open(&d.gate) {
		return
	}
	call := &askDrift{finder: f, drifter: drifter}
	for _, c := range f.Claims.All() {
		p := f.Inventory.Pool(c.Spec.Pool)
		instance := &c.Machine.Instance
		traceable := instance.Token != "" || instance.Group != "" || instance.Revision != ""
		if c.Is(v1alpha1.Ready) && p != nil && p.Objection == nil && traceable {
			call.questions = append(call.questions, question{claim: c, pool: p.Cloud, instance: *instance})
		}
	}
	if len(call.questions) == 0 {
		return
	}
	d.gate.Next = f.Turn.Now.Add(f.Turn.Timers.Catalog)
	f.Turn.Ask(effect.Request{Name: "cloud.Drift", Object: "cluster", Gate: &d.gate, Call: call})
}

type askDrift struct {
	finder    *Finder
	drifter   cloud.Drifter
	questions []question
}

type question struct {
	claim    *store.Claim
	pool     cloud.Pool
	instance cloud.Instance
	// answer stays "" if the question fails: nothing is replaced on a failed read.
	answer string
}

func (a *askDrift) Run(ctx context.Context) (failure error) {
	for i, q := range a.questions {
		answer, err := a.drifter.Drift(ctx, q.pool, q.instance)
		if err == nil {
			a.questions[i].answer = answer
		} else if effect.Ignore(err, errors.ErrUnsupported, cloud.ErrNotFound) != nil {
			failure = err
		}
	}
	return failure
}

func (a *askDrift) Finish(err error) {
	f := a.finder
	if err != nil {
		f.drift.catalogReads = f.Inventory.CatalogReads()
	}
	for _, q := range a.questions {
		if f.drift.answers[q.claim] == q.answer {
			continue
		}
		f.Scan.Wake()
		if !q.claim.Dropped() {
			f.drift.answers[q.claim] = q.answer
		}
	}
}
