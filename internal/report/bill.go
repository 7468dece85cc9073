package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Change is what a plan does to some nodes. Costs are by the hour.
type Change struct {
	NodesBefore, NodesAfter int
	Before, After           float64
	Evictions               int
}

// Saving is negative for an increase. Sums of the same prices in another order differ in their last bits.
func (c Change) Saving() float64 { return math.Round((c.Before-c.After)*1e9) / 1e9 }

func (c *Change) add(other Change) {
	c.NodesBefore += other.NodesBefore
	c.NodesAfter += other.NodesAfter
	c.Before += other.Before
	c.After += other.After
	c.Evictions += other.Evictions
}

// PoolChange is that of one pool, and of each kind of machine in it.
type PoolChange struct {
	Name string
	Change
	Kinds []KindChange
}

// KindChange is that of one instance type on one kind of terms.
type KindChange struct {
	InstanceType string
	CapacityType model.CapacityType
	Change
}

// Bill is what a plan does to the cost of a cluster.
type Bill struct {
	// Change is that of all the pools.
	Change
	Pools []PoolChange
	// Others are the nodes that no pool owns, which stay. Their cost is an estimate.
	Others Change
}

// Whole is the change to the whole cluster.
func (b Bill) Whole() Change {
	whole := b.Change
	whole.add(b.Others)
	return whole
}

// Percent is the saving as a share of the whole cluster's cost. Work may have moved to nodes that no pool owns, so they count.
func (b Bill) Percent() string {
	percent := 100 * b.Saving() / b.Whole().Before
	if percent < 0.5 {
		return "under 1%"
	}
	// To round up to 100 would say that nothing is left.
	return fmt.Sprintf("%.0f%%", min(percent, max(99, math.Floor(percent))))
}

// BillOf sums up the plan of a snapshot.
func BillOf(s *model.Snapshot, plan *model.Plan) Bill {
	var bill Bill
	kinds := map[string]map[model.Key]*Change{}
	count := func(pool string, key model.Key, change Change) {
		key = model.Key{InstanceType: cmp.Or(key.InstanceType, key.Group, "unknown"), CapacityType: key.CapacityType}
		if kinds[pool] == nil {
			kinds[pool] = map[model.Key]*Change{}
		}
		kinds[pool][key] = cmp.Or(kinds[pool][key], &Change{})
		kinds[pool][key].add(change)
	}
	removed := map[string]bool{}
	for _, removal := range plan.Remove {
		removed[removal.Node] = true
	}
	for _, node := range s.Nodes {
		switch {
		case node.Pool == "":
			price := market.Estimate(&node.Machine)
			bill.Others.add(Change{NodesBefore: 1, NodesAfter: 1, Before: price, After: price})
		case removed[node.Name]:
			count(node.Pool, node.Key(), Change{NodesBefore: 1, Before: node.Price, Evictions: node.CountWork()})
		default:
			count(node.Pool, node.Key(), Change{NodesBefore: 1, NodesAfter: 1, Before: node.Price, After: node.Price})
		}
	}
	for _, launch := range plan.Launch {
		count(launch.Pool, launch.Key, Change{NodesAfter: 1, After: launch.Price})
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		pool := poolChange(name, kinds[name])
		bill.add(pool.Change)
		bill.Pools = append(bill.Pools, pool)
	}
	slices.SortStableFunc(bill.Pools, func(a, b PoolChange) int { return cmp.Compare(b.Saving(), a.Saving()) })
	return bill
}

func poolChange(name string, kinds map[model.Key]*Change) PoolChange {
	pool := PoolChange{Name: name}
	for key, change := range kinds {
		pool.Kinds = append(pool.Kinds, KindChange{InstanceType: key.InstanceType, CapacityType: key.CapacityType, Change: *change})
	}
	slices.SortFunc(pool.Kinds, func(a, b KindChange) int {
		return cmp.Or(cmp.Compare(b.Before, a.Before), cmp.Compare(b.After, a.After), cmp.Compare(a.InstanceType, b.InstanceType), cmp.Compare(a.CapacityType, b.CapacityType))
	})
	for _, kind := range pool.Kinds {
		pool.add(kind.Change)
	}
	return pool
}
