package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
)

// beginAudit compares the store with memory, when that is due or someone has deleted a claim.
func (cs *Claims) beginAudit() {
	live := func(name string) bool { return cs.byName[name] != nil && !cs.byName[name].dropped }
	if watcher, able := cs.ledger.store.(adapter.ClaimWatcher); able && slices.ContainsFunc(watcher.DeletedClaims(), live) {
		cs.audit.Next = cs.turn.Now
	}
	if !cs.turn.Open(&cs.audit) {
		return
	}
	call := &audit{claims: cs, fence: cs.ledger.fence, writes: make(map[string]int, len(cs.all))}
	for _, c := range cs.all {
		call.writes[c.Name] = c.copy.writes
	}
	cs.audit.Next = cs.turn.Now.Add(cs.turn.Timers.Audit)
	cs.turn.Ask(effect.Request{Name: "store.Claims", Object: "claims", Gate: &cs.audit, Call: call})
}

// audit finds where the store has strayed from memory, and puts it right: a claim that someone
// deleted is stored again, and one that a deposed leader slipped in is deleted.
type audit struct {
	claims *Claims
	fence  *Fence
	// writes is how often each claim had been written when the audit began.
	writes map[string]int
	stored []*v1alpha1.NodeClaim
}

func (a *audit) Run(ctx context.Context) (err error) {
	a.stored, err = readClaims(ctx, a.fence.store)
	if err != nil {
		return err
	}
	// The term is checked last, so that no version in the list is a successor's.
	return a.fence.Check(ctx)
}

func (a *audit) Finish(err error) {
	cs := a.claims
	cs.auditErr = err
	if err != nil {
		return
	}
	versions := make(map[string]string, len(a.stored))
	for _, s := range a.stored {
		versions[s.Name] = s.ResourceVersion
		if _, known := a.writes[s.Name]; !known && cs.byName[s.Name] == nil {
			cs.add(&Claim{NodeClaim: v1alpha1.NodeClaim{ObjectMeta: *s.ObjectMeta.DeepCopy()}, dropped: true})
		}
	}
	for _, c := range cs.all {
		// The list says nothing of a claim that has been written since it began.
		if before, known := a.writes[c.Name]; known && before == c.copy.writes && !c.copy.gate.Busy() {
			c.foundAt(versions[c.Name])
		}
	}
}

// foundAt takes in the version of the store's copy, which is "" if there is none.
func (c *Claim) foundAt(version string) {
	c.copy.conflicted = false
	if version == c.ResourceVersion {
		return
	}
	if version == "" && !c.dropped {
		// Whoever deleted it most likely wanted to be rid of its node.
		c.Tell(effect.ClaimRestored, "", "claim %s was deleted, and is stored again, as deleting a claim removes no machine; to replace the node, run: neap retire node/%s",
			c.Name, cmp.Or(c.Status.Node, "NAME"))
	}
	c.ResourceVersion = version
	c.UID = ""
	c.copy.behind = true
	c.Wake()
}

// readClaims reads all claims, sorted by name.
func readClaims(ctx context.Context, store adapter.Store) ([]*v1alpha1.NodeClaim, error) {
	stored, err := store.Claims(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range stored {
		if c.Spec.Format > v1alpha1.ClaimFormat {
			return nil, fmt.Errorf("claim %s has format %d, from a later release of Neap", c.Name, c.Spec.Format)
		}
	}
	return slices.SortedFunc(slices.Values(stored), func(a, b *v1alpha1.NodeClaim) int { return cmp.Compare(a.Name, b.Name) }), nil
}
