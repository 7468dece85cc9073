package sim

import (
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/sim/scenario"
)

// injector begins and ends the scenario's faults.
type injector struct {
	*env
	cloud      *simcloud.Cloud
	pools      *poolSet
	fleet      *fleet
	cluster    *cluster
	supervisor *supervisor
	limits     *limitCheck
}

// begin puts a fault in force. Most kinds need nothing more: calls and joins look them up.
func (in *injector) begin(f *scenario.Fault) {
	in.log("fault", f.String(), "begins")
	length := time.Duration(f.For)
	in.faults.active = append(in.faults.active, f)
	in.after(length, func() {
		in.log("fault", f.String(), "ends")
		in.faults.active = without(in.faults.active, f)
		in.faults.calmSince = in.elapsed
	})
	in.fleet.sync()

	shortage := f.Scope()
	shortage.Until = in.now.Add(length)
	switch f.Kind {
	case scenario.Quota:
		shortage.Kind = cloud.Quota
		in.cloud.Withhold(shortage)
	case scenario.SoldOut:
		in.cloud.Withhold(shortage)
	case scenario.ZoneOutage:
		in.cloud.Withhold(shortage)
		in.cutOffZone(length)
	case scenario.SpotLoss:
		in.strikeSome(f, func(m *machine) {
			in.cluster.disturb()
			in.cloud.Warn(m.ID, cloud.Interruption, time.Duration(f.Delay))
		})
	case scenario.NodeFailure:
		in.strikeSome(f, in.breakDown)
	case scenario.SlowGroupCreation:
		in.cloud.Hamper(simcloud.CreationFault{Until: shortage.Until, Delay: time.Duration(f.Delay)})
	case scenario.FailedGroupCreation:
		in.cloud.Hamper(simcloud.CreationFault{Until: shortage.Until, Doom: []simcloud.Doom{simcloud.Fails, simcloud.Vanishes}[in.rng.IntN(2)]})
	case scenario.TargetChanged:
		in.changeTarget()
	case scenario.NewImage:
		in.cloud.ReleaseImage()
	case scenario.TwoLeaders:
		old := in.supervisor.processes
		in.supervisor.start()
		in.after(length, func() {
			for _, p := range old {
				in.supervisor.end(p, "lost its lease")
			}
		})
	}
}

// strikeSome strikes a share of the present machines, each at some time while the fault lasts.
func (in *injector) strikeSome(f *scenario.Fault, strike func(*machine)) {
	for _, m := range in.fleet.machines {
		if in.faults.hits(f, m) {
			in.after(in.upTo(time.Duration(f.For)), func() {
				if m.running() {
					in.log("fault", m.ID, string(f.Kind))
					strike(m)
				}
			})
		}
	}
}

// breakDown has a machine either vanish, or stay and be billed with a dead kubelet.
func (in *injector) breakDown(m *machine) {
	if m.node == nil || in.rng.IntN(2) == 0 {
		in.cloud.Destroy(m.ID)
		return
	}
	m.broken = true
	in.cluster.silence(m.node)
}

// cutOffZone silences the nodes that are cut off, and revives those that are left afterwards.
func (in *injector) cutOffZone(length time.Duration) {
	for _, n := range in.cluster.nodes {
		if in.faults.cutOff(n.machine) {
			in.cluster.silence(n)
		}
	}
	in.after(length, func() {
		for _, n := range in.cluster.nodes {
			if m := n.machine; n.silent && m.running() && !m.broken && !in.faults.cutOff(m) {
				in.cluster.revive(n)
			}
		}
	})
}

// changeTarget changes the target of one of Neap's groups behind its back.
func (in *injector) changeTarget() {
	groups := slices.DeleteFunc(in.cloud.PeekGroups(), func(g cloud.Group) bool { return in.pools.owner(g) == nil })
	if len(groups) == 0 {
		return
	}
	g := groups[in.rng.IntN(len(groups))]
	in.cloud.Retarget(g.Name, g.Target+[]int{-1, 1, 2}[in.rng.IntN(3)])
	changed, _ := in.pools.group(g.Name)
	in.limits.changedOutside(g.Name, changed.Target-g.Target, in.elapsed)
}
