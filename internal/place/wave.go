package place

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// Room comes and goes while a node drains, so what a plan found harmless is judged again before each wave.
// A delicate pod goes only when and where it comes to no harm, and with no company that could change that.

// compose decides which of the due pods go in this wave, and how. It returns the pods that cannot be moved without harm.
func (s *steeringSearch) compose(step *Steering) []Homeless {
	s.findDelicate()
	s.placer.EvictGoing(s.movers, fit.Diagnostic)
	delicate := func(r *fit.Resident) bool { return s.delicate[r.Pod] }
	if s.unsettled && slices.ContainsFunc(s.due(step), delicate) {
		step.postpone(s.due(step))
		return nil
	}
	step.postpone(slices.DeleteFunc(s.due(step), func(r *fit.Resident) bool { return !delicate(r) || !s.awaitsReplica(r) }))
	atRisk := s.vet(step)
	s.dropNodesOf(atRisk)
	step.postpone(slices.DeleteFunc(s.due(step), func(r *fit.Resident) bool { return !delicate(r) || !s.homeNotFree(r, step.Homes) }))
	due := s.due(step)
	if slices.ContainsFunc(due, s.takesItsChance) {
		s.limitCompany(step, due)
		return atRisk
	}
	careful := slices.ContainsFunc(due, delicate)
	s.choose(step, slices.DeleteFunc(slices.Clone(due), func(r *fit.Resident) bool { return !careful && !s.drains.Guided[r.Pod.UID] }))
	if len(step.Pods) == 0 {
		return append(atRisk, s.vetUnsteered(due)...)
	}
	// Other pods would be herded onto the target, and take its room.
	alone := step.Node != "" && slices.ContainsFunc(step.Pods, func(pod *model.Pod) bool { return s.delicate[pod] })
	step.postpone(slices.DeleteFunc(due, func(r *fit.Resident) bool { return step.Takes(r.Pod) || !alone && !delicate(r) }))
	return atRisk
}

func (st *Steering) postpone(pods []*fit.Resident) {
	for _, r := range pods {
		st.Deferred[r.Pod.UID] = true
	}
}

// due lists the movers that may still go in this wave.
func (s *steeringSearch) due(step *Steering) []*fit.Resident {
	return slices.DeleteFunc(slices.Clone(s.movers), func(r *fit.Resident) bool { return !s.drains.Due[r.Pod.UID] || step.Deferred[r.Pod.UID] })
}

func (s *steeringSearch) findDelicate() {
	s.placer.EvictGoing(s.movers, fit.Strict)
	s.delicate = map[*model.Pod]bool{}
	byClass := map[*fit.Class]bool{}
	for _, r := range s.movers {
		if s.placer.stakesOn(r.Node) == NoStakes {
			continue
		}
		class := s.state.ClassOf(r.Pod)
		if _, known := byClass[class]; !known {
			s.state.WhatIf(func() {
				s.state.Remove(r)
				byClass[class] = s.state.Moves.Delicate(s.state.Add(r.Pod, r.Node))
			})
		}
		s.delicate[r.Pod] = byClass[class]
	}
}

// takesItsChance reports whether a mover is delicate, and cannot be steered at all.
func (s *steeringSearch) takesItsChance(r *fit.Resident) bool {
	return s.delicate[r.Pod] && !s.forecast.steers(r.Class)
}

// awaitsReplica reports whether a replica of the mover is still stopping, and has no successor until it has.
func (s *steeringSearch) awaitsReplica(r *fit.Resident) bool {
	return turn(r.Pod.Shape) > 0 && slices.ContainsFunc(s.stopping, func(other *fit.Resident) bool {
		return other.Pod.Shape.Owner == r.Pod.Shape.Owner && slices.Contains(s.drains.Nodes, other.Node.Name)
	})
}

// homeNotFree reports whether a mover's home will be open to it only once some pods have stopped.
func (s *steeringSearch) homeNotFree(r *fit.Resident, homes map[string]string) bool {
	home := s.state.Node(homes[r.Pod.Name])
	return home != nil && (s.contested(home) || s.repelledFrom(r.Pod.Shape, home))
}

// repelledFrom reports whether a pod that is stopping keeps a shape off a node, by the hard anti-affinity of either.
// The state leaves such pods out, but the scheduler counts them until they are gone.
func (s *steeringSearch) repelledFrom(shape *model.Shape, home *fit.Node) bool {
	snap := s.placer.snap
	repels := func(own, other *model.Shape, n *model.Node) bool {
		return slices.ContainsFunc(own.AntiAffinity, func(rule model.PodRule) bool {
			domain := n.Labels[rule.TopologyKey]
			shared := n == home.Source || domain != "" && domain == home.Labels[rule.TopologyKey]
			return !rule.Soft && shared && rule.Selector.Matches(other, snap.Namespaces[other.Namespace])
		})
	}
	return slices.ContainsFunc(s.stopping, func(r *fit.Resident) bool {
		return repels(shape, r.Pod.Shape, r.Node.Source) || repels(r.Pod.Shape, shape, r.Node.Source)
	})
}

// contested reports whether a waiting pod may take a node's room, once the pods that are stopping there have gone.
// Its nomination does not tell, as the snapshot has in its place the machine that is coming for it.
func (s *steeringSearch) contested(n *fit.Node) (contested bool) {
	victims := slices.DeleteFunc(slices.Clone(s.stopping), func(r *fit.Resident) bool { return r.Node != n })
	if len(victims) == 0 {
		return false
	}
	s.state.WhatIf(func() {
		s.forecast.endTerminating(n)
		contested = slices.ContainsFunc(s.placer.snap.Pending, func(pod *model.Pod) bool {
			outranks := func(victim *fit.Resident) bool { return pod.Shape.Priority > victim.Pod.Shape.Priority }
			preempts := !pod.Shape.NeverPreempts && slices.ContainsFunc(victims, outranks)
			return preempts || s.state.FitsNode(s.state.Class(pod.Shape), n)
		})
	})
	return contested
}

// inFlight runs a trial in which a mover has left its node.
func (s *steeringSearch) inFlight(r *fit.Resident, trial func(*flight)) {
	s.state.WhatIf(func() {
		s.state.Remove(r)
		fl := &flight{Pod: Pod{r.Pod, s.state.ClassOf(r.Pod)}, Forecast: s.forecast, stakes: s.placer.stakesOn(r.Node), forerunners: s.forerunners(r)}
		s.state.AsScheduler(func() { trial(fl) })
	})
}

// forerunners takes the newest replicas of a mover for the successors of those that its node has lost.
func (s *steeringSearch) forerunners(r *fit.Resident) []*fit.Resident {
	lost := s.drains.Lost[r.Node.Name][r.Pod.Shape.Workload()]
	if lost == 0 {
		return nil
	}
	replicas := slices.DeleteFunc(slices.Collect(r.Class.Replicas()), func(other *fit.Resident) bool { return other.Planned() || other.Node.Leaving() })
	slices.SortFunc(replicas, func(a, b *fit.Resident) int {
		return cmp.Or(b.Pod.Created.Compare(a.Pod.Created), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	return replicas[:min(lost, len(replicas))]
}

// vet returns the delicate movers that cannot go without harm, and gives another home to those that can go only so.
// Consent is judged before a pod is due, so that a drain which cannot end evicts no more.
func (s *steeringSearch) vet(step *Steering) (atRisk []Homeless) {
	for _, r := range s.movers {
		if !s.delicate[r.Pod] {
			continue
		}
		var found Homeless
		s.inFlight(r, func(fl *flight) {
			// Their room may be free by the time that the pod lands.
			for _, stopping := range s.stopping {
				s.forecast.endTerminating(stopping.Node)
			}
			if n := fl.unagreed(); n != nil {
				found = Homeless{Blocker: *fl.notAgreed(n), Coming: inTransit(n)}
			}
		})
		if found.Blocker.Reason == "" && s.drains.Due[r.Pod.UID] && !step.Deferred[r.Pod.UID] {
			found = s.vetDue(r, step.Homes)
		}
		if found.Blocker.Reason != "" {
			found.Node = r.Node.Name
			found.AtRisk = true
			atRisk = append(atRisk, found)
		}
	}
	return atRisk
}

// vetDue returns the zero value for a mover that can go now. Whatever its stakes, it needs a harmless place.
func (s *steeringSearch) vetDue(r *fit.Resident, homes map[string]string) (found Homeless) {
	steers := s.forecast.steers(r.Class)
	var harm *model.Blocker
	s.inFlight(r, func(fl *flight) {
		harm = fl.risk()
		if harm != nil {
			found = Homeless{Blocker: *harm, Coming: inTransit(fl.feared)}
		} else if !steers {
			_, harm = fl.seekPlaces()
		}
	})
	if found.Blocker.Reason != "" {
		return found
	}
	if steers && s.forecast.Steerable(r.Class) {
		// A node that has to go takes a chance only if no home is sure.
		harm = s.rehome(r, homes, AllAtStake)
		if stakes := s.placer.stakesOn(r.Node); harm != nil && stakes != AllAtStake {
			harm = s.rehome(r, homes, stakes)
		}
	}
	if harm == nil {
		return Homeless{}
	}
	found.Blocker = *harm
	s.inFlight(r, func(fl *flight) {
		found.Coming = slices.ContainsFunc(s.upcoming, func(n *fit.Node) bool { return s.state.FitsIfOpen(fl.Class, n) && fl.harmOn(n) == nil })
	})
	return found
}

// inTransit reports whether a node's room is worth waiting out: the node is going, or has yet to get the pods that it was bought for.
func inTransit(n *fit.Node) bool { return n.Leaving() || n.Upcoming() }

// seekPlaces reports whether the pod has more harmless places than its company can take. If not, it returns the harm of another place, if any.
func (fl *flight) seekPlaces() (assured bool, harm *model.Blocker) {
	harmless := 0
	for n := range fl.state.Landings(fl.Class, anyNode) {
		if found := fl.harmOn(n); found != nil {
			harm = found
		} else if fl.state.Fits(fl.Class, n) {
			harmless++
		}
		if harmless > fl.company {
			return true, nil
		}
	}
	return false, harm
}

// harmIfSent returns what could come of steering a mover to a node.
func (s *steeringSearch) harmIfSent(r *fit.Resident, to *fit.Node, stakes Stakes) (harm *model.Blocker) {
	s.inFlight(r, func(fl *flight) {
		fl.home = to
		fl.stakes = stakes
		harm = fl.harmOn(to)
		if harm == nil {
			harm = fl.risk()
		}
	})
	return harm
}

// rehome sees to it that a mover's home is harmless, or returns the harm. It takes a twin's home before the room of another pod.
func (s *steeringSearch) rehome(r *fit.Resident, homes map[string]string, stakes Stakes) *model.Blocker {
	name := r.Pod.Name
	harm := s.harmIfSent(r, s.state.Node(homes[name]), stakes)
	if harm == nil {
		return nil
	}
	for _, twin := range s.movers {
		if other := twin.Pod.Name; twin.Class == r.Class && homes[other] != homes[name] && s.harmIfSent(r, s.state.Node(homes[other]), stakes) == nil {
			homes[name], homes[other] = homes[other], homes[name]
			return nil
		}
	}
	var others []*fit.Node
	s.inFlight(r, func(fl *flight) {
		others = slices.Collect(s.state.Landings(fl.Class, func(n *fit.Node) bool { return s.state.Fits(fl.Class, n) }))
	})
	for _, n := range others {
		if s.harmIfSent(r, n, stakes) == nil {
			homes[name] = n.Name
			return nil
		}
	}
	return harm
}

// vetUnsteered returns the delicate pods that could be harmed, of some that no step can take because a hard rule keeps them from their homes for now.
func (s *steeringSearch) vetUnsteered(due []*fit.Resident) (atRisk []Homeless) {
	for _, r := range due {
		if !s.delicate[r.Pod] || !s.forecast.Steerable(r.Class) {
			continue
		}
		s.inFlight(r, func(fl *flight) {
			for n := range s.state.Landings(fl.Class, func(n *fit.Node) bool { return s.state.Fits(fl.Class, n) }) {
				if harm := fl.harmOn(n); harm != nil {
					atRisk = append(atRisk, Homeless{Node: r.Node.Name, Blocker: *harm, AtRisk: true})
					return
				}
			}
		})
	}
	return atRisk
}

// limitCompany makes a wave of the pods that take their chance, and of as many others as cannot spoil it.
// They go first, while the room that was planned for them is still there.
func (s *steeringSearch) limitCompany(step *Steering, due []*fit.Resident) {
	most := len(due)
	going := 0
	// went says for each workload whether its first pod goes.
	went := map[string]bool{}
	for _, r := range s.fewestPlacesFirst(due) {
		workload := r.Pod.Shape.Workload()
		goes, decided := went[workload]
		if decided {
			// Replicas bear on each other's landing. Those that may come back must go together all the same.
			goes = goes && protect.MayReturn(r.Pod.Shape)
		} else if going < most {
			size := s.companyBorne(r, most-1) + 1
			goes = size > going
			if goes {
				most = size
			}
		}
		went[workload] = went[workload] || goes
		if goes {
			going++
		} else {
			step.Deferred[r.Pod.UID] = true
		}
	}
	for _, r := range due {
		switch {
		case s.takesItsChance(r):
		case going < most && !s.delicate[r.Pod] && !s.drains.Guided[r.Pod.UID] && !protect.MayReturn(r.Pod.Shape):
			going++
		default:
			step.Deferred[r.Pod.UID] = true
		}
	}
}

// fewestPlacesFirst lists the pods that take their chance, so that none takes the only harmless place of one that comes after it.
func (s *steeringSearch) fewestPlacesFirst(due []*fit.Resident) []*fit.Resident {
	pods := slices.DeleteFunc(slices.Clone(due), func(r *fit.Resident) bool { return !s.takesItsChance(r) })
	hasChoice := map[*fit.Class]int{}
	for _, r := range pods {
		if _, known := hasChoice[r.Class]; known {
			continue
		}
		hasChoice[r.Class] = 0
		s.inFlight(r, func(fl *flight) {
			fl.company = 1
			if several, _ := fl.seekPlaces(); several {
				hasChoice[r.Class] = 1
			}
		})
	}
	slices.SortStableFunc(pods, func(a, b *fit.Resident) int { return hasChoice[a.Class] - hasChoice[b.Class] })
	return pods
}

// companyBorne returns a number of other pods, up to most, that can land before a mover without harm to it.
func (s *steeringSearch) companyBorne(r *fit.Resident, most int) (company int) {
	s.inFlight(r, func(fl *flight) {
		for fl.company = most; fl.company > 0; fl.company /= 2 {
			if assured, _ := fl.seekPlaces(); assured && fl.risk() == nil {
				break
			}
		}
		company = fl.company
	})
	return company
}
