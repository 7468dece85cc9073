package sim

import (
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// fault returns a fault of that kind that is in force, or nil.
func (w *World) fault(kind scenario.FaultKind) *scenario.Fault {
	for _, f := range w.faults {
		if f.Kind == kind {
			return f
		}
	}
	return nil
}

// strikes draws whether a fault of that kind strikes this time.
func (w *World) strikes(kind scenario.FaultKind) bool {
	f := w.fault(kind)
	return f != nil && w.rng.Float64() < f.Rate
}

// afflicts draws whether a fault of that kind strikes one of Neap's machines, and returns the fault if so.
func (w *World) afflicts(kind scenario.FaultKind, m *machine) *scenario.Fault {
	for _, f := range w.faults {
		if f.Kind == kind && w.hits(f, m) {
			w.log("fault", m.ID, string(kind))
			return f
		}
	}
	return nil
}

func (w *World) hits(f *scenario.Fault, m *machine) bool {
	return m.pool != nil && f.Scope().Covers(m.Choice) && w.rng.Float64() < f.Rate
}

// cutOff reports whether a machine is in a zone that is out.
func (w *World) cutOff(m *machine) bool {
	return slices.ContainsFunc(w.faults, func(f *scenario.Fault) bool { return f.Kind == scenario.ZoneOutage && f.Scope().Covers(m.Choice) })
}

// begin puts a fault in force. Most kinds need nothing more: calls and joins look them up.
func (w *World) begin(f *scenario.Fault) {
	w.log("fault", f.String(), "begins")
	length := time.Duration(f.For)
	w.faults = append(w.faults, f)
	w.after(length, func() {
		w.log("fault", f.String(), "ends")
		w.faults = without(w.faults, f)
		w.calmSince = w.elapsed
	})
	w.syncFleet()

	shortage := f.Scope()
	shortage.Until = w.now.Add(length)
	switch f.Kind {
	case scenario.Quota:
		shortage.Kind = cloud.Quota
		w.cloud.Withhold(shortage)
	case scenario.SoldOut:
		w.cloud.Withhold(shortage)
	case scenario.ZoneOutage:
		w.cloud.Withhold(shortage)
		w.blackOut(length)
	case scenario.SpotLoss:
		w.pickOff(f, func(m *machine) {
			w.cloud.Warn(m.ID, cloud.Interruption, time.Duration(f.Delay))
		})
	case scenario.NodeFailure:
		w.pickOff(f, w.breakDown)
	case scenario.SlowGroupCreation:
		w.cloud.Hamper(simcloud.CreationFault{Until: shortage.Until, Delay: time.Duration(f.Delay)})
	case scenario.FailedGroupCreation:
		w.cloud.Hamper(simcloud.CreationFault{Until: shortage.Until, Doom: []simcloud.Doom{simcloud.Fails, simcloud.Vanishes}[w.rng.IntN(2)]})
	case scenario.TargetChanged:
		w.meddle()
	case scenario.NewImage:
		w.cloud.ReleaseImage()
	case scenario.TwoLeaders:
		old := w.processes
		w.startProcess()
		w.after(length, func() {
			for _, p := range old {
				w.end(p, "lost its lease")
			}
		})
	}
}

// pickOff strikes a share of the present machines, each at some time while the fault lasts.
func (w *World) pickOff(f *scenario.Fault, strike func(*machine)) {
	for _, m := range w.fleet.machines {
		if w.hits(f, m) {
			w.after(w.upTo(time.Duration(f.For)), func() {
				if m.running() {
					w.log("fault", m.ID, string(f.Kind))
					strike(m)
				}
			})
		}
	}
}

// breakDown has a machine either vanish, or stay and be billed with a dead kubelet.
func (w *World) breakDown(m *machine) {
	if m.node == nil || w.rng.IntN(2) == 0 {
		w.cloud.Destroy(m.ID)
		return
	}
	m.broken = true
	w.orch.silence(m.node)
}

// blackOut silences the nodes that are cut off, and revives those that are left afterwards.
func (w *World) blackOut(length time.Duration) {
	for _, n := range w.orch.nodes {
		if w.cutOff(n.machine) {
			w.orch.silence(n)
		}
	}
	w.after(length, func() {
		for _, n := range w.orch.nodes {
			if m := n.machine; n.silent && m.running() && !m.broken && !w.cutOff(m) {
				w.orch.revive(n)
			}
		}
	})
}

// meddle changes the target of one of Neap's groups behind its back.
func (w *World) meddle() {
	groups := slices.DeleteFunc(w.cloud.PeekGroups(), func(g cloud.Group) bool { return w.owner(g) == nil })
	if len(groups) == 0 {
		return
	}
	g := groups[w.rng.IntN(len(groups))]
	w.check.meddled[w.owner(g).Name] = w.elapsed
	w.cloud.Retarget(g.Name, g.Target+[]int{-1, 1, 2}[w.rng.IntN(3)])
}
