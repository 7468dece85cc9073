package store

import (
	"context"
	"errors"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
)

// storedPods bounds the pods that a claim names, to keep it within every store's limit of size.
const storedPods = 250

// storedCopy is how the store's copy of a claim stands to the claim.
type storedCopy struct {
	gate pace.Gate
	// behind says that the claim has changed since the latest write began.
	behind bool
	// conflicted says that the copy is not at the version that was written last. Nothing is written until an audit has found which it is.
	conflicted bool
	// writes counts finished writes, to tell whether a list of the store is older than one.
	writes int
}

// Save writes the claims that have changed, deletes those that are dropped, and lets those sleep that are at rest.
// atRest reports whether only a change of the claim or its node, or a new listing, can call for a step.
func (cs *Claims) Save(atRest func(*Claim) bool) {
	cs.beginAudit()
	for _, c := range cs.awake {
		switch {
		case c.Is(v1alpha1.Ready) && c.Stored() && atRest(c):
			c.awake = false
		case c.copy.conflicted, !cs.turn.Open(&c.copy.gate):
		case c.dropped && c.ResourceVersion == "":
			delete(cs.byName, c.Name)
			c.awake = false
		case c.dropped:
			cs.delete(c)
		case c.copy.behind:
			cs.put(c)
		}
	}
	cs.awake = slices.DeleteFunc(cs.awake, func(c *Claim) bool { return !c.awake })
	if len(cs.all) > len(cs.byName) {
		cs.all = slices.DeleteFunc(cs.all, func(c *Claim) bool { return c.dropped && !c.awake })
	}
}

func (cs *Claims) put(c *Claim) {
	wanted := c.DeepCopy()
	wanted.Status.Pods = wanted.Status.Pods[:min(len(wanted.Status.Pods), storedPods)]
	c.copy.behind = false
	cs.turn.Ask(effect.Request{
		Name: "store.PutClaim", Object: c.Object(), Gate: &c.copy.gate,
		// No version stands between a deposed leader and a new claim, or one that its successor has had no cause to write.
		Fenced: wanted.ResourceVersion == "" || c.Closing(),
		Call:   &putClaim{claim: c, store: cs.ledger.store, wanted: wanted},
	})
}

type putClaim struct {
	claim          *Claim
	store          adapter.Store
	wanted, stored *v1alpha1.NodeClaim
}

func (p *putClaim) Run(ctx context.Context) (err error) {
	p.stored, err = p.store.PutClaim(ctx, p.wanted)
	return err
}

func (p *putClaim) Finish(err error) {
	c := p.claim
	if err == nil {
		c.ResourceVersion = p.stored.ResourceVersion
		c.UID = p.stored.UID
	} else {
		c.copy.behind = true
	}
	c.all.wrote(c, err)
}

func (cs *Claims) delete(c *Claim) {
	cs.turn.Ask(effect.Request{
		Name: "store.DeleteClaim", Object: c.Object(), Gate: &c.copy.gate, Fenced: true,
		Call: &deleteClaim{claim: c, store: cs.ledger.store, unwanted: c.DeepCopy()},
	})
}

type deleteClaim struct {
	claim    *Claim
	store    adapter.Store
	unwanted *v1alpha1.NodeClaim
}

func (d *deleteClaim) Run(ctx context.Context) error { return d.store.DeleteClaim(ctx, d.unwanted) }

func (d *deleteClaim) Finish(err error) {
	if err == nil {
		d.claim.ResourceVersion = ""
	}
	d.claim.all.wrote(d.claim, err)
}

func (cs *Claims) wrote(c *Claim, err error) {
	c.copy.writes++
	if errors.Is(err, adapter.ErrConflict) || errors.Is(err, adapter.ErrGone) {
		c.copy.conflicted = true
		c.copy.gate.Next = cs.turn.Now
		cs.audit.Next = cs.turn.Now
	}
}
