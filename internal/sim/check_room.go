package sim

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// searchBudget bounds one search for room, in nodes tried.
const searchBudget = 50_000

// roomSearch tries every assignment of some pods to the nodes that stay. It counts as free the room of
// pods that are terminating or could be preempted.
type roomSearch struct {
	// staying are the nodes that are not on their way out.
	staying []*node
	// leaving are the others. Their daemons run until the work has left them.
	leaving []*node
	// roaming counts, by workload, the pods that have yet to find a home among them.
	roaming map[*workload]int
	work    []*pod
	// homes are those of the first pods of work, and used has the amounts of each node in turn.
	homes  []*node
	used   amounts
	budget int
	// censuses remembers what census has counted.
	censuses map[*podRule]map[string]int
}

// room is the outcome of a search, the better the higher.
type room int

const (
	noRoom room = iota
	// undecided searches have run out. A packing can be too tight to be found again.
	undecided
	enoughRoom
)

// findRoom looks for an assignment of the work to the other ready nodes. A search that runs out is made again in another order.
func findRoom(work []*pod, nodes []*node, leaves func(*node) bool) room {
	work = slices.DeleteFunc(work, func(p *pod) bool { return expendable(p.workload) || p.surged })
	if len(work) == 0 {
		return enoughRoom
	}
	s := newRoomSearch(work, nodes, leaves)
	orders := []func(*workload) int64{
		func(load *workload) int64 { return -load.requests[0] },
		s.choices,
		func(load *workload) int64 { return -load.requests[1] },
	}
	for _, rank := range orders {
		s.sort(rank)
		s.budget = searchBudget
		if s.place(0) {
			return enoughRoom
		}
		if s.budget > 0 {
			return noRoom
		}
	}
	return undecided
}

func newRoomSearch(work []*pod, nodes []*node, leaves func(*node) bool) *roomSearch {
	s := &roomSearch{work: work, roaming: map[*workload]int{}, censuses: map[*podRule]map[string]int{}}
	for _, n := range nodes {
		if leaves(n) {
			for _, p := range n.work() {
				s.roaming[p.workload]++
			}
			s.leaving = append(s.leaving, n)
			continue
		}
		s.staying = append(s.staying, n)
		s.used = append(s.used, n.used...)
		s.used[len(s.used)-len(n.used):].add(n.yielding, -1)
	}
	return s
}

// sort keeps the pods of a workload together.
func (s *roomSearch) sort(rank func(*workload) int64) {
	ranks := map[*workload]int64{}
	for _, p := range s.work {
		if _, known := ranks[p.workload]; !known {
			ranks[p.workload] = rank(p.workload)
		}
	}
	slices.SortStableFunc(s.work, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(ranks[a.workload], ranks[b.workload]), cmp.Compare(a.workload.index, b.workload.index))
	})
}

func (s *roomSearch) usedOn(i int) amounts {
	width := len(s.staying[i].used)
	return s.used[i*width : (i+1)*width]
}

func (s *roomSearch) takes(i int, load *workload) bool {
	n := s.staying[i]
	return n.ready && n.admits(load) && n.holds(load.requests, s.usedOn(i))
}

// choices counts the nodes that have room for one pod of a workload.
func (s *roomSearch) choices(load *workload) (count int64) {
	for i := range s.staying {
		if s.takes(i, load) {
			count++
		}
	}
	return count
}

// place finds homes for the pods that have none yet. The next gets no node before first.
func (s *roomSearch) place(first int) bool {
	next := len(s.homes)
	if next == len(s.work) {
		return true
	}
	load := s.work[next].workload
	// Twins are placed in the order of the nodes, which loses no assignment.
	if next == 0 || s.work[next-1].workload != load {
		first = 0
	}
	for i := first; i < len(s.staying) && s.budget > 0; i++ {
		s.budget--
		if !s.takes(i, load) || !s.neighbourly(load, s.staying[i]) {
			continue
		}
		s.usedOn(i).add(load.requests, 1)
		s.homes = append(s.homes, s.staying[i])
		if s.spreadsHold(load) && s.place(i) {
			return true
		}
		s.homes = s.homes[:next]
		s.usedOn(i).add(load.requests, -1)
	}
	return false
}

// census counts the pods that a rule selects, and that stay, in each of its domains.
func (s *roomSearch) census(rule *podRule) map[string]int {
	if s.censuses[rule] != nil {
		return s.censuses[rule]
	}
	domains := map[string]int{}
	for _, n := range s.staying {
		for _, load := range rule.selected {
			if value, ok := n.labels[rule.key]; ok && n.running[load.index] > 0 && !expendable(load) {
				domains[value] += int(n.running[load.index])
			}
		}
	}
	s.censuses[rule] = domains
	return domains
}

// placed reports whether some pod that has been given a home passes a test.
func (s *roomSearch) placed(test func(*workload, *node) bool) bool {
	for i, home := range s.homes {
		if test(s.work[i].workload, home) {
			return true
		}
	}
	return false
}

// neighbourly reports whether host ports, anti-affinity and affinity let a pod onto a node.
func (s *roomSearch) neighbourly(load *workload, n *node) bool {
	if len(load.Shape.Ports) > 0 {
		holdsPort := func(p *pod) bool {
			return !p.terminating && !expendable(p.workload) && portsClash(load.Shape, p.workload.Shape)
		}
		takesPort := func(other *workload, home *node) bool { return home == n && portsClash(load.Shape, other.Shape) }
		if slices.ContainsFunc(n.pods, holdsPort) || s.placed(takesPort) {
			return false
		}
	}
	for i := range load.rules.apart {
		rule := &load.rules.apart[i]
		value, ok := n.labels[rule.key]
		beside := func(other *workload, home *node) bool {
			return home.labels[rule.key] == value && slices.Contains(rule.selected, other)
		}
		if ok && (s.census(rule)[value] > 0 || s.placed(beside)) {
			return false
		}
	}
	for i := range load.rules.near {
		rule := &load.rules.near[i]
		domains := s.census(rule)
		mayCome := func(other *workload) bool { return s.roaming[other] > 0 && (other != load || len(domains) == 0) }
		if domains[n.labels[rule.key]] == 0 && !slices.ContainsFunc(rule.selected, mayCome) {
			return false
		}
	}
	return true
}

// spreadsHold reports whether the pods of a workload that have a home can be within its hard spreads,
// were all the pods that still roam to go to the emptiest domains.
func (s *roomSearch) spreadsHold(load *workload) bool {
	for i := range load.rules.spreads {
		rule := &load.rules.spreads[i]
		counts, toCome := s.spreadOf(load, rule)
		least := 0
		if len(counts) >= max(1, rule.MinDomains) {
			least = highestLeast(counts, toCome)
		}
		skewed := func(other *workload, home *node) bool {
			domain := home.domain(load, rule)
			return other == load && (domain < 0 || counts[domain]-least > rule.MaxSkew)
		}
		if s.placed(skewed) {
			return false
		}
	}
	return true
}

// spreadOf counts a rule's pods by domain, with those of the workload that have been given a home, and counts the rest that roam.
func (s *roomSearch) spreadOf(load *workload, rule *spreadRule) (counts map[int32]int, toCome int) {
	counts = map[int32]int{}
	for _, n := range s.staying {
		for _, other := range rule.selected {
			counts[n.domain(load, rule)] += int(n.running[other.index])
		}
	}
	for _, other := range rule.selected {
		toCome += s.roaming[other]
		for _, n := range s.leaving {
			if _, stays := counts[n.domain(load, rule)]; stays && other.Shape.Daemon {
				counts[n.domain(load, rule)] += int(n.running[other.index])
			}
		}
	}
	for i, home := range s.homes {
		if s.work[i].workload == load && slices.Contains(rule.selected, load) {
			counts[home.domain(load, rule)]++
			toCome--
		}
	}
	delete(counts, -1)
	return counts, max(0, toCome)
}

// highestLeast is a count that the emptiest domain cannot pass, given that many more pods.
func highestLeast(counts map[int32]int, more int) int {
	total := more
	least := searchBudget
	for _, count := range counts {
		total += count
		least = min(least, count)
	}
	return min(least+more, total/len(counts))
}

// asShown rebuilds the nodes of a view, for a search in the cluster as the engine was shown it.
func (c *cluster) asShown(shown []*model.Node) []*node {
	nodes := make([]*node, len(shown))
	for i, seen := range shown {
		n := &node{name: seen.Name, labels: seen.Labels, taints: seen.Taints, allocatable: seen.Allocatable, mark: seen.Mark, ready: seen.State == model.Ready}
		c.describe(n)
		for _, p := range seen.Pods {
			load := c.workloads[slices.IndexFunc(c.workloads, func(load *workload) bool { return load.Shape == p.Shape })]
			resident := &pod{name: p.Name, workload: load, node: n, terminating: p.Terminating}
			n.pods = append(n.pods, resident)
			resident.occupy(1)
		}
		nodes[i] = n
	}
	return nodes
}
