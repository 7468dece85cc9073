package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// mostDaemonsNamed keeps an explanation to one sentence.
const mostDaemonsNamed = 3

// crowdedOut describes offers that are too small for the class, if one of them would hold it but for its daemons.
// The pod is then not at fault, unless it is itself larger than they are together.
func (q query) crowdedOut(offers []*supply.Offer) (v verdict, crowded bool) {
	var roomiest *supply.Offer
	var short int
	for _, o := range offers {
		dim := o.LacksAlone(q.class)
		if fit.HoldsAlone(&o.Machine, q.class.Shape) && o.Profile.Overhead[dim] > 0 && (roomiest == nil || dim == short && roomier(o, roomiest, dim)) {
			roomiest = o
			short = dim
		}
	}
	if roomiest == nil {
		return v, false
	}
	name := q.state.Resources()[short]
	daemons := slices.DeleteFunc(q.state.DaemonsOn(&roomiest.Machine), func(c *fit.Class) bool { return c.Demand(short) == 0 })
	slices.SortStableFunc(daemons, func(a, b *fit.Class) int { return cmp.Compare(b.Demand(short), a.Demand(short)) })
	takes := func(c *fit.Class) int64 {
		if name == model.MHz {
			return c.Shape.MHzOn(&roomiest.Machine)
		}
		return c.Demand(short)
	}
	var named []string
	for _, c := range daemons[:min(len(daemons), mostDaemonsNamed)] {
		named = append(named, fmt.Sprintf("%s takes %s", cmp.Or(c.Shape.Owner, "a daemon"), name.Format(takes(c))))
	}
	if rest := len(daemons) - len(named); rest > 0 {
		named = append(named, "and so on for "+model.Counted(rest, "more daemon"))
	}
	need := takes(q.class)
	detail := fmt.Sprintf("needs %s; the largest has %s left beside its daemons: %s",
		name.Format(need), name.Format(max(roomiest.Room[short], 0)), strings.Join(named, ", "))
	remedy := "lower the requests of " + cmp.Or(daemons[0].Shape.Owner, "the daemon") + ", keep it off this pool, or allow larger machines in a pool"
	if need > roomiest.Profile.Overhead[short] {
		remedy = "lower its requests or those of the daemons, or allow larger machines in a pool"
	}
	return q.unfit(tooSmall, detail, remedy), true
}

// roomier reports whether one offer has more left than another or, if both have the same, is the larger.
func roomier(a, b *supply.Offer, dim int) bool {
	return cmp.Or(cmp.Compare(a.Room[dim], b.Room[dim]), cmp.Compare(a.Profile.Overhead[dim], b.Profile.Overhead[dim])) > 0
}

// portHeld describes offers on each of which a daemon would take a host port that the class needs.
func (q query) portHeld(offers []*supply.Offer) verdict {
	holder, port := q.portHolder(offers[0].Profile)
	name := cmp.Or(holder.Owner, "a daemon")
	detail := fmt.Sprintf("needs host port %d, which %s takes on every new node", port.Number, name)
	return q.unfit(wrongNeighbours, detail, "use another port, or keep "+name+" off the nodes of this pool")
}

// portHolder returns a daemon of the profile's machines that takes one of the class's host ports, and that port, or nil.
func (q query) portHolder(pr *supply.Profile) (*model.Shape, *model.Port) {
	if len(q.class.Shape.Ports) == 0 {
		return nil, nil
	}
	for _, daemon := range q.state.DaemonsOn(pr.Machine) {
		if port := fit.Clash(q.class.Shape.Ports, daemon.Shape.Ports); port != nil {
			return daemon.Shape, port
		}
	}
	return nil, nil
}

// Shortage says what a node lacks for a daemon's pod that waits for it, or returns "" if it has room, or will once ending pods are gone.
func Shortage(node *model.Node, pod *model.Pod) string {
	used := model.Resources{}
	for _, other := range node.Pods {
		if !other.Terminating {
			used.Add(other.Shape.Requests, 1)
			used[model.Pods]++
		}
	}
	needs := model.Resources{model.Pods: 1}
	needs.Add(pod.Shape.RequestsOn(&node.Machine), 1)
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if free := node.Allocatable.Supply(name) - used[name]; needs[name] > max(free, 0) {
			return fmt.Sprintf("needs %s on node %s, which has %s free", name.Format(needs[name]), node.Name, name.Format(max(free, 0)))
		}
	}
	return ""
}
