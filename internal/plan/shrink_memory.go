package plan

import (
	"hash/fnv"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// recheckAfter is how long a costly refusal stands while nothing that it rested on changes. Refusals are the
// cursor of the search, so they must last until later scans have been through all other nodes.
func (s *shrinker) recheckAfter() time.Duration {
	const least, perNode, most = 5 * time.Minute, 2 * time.Second, 2 * time.Hour
	return min(max(least, time.Duration(len(s.all))*perNode), most)
}

// decline notes why a node stays, and until when that need not be worked out again.
func (s *shrinker) decline(c *candidate, m *move) {
	c.refusal = s.whyNot(c, m)
	// A spare node is looked at in every scan, as its mark rests on that.
	if !s.snap.Destination && len(m.blockers) == 0 && !m.entangled && !c.spare {
		c.basis, c.nextCheck = s.basis(c), s.snap.Now.Add(s.recheckAfter())
	}
}

// recall repeats the earlier refusals that still stand.
func (s *shrinker) recall() {
	s.world = s.digestWorld()
	for _, c := range s.all {
		earlier, ok := s.snap.History.Unremovable[c.Name]
		if ok && c.open() && !c.reason.Forced() && !s.snap.Destination && len(earlier.Blockers) > 0 &&
			earlier.NextCheck.After(s.snap.Now) && earlier.Basis == s.basis(c) {
			c.remembered = true
			c.refusal = earlier.Blockers
			c.basis = earlier.Basis
			c.nextCheck = earlier.NextCheck
		}
	}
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

// basis digests what a refusal rests on: the node's own work, and the world around it.
func (s *shrinker) basis(c *candidate) string {
	d := s.world
	d.addText(string(c.reason))
	d.add(math.Float64bits(c.Price), uint64(c.pods), uint64(c.Source.PodsChanged.Unix()), uint64(c.Free[s.homes.compute]), uint64(c.Free[fit.Memory]))
	return strconv.FormatUint(uint64(d), 36)
}

// digestWorld covers what is on offer, on which terms, and roughly how much room there is. Pods come
// and go all the time, and only a marked change in room is a reason to look at every node again.
func (s *shrinker) digestWorld() (d digest) {
	roughly := func(amount, step float64) uint64 { return uint64(int64(math.Log1p(amount) / step)) }
	var prices, compute, memory float64
	var onSale uint64
	for _, o := range s.snap.Offerings {
		if o.Avoid == nil && (o.Available == nil || *o.Available > 0) {
			prices = prices + o.Price
			onSale = onSale + 1
		}
	}
	for _, n := range s.state.Nodes() {
		if !n.Closed && !n.Removed && n.Source != nil && !n.Source.Cordoned {
			compute = compute + float64(max(n.Free[s.homes.compute], 0))
			memory = memory + float64(max(n.Free[fit.Memory], 0))
		}
	}
	d.add(onSale, roughly(1e6*prices, 0.01), roughly(compute, 0.2), roughly(memory, 0.2))
	d.addLimits(s.snap.Settings.Ceiling)
	for _, pool := range s.snap.Pools {
		d.addLimits(pool.Limits)
		d.add(uint64(pool.Weight), uint64(pool.MinNodes), uint64(len(pool.Headroom)))
		for _, headroom := range pool.Headroom {
			d.add(uint64(headroom.Count))
		}
	}
	for _, group := range s.snap.Groups {
		d.add(uint64(group.Min), uint64(group.Max))
	}
	return d
}
