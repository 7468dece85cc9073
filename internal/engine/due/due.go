// Package due finds the nodes that must be replaced: those that are unhealthy, retired, drifted or expired.
// It only says so. The next plan replaces them, within budgets and protections.
package due

import (
	"fmt"
	"hash/fnv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Parts are what a Finder works with.
type Parts struct {
	Turn      *effect.Turn
	Cloud     cloud.Provider
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Backoffs  *backoff.Backoffs
	Scan      *pace.Scan
}

// Finder looks the fleet over before each scan.
type Finder struct {
	Parts
	drift drift
	// tookOver is when this leader's term began.
	tookOver time.Time
	// halts are those of the latest Step.
	halts []model.Halt
}

// New returns a finder that has found nothing yet.
func New(parts Parts) *Finder {
	f := &Finder{Parts: parts, drift: drift{answers: map[*store.Claim]string{}}}
	parts.Claims.OnDrop(func(c *store.Claim) { delete(f.drift.answers, c) })
	return f
}

// Resume notes when this leader took over.
func (f *Finder) Resume(at time.Time) { f.tookOver = at }

// Halts returns what stops removals in each pool, as of the latest Step.
func (f *Finder) Halts() []model.Halt { return f.halts }

// Step tells the fleet which nodes are due, and works out the halts.
func (f *Finder) Step() {
	f.askDrift()
	health := f.takeHealth()
	requirements := map[string]model.Selector{}
	f.halts = nil
	for _, p := range f.Inventory.Pools() {
		requirements[p.Name] = market.Selector(p.NodePool)
		f.halts = append(f.halts, f.haltsOf(p)...)
		f.halts = append(f.halts, health.halts(p.Name)...)
	}
	for _, m := range f.Fleet.Members() {
		n := f.Fleet.ShowMember(m)
		c := f.Fleet.ClaimOf(m.Node)
		due, why := f.judge(n, c, health, requirements[n.Pool])
		if c != nil {
			f.trackGrace(c, m.Due(), due)
		}
		if due == m.Due() {
			continue
		}
		f.Fleet.SetDue(m, due)
		if due != "" {
			f.Turn.Log.Info("a node is due for replacement", "object", "node/"+n.Name, "pool", n.Pool, "reason", due, "detail", why)
		}
	}
}

// judge says why a node must be replaced, or returns "". The claim is nil if it has none.
func (f *Finder) judge(n *model.Node, c *store.Claim, health health, requirements model.Selector) (due model.Reason, why string) {
	p := f.Inventory.Pool(n.Pool)
	if p == nil || c == nil && !f.Inventory.Shadow || c != nil && c.Coming() {
		return "", ""
	}
	if fault := health.beyondToleration(n); fault != "" && repairs(p) && health.repairable(n.Pool) {
		return model.Unhealthy, fault
	}
	if n.Retiring {
		return model.Retired, "an operator has retired or deleted it"
	}
	if p.Deleted() {
		return "", ""
	}
	if c != nil {
		if difference := f.drifted(c, p, requirements); difference != "" {
			return model.Drifted, difference
		}
	}
	if f.expired(n, p) {
		return model.Expired, "it has reached its pool's expireAfter"
	}
	return "", ""
}

// trackGrace starts and stops the grace of a node that is due.
func (f *Finder) trackGrace(c *store.Claim, was, due model.Reason) {
	if due == model.Retired && was != due {
		c.Tell(effect.Retiring, due, "an operator has retired or deleted the node: it takes no new work, and goes once its budgets and protections allow")
	}
	rules := f.Inventory.Disruption(c.Spec.Pool)
	running := !c.Status.DueSince.IsZero()
	// A new leader hears of drift only once it has asked the provider.
	certain := was != "" || f.Turn.Past(f.tookOver, 2*f.Turn.Timers.Catalog)
	switch {
	case !running && rules.HasGrace(due):
		c.Status.DueSince = metav1.NewMicroTime(f.Turn.Now)
		c.Touch()
	case running && due == "" && certain && c.Is(v1alpha1.Ready):
		c.Status.DueSince = metav1.MicroTime{}
		c.Touch()
	}
}

func (f *Finder) haltsOf(p *inventory.Pool) []model.Halt {
	unknown := func(detail string) []model.Halt {
		return []model.Halt{{Pool: p.Name, Cause: model.Blocker{Reason: model.StateUnknown, Object: "nodepool/" + p.Name, Detail: detail}}}
	}
	switch catalog := f.Inventory.Catalog(p.Name); {
	case p.Deleted() && !f.Turn.Past(p.DeletedAt, f.Turn.Timers.Missing):
		return unknown("was deleted a moment ago, and may come back")
	case p.Deleted():
		return nil
	case p.Objection != nil:
		return unknown(p.Objection.Detail)
	case catalog != nil && catalog.Err != nil:
		return unknown(fmt.Sprint("has a catalog that cannot be read: ", catalog.Err))
	}
	if cause := f.Backoffs.Replacements(p.Name); cause != nil {
		return []model.Halt{
			{Pool: p.Name, For: model.Drifted, Cause: *cause},
			{Pool: p.Name, For: model.Expired, Cause: *cause},
			{Pool: p.Name, For: model.Retired, Cause: *cause},
		}
	}
	return nil
}

// expired takes up to a tenth off each node's life. The jitter comes from the name, so a restart keeps it.
func (f *Finder) expired(n *model.Node, p *inventory.Pool) bool {
	after := p.Spec.Disruption.ExpireAfter
	if after == nil || after.Duration.Duration <= 0 || n.Created.IsZero() {
		return false
	}
	life := after.Duration.Duration
	h := fnv.New32a()
	h.Write([]byte(n.Name))
	return f.Turn.Past(n.Created, life-life/10_000*time.Duration(h.Sum32()%1000))
}
