package fit

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Daemons says which daemons a new machine keeps room for: those that the scheduler would start on it.
// If it is too small for a critical one that its pool insists on, that counts too, and so rules the machine out.
type Daemons struct {
	offerings []*model.Offering
	// pods has one for each daemon, which stands for it on every machine that has yet to start it.
	pods []*model.Pod
	// turns are the places in pods of those that take room, in the order in which they are taken to start.
	turns []int
	// total is what those ask for together. A machine that has as much holds them all.
	total []request
	// reservesCores says that the MHz in total do not hold for every machine.
	reservesCores bool
	// lowYield says that all work can preempt the daemons whose priority is below cutoff.
	lowYield bool
	cutoff   int32
	// pools remembers the answers of agentsOf.
	pools map[string]*agents
}

type request struct {
	name   model.Resource
	amount int64
}

// agents are the daemons of one pool that are not Outsized, and that one of its plainest machines could hold.
type agents struct {
	members map[*model.Shape]bool
	// total is what those that are not critical ask for together.
	total model.Resources
	// excessive says that total is beyond the size of agents.
	excessive bool
}

func newDaemons(snap *model.Snapshot) *Daemons {
	ds := &Daemons{offerings: snap.Offerings, cutoff: snap.Settings.ExpendableBelow, pools: map[string]*agents{}}
	ds.lowYield = slices.ContainsFunc(snap.Daemons, ds.Expendable) && allPreempt(snap)
	total := model.Resources{}
	for i, shape := range snap.Daemons {
		if !shape.Daemon {
			marked := *shape
			marked.Daemon = true
			shape = &marked
		}
		ds.pods = append(ds.pods, &model.Pod{Name: shape.Owner, Shape: shape})
		if !ds.yields(shape) {
			ds.turns = append(ds.turns, i)
			addPod(total, shape.Requests, 1)
			ds.reservesCores = ds.reservesCores || shape.CorePhases != nil
		}
	}
	// Among daemons of one priority the order is chance. The largest first tends to leave the least for the work.
	slices.SortStableFunc(ds.turns, func(i, j int) int {
		a := ds.pods[i].Shape
		b := ds.pods[j].Shape
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), model.LargestFirst(a, b))
	})
	for name, amount := range total {
		ds.total = append(ds.total, request{name, amount})
	}
	return ds
}

func addPod(total, requests model.Resources, count int64) {
	total.Add(requests, count)
	total[model.Pods] += count
}

// allPreempt reports whether every pod that a machine might be bought for can preempt others.
func allPreempt(snap *model.Snapshot) bool {
	never := func(pod *model.Pod) bool { return pod.Shape.NeverPreempts && snap.KeepsNode(pod) }
	return !slices.ContainsFunc(snap.Pending, never) &&
		!slices.ContainsFunc(snap.Nodes, func(n *model.Node) bool { return slices.ContainsFunc(n.Pods, never) })
}

// Expendable reports whether a daemon's priority is one for which nothing is bought.
func (ds *Daemons) Expendable(daemon *model.Shape) bool { return daemon.Priority < ds.cutoff }

// yields reports whether the work would take a daemon's room.
func (ds *Daemons) yields(daemon *model.Shape) bool { return ds.lowYield && ds.Expendable(daemon) }

// HoldsAlone reports whether a machine with nothing else on it has what a pod of the shape requests.
func HoldsAlone(m *model.Machine, shape *model.Shape) bool {
	for name, amount := range shape.RequestsOn(m) {
		if amount > m.Allocatable.Supply(name) {
			return false
		}
	}
	return true
}

// Insists reports whether a pool buys larger machines for a daemon's sake, given by its place among the snapshot's.
// It does for its agents: for the critical ones always, and for the others unless they are too large together.
func (ds *Daemons) Insists(pool string, place int) bool {
	daemon := ds.pods[place].Shape
	a := ds.agentsOf(pool)
	return a.members[daemon] && (daemon.Critical() || !a.excessive)
}

// Excess returns what a pool's agents ask for together, if the daemon is one of them and that is too much. Otherwise it returns nil.
func (ds *Daemons) Excess(pool string, place int) model.Resources {
	if a := ds.agentsOf(pool); a.members[ds.pods[place].Shape] && !ds.Insists(pool, place) {
		return a.total
	}
	return nil
}

func (ds *Daemons) agentsOf(pool string) *agents {
	if a := ds.pools[pool]; a != nil {
		return a
	}
	a := &agents{members: map[*model.Shape]bool{}, total: model.Resources{}}
	for _, pod := range ds.pods {
		daemon := pod.Shape
		if daemon.Outsized() || ds.Expendable(daemon) || !ds.fitsPlainest(pool, daemon) {
			continue
		}
		a.members[daemon] = true
		if !daemon.Critical() {
			addPod(a.total, daemon.Requests, 1)
		}
	}
	a.excessive = model.BeyondAgents(a.total) != ""
	ds.pools[pool] = a
	return a
}

// fitsPlainest reports whether a pool has a machine that holds a daemon, among those that it may run on.
// A last resort does not count, as nobody else's pods are to need one.
func (ds *Daemons) fitsPlainest(pool string, daemon *model.Shape) (fits bool) {
	plainest := model.AcceleratedMetal
	for _, o := range ds.offerings {
		if o.Pool != pool || o.Burstable || o.Resort > plainest || !mayRun(daemon, &o.Machine) {
			continue
		}
		fits = fits && o.Resort == plainest || HoldsAlone(&o.Machine, daemon)
		plainest = o.Resort
		if fits && plainest == model.Ordinary {
			break
		}
	}
	return fits
}

// LeftOut lists, by their places among the snapshot's, the daemons that may run on a machine and find no room on it.
func (ds *Daemons) LeftOut(m *model.Machine) (places []int) {
	if !ds.reservesCores && !slices.ContainsFunc(ds.total, func(r request) bool { return r.amount > m.Allocatable.Supply(r.name) }) {
		return nil
	}
	free := make(model.Resources, len(ds.total))
	for _, r := range ds.total {
		free[r.name] = m.Allocatable.Supply(r.name)
	}
	rest := &model.Machine{Allocatable: free, CoreMHz: m.CoreMHz}
	for _, i := range ds.turns {
		daemon := ds.pods[i].Shape
		switch {
		case !mayRun(daemon, m):
		case free[model.Pods] > 0 && HoldsAlone(rest, daemon), daemon.Critical() && ds.Insists(m.Pool, i):
			addPod(free, daemon.RequestsOn(m), -1)
		default:
			places = append(places, i)
		}
	}
	return places
}

// Cramped reports whether a machine leaves out a daemon that its pool insists on.
func (ds *Daemons) Cramped(m *model.Machine) bool {
	return slices.ContainsFunc(ds.LeftOut(m), func(i int) bool { return ds.Insists(m.Pool, i) })
}

// each visits the daemons that a new machine keeps room for.
func (ds *Daemons) each(m *model.Machine, visit func(*model.Pod)) {
	leftOut := ds.LeftOut(m)
	for i, pod := range ds.pods {
		if !ds.yields(pod.Shape) && mayRun(pod.Shape, m) && !slices.Contains(leftOut, i) {
			visit(pod)
		}
	}
}

// DaemonsOn lists the classes of the daemons that a new machine keeps room for.
func (s *State) DaemonsOn(m *model.Machine) (classes []*Class) {
	s.Daemons.each(m, func(daemon *model.Pod) { classes = append(classes, s.Class(daemon.Shape)) })
	return classes
}

func (s *State) startDaemons(n *Node) {
	present := n.Residents
	s.Daemons.each(n.Machine, func(daemon *model.Pod) {
		started := slices.ContainsFunc(present, func(r *Resident) bool {
			shape := r.Pod.Shape
			return shape == daemon.Shape || shape.Daemon && shape.Owner != "" && shape.Owner == daemon.Shape.Owner
		})
		if !started {
			s.nodes.attach(s.newResident(daemon, n))
		}
	})
}

// mayRun gives a pod the benefit of the doubt: room is kept for such a daemon, and a moving pod could land there.
func mayRun(shape *model.Shape, m *model.Machine) bool {
	for i := range shape.NodeRules {
		if !holds(&shape.NodeRules[i], m, true) {
			return false
		}
	}
	return Untolerated(shape, m) == nil
}
