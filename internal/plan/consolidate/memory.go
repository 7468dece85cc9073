package consolidate

import (
	"hash/fnv"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
)

// memory lets a costly refusal stand from one scan to the next, while nothing that it rested on changes.
type memory struct {
	snap *model.Snapshot
	// compute is the dimension of processor time.
	compute int
	// world digests what every refusal rests on.
	world digest
	// recheckAfter is how long a refusal stands at most. Refusals are the cursor of the search, so they
	// must last until later scans have been through all other nodes.
	recheckAfter time.Duration
}

func newMemory(d *draft.Draft, candidates int) *memory {
	const least, perNode, most = 5 * time.Minute, 2 * time.Second, 2 * time.Hour
	mem := &memory{snap: d.Snap, compute: d.Placer.Compute(), recheckAfter: min(max(least, time.Duration(candidates)*perNode), most)}
	mem.world = mem.digestWorld(d.State.Nodes())
	return mem
}

// remember notes until when a node's refusal need not be worked out again, given the move that failed.
func (mem *memory) remember(c *candidate, m *move) {
	// A spare node is looked at in every scan, as its mark rests on that.
	if !mem.snap.Destination && len(m.blockers) == 0 && !m.upsets && !c.spare {
		c.basis = mem.basis(c)
		c.nextCheck = mem.snap.Now.Add(mem.recheckAfter)
	}
}

// recall repeats the earlier refusals that still stand.
func (mem *memory) recall(candidates []*candidate) {
	for _, c := range candidates {
		earlier, ok := mem.snap.History.Unremovable[c.Name]
		if ok && c.open() && !c.reason.Forced() && !mem.snap.Destination && len(earlier.Blockers) > 0 &&
			earlier.NextCheck.After(mem.snap.Now) && earlier.Basis == mem.basis(c) {
			c.remembered = true
			c.refusal = earlier.Blockers
			c.basis = earlier.Basis
			c.nextCheck = earlier.NextCheck
		}
	}
}

// basis digests what a refusal rests on: the node's own work, and the world around it.
func (mem *memory) basis(c *candidate) string {
	d := mem.world
	d.addText(string(c.reason))
	d.add(math.Float64bits(c.Price), uint64(c.pods), uint64(c.Source.PodsChanged.Unix()), uint64(c.Free[mem.compute]), uint64(c.Free[fit.Memory]))
	return strconv.FormatUint(uint64(d), 36)
}

// digestWorld covers what is on offer, on which terms, and roughly how much room there is. Pods come
// and go all the time, and only a marked change in room is a reason to look at every node again.
func (mem *memory) digestWorld(nodes []*fit.Node) (d digest) {
	roughly := func(amount, step float64) uint64 { return uint64(int64(math.Log1p(amount) / step)) }
	var prices, compute, memory float64
	var onSale uint64
	for _, o := range mem.snap.Offerings {
		if o.Avoid == nil && (o.Available == nil || *o.Available > 0) {
			prices += o.Price
			onSale++
		}
	}
	for _, n := range nodes {
		if !n.Closed && !n.Removed && n.Source != nil && !n.Source.Cordoned {
			compute += float64(max(n.Free[mem.compute], 0))
			memory += float64(max(n.Free[fit.Memory], 0))
		}
	}
	d.add(onSale, roughly(1e6*prices, 0.01), roughly(compute, 0.2), roughly(memory, 0.2))
	d.addLimits(mem.snap.Settings.Ceiling)
	for _, pool := range mem.snap.Pools {
		d.addLimits(pool.Limits)
		d.add(uint64(pool.Weight), uint64(pool.MinNodes), uint64(len(pool.Headroom)))
		for _, headroom := range pool.Headroom {
			d.add(uint64(headroom.Count))
		}
	}
	for _, group := range mem.snap.Groups {
		d.add(uint64(group.Min), uint64(group.Max))
	}
	return d
}

// digest folds numbers into one.
type digest uint64

func (d *digest) add(values ...uint64) {
	for _, v := range values {
		*d = (*d ^ digest(v)) * 0x9e3779b97f4a7c15
		*d ^= *d >> 32
	}
}

func (d *digest) addText(text string) {
	h := fnv.New64a()
	_, _ = io.WriteString(h, text) // A hash takes any write.
	d.add(h.Sum64())
}

func (d *digest) addLimits(limits model.Limits) {
	var sum uint64
	for _, amount := range limits.Resources {
		sum += uint64(amount)
	}
	if limits.Nodes != nil {
		sum += uint64(*limits.Nodes) + 1
	}
	if limits.HourlyCost != nil {
		sum += math.Float64bits(*limits.HourlyCost) + 1
	}
	d.add(sum)
}
