package drain

import (
	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/supply"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// eviction is that of one pod, by its UID, in one move.
type eviction struct{ move, pod string }

// chargeRations books the pods that a survey lets go, and reports whether any is new. Like a shortfall,
// a charge is stored before its eviction. A pod that is refused and granted again is charged once, unless the leader changes.
func (d *Drainer) chargeRations(s *model.Snapshot, granted []disrupt.Granted) (charged bool) {
	for _, g := range granted {
		c := d.Claims.Named(g.Claim)
		if c == nil || !c.Is(v1alpha1.Draining) || !s.NeedsHome(g.Pod) || g.Pod.Shape.Owner == "" {
			continue
		}
		e := eviction{move: c.Status.Removal.Move, pod: g.Pod.UID}
		if d.charged[e] || !protect.Rationed(d.Fleet.Show(c), supply.PoolIn(s, c.Spec.Pool), c.RemovalReason()) {
			continue
		}
		if d.charged == nil {
			d.charged = map[eviction]bool{}
		}
		d.charged[e] = true
		d.Ledger.Rations.Charge(g.Pod.Shape.Workload(), g.Replicas, d.Turn.Now)
		charged = true
	}
	return charged
}
