// Package poolstatus works out the status of each pool, and publishes it where the orchestrator has a place for it.
package poolstatus

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/due"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Reporter makes reports. That looks at every node and offering, so it is done far less often than the loop ticks.
type Reporter struct {
	Turn      *effect.Turn
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Backoffs  *backoff.Backoffs
	Supply    *supply.Supply
	Finder    *due.Finder
	Settings  *model.Settings
	// Publisher is nil if reports are to stay in the process.
	Publisher adapter.Publisher

	// latest was made at that time, from that basis.
	latest Report
	at     time.Time
	basis  basis
	// published is by the name of the pool.
	published map[string]*published
}

// Report is the pools at one moment. It is immutable.
type Report struct {
	// Pools has each pool's status by name.
	Pools map[string]v1alpha1.NodePoolStatus
	// Groups are those that exist or are being created.
	Groups []*model.Group
	// Avoided lists the offerings and groups that are backed off.
	Avoided []model.Key
}

// basis is that by whose change a report is worth making again early.
type basis struct {
	nodes uint64
	plan  *model.Plan
	stale string
}

// published is the status that the orchestrator has for the pool with that UID.
type published struct {
	gate   pace.Gate
	uid    string
	status v1alpha1.NodePoolStatus
}

// Step returns the latest report, and first makes a new one if that is due. It is given the latest scan's plan, or nil,
// and why the engine does not trust what it sees, or "".
func (r *Reporter) Step(scanned *model.Plan, stale string) Report {
	timers := &r.Turn.Timers
	now := basis{nodes: r.Fleet.NodesRevision(), plan: scanned, stale: stale}
	soonest := pace.Stretch(min(timers.Poll, timers.Scan), r.Fleet.Pods())
	if r.Turn.Past(r.at, timers.Resync) || now != r.basis && r.Turn.Past(r.at, soonest) {
		r.at = r.Turn.Now
		r.basis = now
		r.latest = r.report(scanned)
	}
	return r.latest
}

func (r *Reporter) report(scanned *model.Plan) Report {
	supply := r.Inventory.Market().Supply(r.Turn.Now)
	report := Report{
		Pools:   map[string]v1alpha1.NodePoolStatus{},
		Groups:  slices.DeleteFunc(slices.Clone(supply.Groups), func(g *model.Group) bool { return g.State == model.GroupTheoretical }),
		Avoided: r.Backoffs.Offerings(),
	}
	byPool := map[string][]*model.Node{}
	for _, n := range r.Fleet.Nodes() {
		byPool[n.Pool] = append(byPool[n.Pool], n)
	}
	for _, terms := range supply.Pools {
		p := newPool(r.Inventory.Pool(terms.Name), terms, byPool[terms.Name])
		if p.Pool == nil || p.Deleted() && len(p.nodes) == 0 {
			continue
		}
		status := v1alpha1.NodePoolStatus{
			Nodes: int32(len(p.nodes)), HourlyCost: strconv.FormatFloat(HourlyCost(p.nodes), 'f', 3, 64), Resources: market.ResourceList(p.total),
			Conditions: r.conditions(p, supply.Offerings, scanned),
		}
		report.Pools[p.Name] = status
		r.publish(p.Pool, status)
	}
	return report
}

// pool is one pool, with its terms in the market and what it has.
type pool struct {
	*inventory.Pool
	terms *model.Pool
	// nodes are sorted by name, and total is their allocatable.
	nodes []*model.Node
	total model.Resources
}

func newPool(p *inventory.Pool, terms *model.Pool, nodes []*model.Node) pool {
	total := model.Resources{}
	for _, n := range nodes {
		total.Add(n.Allocatable, 1)
	}
	maps.DeleteFunc(total, func(_ model.Resource, amount int64) bool { return amount == 0 || amount >= model.Unlimited })
	return pool{Pool: p, terms: terms, nodes: nodes, total: total}
}

// HourlyCost is the bill for those of the nodes that have a price.
func HourlyCost(nodes []*model.Node) (cost float64) {
	for _, n := range nodes {
		if !n.Unpriced {
			cost += n.Price
		}
	}
	return cost
}

func (r *Reporter) publish(p *inventory.Pool, status v1alpha1.NodePoolStatus) {
	if r.Publisher == nil || p.Deleted() {
		return
	}
	if r.published == nil {
		r.published = map[string]*published{}
	}
	last := r.published[p.Name]
	if last == nil || last.uid != string(p.UID) {
		last = &published{uid: string(p.UID)}
		r.published[p.Name] = last
	}
	if r.Turn.Open(&last.gate) && !same(last.status, status) {
		call := &sendStatus{published: last, publisher: r.Publisher, pool: p.Name, status: status, copy: *status.DeepCopy()}
		r.Turn.Ask(effect.Request{Name: "cluster.Report", Object: "nodepool/" + p.Name, Gate: &last.gate, Call: call})
	}
}

func same(a, b v1alpha1.NodePoolStatus) bool {
	return a.Nodes == b.Nodes && a.HourlyCost == b.HourlyCost && slices.Equal(a.Conditions, b.Conditions) &&
		maps.EqualFunc(a.Resources, b.Resources, resource.Quantity.Equal)
}

type sendStatus struct {
	published *published
	publisher adapter.Publisher
	pool      string
	// status is shared with a Report, so the orchestrator is given a copy.
	status v1alpha1.NodePoolStatus
	copy   v1alpha1.NodePoolStatus
}

func (s *sendStatus) Run(ctx context.Context) error {
	return effect.Ignore(s.publisher.Report(ctx, s.pool, s.copy), adapter.ErrGone)
}

func (s *sendStatus) Finish(err error) {
	if err == nil {
		s.published.status = s.status
	}
}
