package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Daemons says which daemons a new machine keeps room for: those that its labels and taints admit, and that it
// could hold. If it is too small for one that its pool insists on, that counts too, and so rules the machine out.
type Daemons struct {
	offerings []*model.Offering
	// pods has one for each daemon, which stands for it on every machine that has yet to start it.
	pods []*model.Pod
	// most is the largest request of any daemon for each resource. A machine that has as much holds each of them.
	most []request
	// insisted remembers the answers of Insists.
	insisted map[daemonInPool]bool
}

type request struct {
	name   model.Resource
	amount int64
}

type daemonInPool struct {
	daemon *model.Shape
	pool   string
}

func newDaemons(snap *model.Snapshot) *Daemons {
	ds := &Daemons{offerings: snap.Offerings, insisted: map[daemonInPool]bool{}}
	most := model.Resources{}
	for _, shape := range snap.Daemons {
		if !shape.Daemon {
			marked := *shape
			marked.Daemon = true
			shape = &marked
		}
		ds.pods = append(ds.pods, &model.Pod{Name: shape.Owner, Shape: shape})
		for name, amount := range shape.Requests {
			most[name] = max(most[name], amount)
		}
	}
	for name, amount := range most {
		ds.most = append(ds.most, request{name, amount})
	}
	return ds
}

// HoldsAlone reports whether a machine with nothing else on it has what a pod of the shape requests.
func HoldsAlone(m *model.Machine, shape *model.Shape) bool {
	for name, amount := range shape.Requests {
		if amount > m.Allocatable.Supply(name) {
			return false
		}
	}
	return true
}

// Insists reports whether a pool buys only machines that hold a daemon, among those that it may run on. It does unless the
// daemon is Outsized, or would fit none of them. A last resort does not count, as nobody else's pods are to need one.
func (ds *Daemons) Insists(pool string, daemon *model.Shape) bool {
	if daemon.Outsized() {
		return false
	}
	key := daemonInPool{daemon, pool}
	insists, known := ds.insisted[key]
	if known {
		return insists
	}
	plainest := model.AcceleratedMetal
	for _, o := range ds.offerings {
		if o.Pool != pool || o.Burstable || o.Resort > plainest || !mayRun(daemon, &o.Machine) {
			continue
		}
		insists = insists && o.Resort == plainest || HoldsAlone(&o.Machine, daemon)
		plainest = o.Resort
	}
	ds.insisted[key] = insists
	return insists
}

// LeftOut lists, by their places among the snapshot's, the daemons that may run on a machine and get no room on it.
func (ds *Daemons) LeftOut(m *model.Machine) (places []int) {
	if !slices.ContainsFunc(ds.most, func(r request) bool { return r.amount > m.Allocatable.Supply(r.name) }) {
		return nil
	}
	for i, pod := range ds.pods {
		if !HoldsAlone(m, pod.Shape) && mayRun(pod.Shape, m) && !ds.Insists(m.Pool, pod.Shape) {
			places = append(places, i)
		}
	}
	return places
}

// each visits the daemons that a new machine keeps room for.
func (ds *Daemons) each(m *model.Machine, visit func(*model.Pod)) {
	leftOut := ds.LeftOut(m)
	for i, pod := range ds.pods {
		if mayRun(pod.Shape, m) && !slices.Contains(leftOut, i) {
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
