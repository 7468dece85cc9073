package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// storedPods bounds the pods that a claim names, to keep it within every store's limit of size.
const storedPods = 250

// claim is a NodeClaim as the engine wants it, with what need not survive a restart.
// It is changed in memory and stored behind; an effect that rests on a change waits for stored.
type claim struct {
	v1alpha1.NodeClaim

	write             gate
	dirty, conflicted bool
	dropped, awake    bool
	// writes counts finished writes, to tell whether a list of the store is older than one.
	writes int

	// act serialises the effects on the claim's node and machine.
	act gate
	// node is the claim's node in the latest view, and shown the claim as plans see it.
	node, shown *model.Node
	// offered is what the machine was expected to be.
	offered      model.Machine
	alternatives []model.Key
	born         time.Time

	instanceState
	nodeState
}

// instanceState is what is known of a claim's machine.
type instanceState struct {
	lookup gate
	// instance is zero until the cloud has listed the machine, or found it by id.
	instance cloud.Instance
	// listedAt is when the latest list that held the machine began.
	listedAt     time.Time
	notFound     int
	terminatedAt time.Time
	gone         bool
	drift        string
}

// nodeState is what is known of a claim's node.
type nodeState struct {
	// mark is what the engine wrote at markedAt, which the view may not show yet.
	mark     model.Mark
	markedAt time.Time
	// upAt is when the node was first seen ready, and steeredAt when it was fit to open.
	upAt, steeredAt time.Time
	// admitted says that all the pods now planned for the node have been sent their admission, and refused that one failed.
	admitted, refused bool
	// earmarked says that the hold lets in the pods planned for the node.
	earmarked bool
	// spare says that the node's work has room elsewhere, as of the latest scan.
	spare bool
	// role is the node's part in the latest leg of steered pods.
	role role
	// charged has the UIDs of the pods whose eviction from the node counts against their ration.
	charged map[string]bool
	// readyAt is when a new node was opened to work.
	readyAt time.Time
	// watched is the latest state of the node that was looked at.
	watched      *model.Node
	labelled     bool
	missingSince time.Time
	// recorded is the change of the ledger that counts the node's removal against budgets.
	recorded int
	// finalize paces the setting of the node's finalizer.
	finalize gate
}

func (c *claim) stored() bool { return !c.dirty && !c.write.busy }

func (c *claim) is(phase v1alpha1.Phase) bool { return !c.dropped && c.Status.Phase == phase }

// coming reports whether the machine is on its way in.
func (c *claim) coming() bool {
	return c.is(v1alpha1.Requested) || c.is(v1alpha1.Launched) || c.is(v1alpha1.Registered)
}

// up reports whether the machine has become a node that is ready, though it may still be held.
func (c *claim) up() bool { return !c.readyAt.IsZero() || c.node != nil && c.node.State == model.Ready }

func (c *claim) key() model.Key {
	return model.Key{InstanceType: c.Spec.InstanceType, Zone: c.Spec.Zone, CapacityType: model.CapacityType(c.Spec.CapacityType), Group: c.Spec.Group}
}

func (c *claim) object() string {
	if c.node != nil {
		return "node/" + c.node.Name
	}
	return "nodeclaim/" + c.Name
}

// machine describes the claim's machine to people.
func (c *claim) machine() string {
	text := strings.TrimSpace(c.Spec.CapacityType + " " + cmp.Or(c.Spec.InstanceType, "machine"))
	if c.Spec.Zone != "" {
		text += " in " + c.Spec.Zone
	}
	if c.Spec.Group != "" {
		text += " of group " + c.Spec.Group
	}
	return text
}

// claims is every claim. While the engine holds the ledger, this is the truth and the store its copy.
type claims struct {
	// all is in order of creation. Dropped claims stay until the store is rid of them.
	all []*claim
	// awake are those that a tick must look at: all but the ready ones to which nothing has happened.
	awake      []*claim
	byName     map[string]*claim
	byInstance map[string]*claim

	sync gate
	err  error
}

func newClaims() claims {
	return claims{byName: map[string]*claim{}, byInstance: map[string]*claim{}}
}

func (cs *claims) add(c *claim) {
	cs.all = append(cs.all, c)
	cs.byName[c.Name] = c
	cs.wake(c)
	if c.Status.ProviderID != "" {
		cs.byInstance[c.Status.ProviderID] = c
	}
}

func (cs *claims) live(name string) bool { return cs.byName[name] != nil && !cs.byName[name].dropped }

func (cs *claims) wake(c *claim) {
	if !c.awake && cs.byName[c.Name] == c {
		cs.awake = append(cs.awake, c)
		c.awake = true
	}
}

// atRest reports whether only a change of the claim or its node, or a new listing, can call for a step.
func (e *Engine) atRest(c *claim) bool {
	return c.is(v1alpha1.Ready) && c.stored() && !c.act.busy && c.Status.Notice == nil && c.Status.Replaces == "" &&
		c.node != nil && c.node == c.watched && c.markedAt.IsZero() && c.node.Mark == c.wantedMark() && !e.inDoubt(c) && !e.lacksFinalizer(c)
}

func (e *Engine) newClaim(pool string, key model.Key, phase v1alpha1.Phase) *claim {
	prefix := strings.Trim(fmt.Sprintf("%.40s", strings.ReplaceAll(pool, ".", "-")), "-")
	c := &claim{born: e.now}
	c.Name = prefix + "-" + e.newID(10)
	c.Spec = v1alpha1.NodeClaimSpec{
		Format: v1alpha1.ClaimFormat, Pool: pool, Group: key.Group,
		InstanceType: key.InstanceType, Zone: key.Zone, CapacityType: string(key.CapacityType),
	}
	if spec := e.inventory.pools[pool]; spec != nil && !spec.retired() {
		c.Spec.PoolHash = spec.hash
	}
	e.claims.add(c)
	e.enter(c, phase)
	return c
}

// touch notes a change that is to be stored.
func (e *Engine) touch(c *claim) {
	c.dirty = true
	e.reshow(c)
}

func (e *Engine) enter(c *claim, phase v1alpha1.Phase) {
	c.Status.Phase = phase
	c.Status.Since = metav1.NewMicroTime(e.now)
	c.Status.Attempt = nil
	c.Status.AwaitsGroup = false
	e.touch(c)
}

// drop ends a claim. Its machine, if it has one, is left as it is.
func (e *Engine) drop(c *claim) {
	c.dropped = true
	delete(e.claims.byInstance, c.Status.ProviderID)
	e.reshow(c)
	// What the claim held of a limit is free again.
	e.growth.urgent = e.growth.urgent || len(e.demand.unschedulable) > 0
}

// bind gives a claim its machine.
func (e *Engine) bind(c *claim, instance cloud.Instance) {
	delivered := market.Key(instance.Choice)
	c.Spec.InstanceType = cmp.Or(delivered.InstanceType, c.Spec.InstanceType)
	c.Spec.Zone = cmp.Or(delivered.Zone, c.Spec.Zone)
	c.Spec.CapacityType = cmp.Or(string(delivered.CapacityType), c.Spec.CapacityType)
	c.Status.ProviderID = instance.ID
	e.claims.byInstance[instance.ID] = c
	c.node = e.fleet.byInstance[instance.ID]
	c.Status.Removal = nil
	e.enter(c, v1alpha1.Launched)
	c.Spec.Price = e.show(c).Price
	if !c.Spec.Found {
		e.tell(c, MachineLaunched, "", "launched %s as %s", c.machine(), instance.ID)
	}
}

func readClaims(ctx context.Context, store Store) ([]*v1alpha1.NodeClaim, error) {
	stored, err := store.Claims(ctx)
	for _, c := range stored {
		if c.Spec.Format > v1alpha1.ClaimFormat {
			return nil, fmt.Errorf("claim %s has format %d, from a later release of Neap", c.Name, c.Spec.Format)
		}
	}
	return slices.SortedFunc(slices.Values(stored), func(a, b *v1alpha1.NodeClaim) int { return cmp.Compare(a.Name, b.Name) }), err
}

// resume takes up what an earlier leader left.
func (e *Engine) resume(stored []*v1alpha1.NodeClaim) {
	for _, s := range stored {
		c := &claim{NodeClaim: *s.DeepCopy()}
		twin := e.claims.byInstance[c.Status.ProviderID]
		switch {
		case twin != nil, !e.resumable(c):
			c.dropped = true
			c.Status.ProviderID = ""
		case c.Status.Attempt != nil:
			e.resumeAttempt(c)
		case c.is(v1alpha1.Draining):
			disrupt.Migrate(c.Status.Removal)
		}
		e.claims.add(c)
		for _, pod := range c.Status.Pods {
			e.demand.waiters[pod] = &waiter{claim: c}
			e.demand.homes[pod] = c
		}
	}
	e.claims.sync.next = e.now.Add(e.timers.Refresh)
	e.recountRemovals(e.ledger.change())
}

// recountRemovals charges budgets with the removals whose claims a crashed leader stored, but not its ledger.
func (e *Engine) recountRemovals(change int) {
	inherited := e.ledger.removals
	for _, c := range e.claims.all {
		if !c.closing() {
			continue
		}
		begun := model.PastRemoval{Pool: c.Spec.Pool, Reason: model.Reason(c.Status.Removal.Reason), At: c.Status.Since.Time}
		if begun.Reason.Planned() && !slices.ContainsFunc(inherited, func(r model.PastRemoval) bool {
			return r.Pool == begun.Pool && r.Reason == begun.Reason && !r.At.Before(begun.At)
		}) {
			e.ledger.removals = append(e.ledger.removals, begun)
			c.recorded = change
		}
	}
}

// resumable is false for a claim of which nothing can have come. Planning its work afresh is safer
// than launching it, for it may be half of a plan, or one that its leader had already given up.
func (e *Engine) resumable(c *claim) bool {
	switch status := &c.Status; status.Phase {
	case v1alpha1.Requested:
		if status.Attempt != nil {
			return slices.Contains(e.ledger.inherited, status.Attempt.Token)
		}
		return status.AwaitsGroup
	case v1alpha1.Launched, v1alpha1.Terminating:
		return status.ProviderID != "" || c.Spec.Group != ""
	case v1alpha1.Registered, v1alpha1.Ready:
		return status.ProviderID != ""
	case v1alpha1.Draining:
		return status.ProviderID != "" && status.Removal != nil
	}
	return false
}

func (e *Engine) saveClaims() {
	e.syncClaims()
	cs := &e.claims
	cs.awake = slices.DeleteFunc(cs.awake, func(c *claim) bool {
		switch {
		case e.atRest(c):
			c.awake = false
		case !c.dirty && !c.dropped, c.conflicted, !c.write.open(e.now):
		case !c.dropped:
			e.putClaim(c)
		case c.ResourceVersion != "":
			e.deleteClaim(c)
		default:
			delete(cs.byName, c.Name)
			c.awake = false
		}
		return !c.awake
	})
	if len(cs.all) > len(cs.byName) {
		cs.all = slices.DeleteFunc(cs.all, func(c *claim) bool { return c.dropped && !c.awake })
	}
}

func (e *Engine) putClaim(c *claim) {
	wanted := c.DeepCopy()
	store := e.opts.Store
	wanted.Status.Pods = wanted.Status.Pods[:min(len(wanted.Status.Pods), storedPods)]
	var stored *v1alpha1.NodeClaim
	put := func(ctx context.Context) (err error) {
		stored, err = store.PutClaim(ctx, wanted)
		return err
	}
	if wanted.ResourceVersion == "" || c.closing() {
		// No version stands between a deposed leader and a new claim, or one that its successor has had no cause to write.
		put = e.fenced(put)
	}
	c.dirty = false
	e.do(&c.write, "store.PutClaim", c.object(), put, func(err error) {
		if err == nil {
			c.ResourceVersion = stored.ResourceVersion
			c.UID = stored.UID
		}
		c.dirty = c.dirty || err != nil
		e.wrote(c, err)
	})
}

func (e *Engine) deleteClaim(c *claim) {
	unwanted := c.DeepCopy()
	store := e.opts.Store
	e.do(&c.write, "store.DeleteClaim", c.object(), e.fenced(func(ctx context.Context) error {
		return store.DeleteClaim(ctx, unwanted)
	}), func(err error) {
		if err == nil {
			c.ResourceVersion = ""
		}
		e.wrote(c, err)
	})
}

func (e *Engine) wrote(c *claim, err error) {
	c.writes++
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrGone) {
		c.conflicted, c.write.next, e.claims.sync.next = true, e.now, e.now
	}
}

// syncClaims finds where the store has strayed from memory, and puts it right: a claim that someone
// deleted is stored again, and one that a deposed leader slipped in is deleted.
func (e *Engine) syncClaims() {
	cs := &e.claims
	store := e.opts.Store
	if watcher, ok := store.(ClaimWatcher); ok && slices.ContainsFunc(watcher.DeletedClaims(), cs.live) {
		cs.sync.next = e.now
	}
	if !cs.sync.open(e.now) {
		return
	}
	writes := make(map[string]int, len(cs.all))
	for _, c := range cs.all {
		writes[c.Name] = c.writes
	}
	var stored []*v1alpha1.NodeClaim
	fence := e.ledger.fence
	cs.sync.next = e.now.Add(e.timers.Catalog)
	e.do(&cs.sync, "store.Claims", "claims", func(ctx context.Context) (err error) {
		// The term is checked last, so that no version in the list is a successor's.
		stored, err = readClaims(ctx, store)
		if err == nil {
			_, err = fence.check(ctx)
		}
		return err
	}, func(err error) {
		cs.err = err
		if err != nil {
			return
		}
		versions := make(map[string]string, len(stored))
		for _, s := range stored {
			versions[s.Name] = s.ResourceVersion
			if _, known := writes[s.Name]; !known && cs.byName[s.Name] == nil {
				cs.add(&claim{NodeClaim: v1alpha1.NodeClaim{ObjectMeta: *s.ObjectMeta.DeepCopy()}, dropped: true})
			}
		}
		for _, c := range cs.all {
			if before, known := writes[c.Name]; !known || before != c.writes || c.write.busy {
				continue
			}
			c.conflicted = false
			if !c.dropped && c.ResourceVersion != "" && versions[c.Name] == "" {
				e.tellRestored(c)
			}
			if versions[c.Name] != c.ResourceVersion {
				c.ResourceVersion = versions[c.Name]
				c.UID = ""
				c.dirty = true
				cs.wake(c)
			}
		}
	})
}

// tellRestored tells whoever deleted a claim, most likely to be rid of its node, how that is done.
func (e *Engine) tellRestored(c *claim) {
	e.tell(c, ClaimRestored, "", "claim %s was deleted, and is stored again, as deleting a claim removes no machine; to replace the node, run: neap retire node/%s",
		c.Name, cmp.Or(c.Status.Node, "NAME"))
}
