package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// shrinker chooses the nodes that go, once all waiting work has its place.
type shrinker struct {
	*planner
	guard   *protect.Guard
	tally   *protect.Tally
	rations *protect.Rations
	allow   *allowance
	homes   *placer
	ties    *ties
	// all has an entry for each node of the snapshot that is not on its way out; byIndex finds it.
	all     []*candidate
	byIndex []*candidate
	moves   int
	// draining says that some node was on its way out before this plan.
	draining bool
	// surged are the fixed pools that have their one extra machine.
	surged map[string]bool
	// effort is the work that the search may still do, in pods tried.
	effort int
	// podPrice is what the average pod pays for its share of the fleet.
	podPrice  float64
	appraiser *appraiser
	world     digest
	// reserves caches reserveOf by pool.
	reserves map[string]*reserve
	// leeway is the latitude with which moves are tried. It is Strict outside of with.
	leeway fit.Latitude
}

// candidate is a node that is not on its way out yet.
type candidate struct {
	*fit.Node
	pool *poolAllowance
	// reason is why the node would go.
	reason      model.Reason
	disruptions protect.Disruptions
	// draws is nil until it is needed.
	draws protect.Draws
	// overriding says that it would go though its pods protect it, and overrides are those protections.
	overriding bool
	overrides  []model.Blocker
	// pods counts those that would be evicted, and weight is the harm in that; a plain pod weighs 1.
	pods   int
	weight float64
	// worth estimates the price of the node's work on machines that suit it.
	worth float64
	// use is its place in the latest queue.
	use float64

	// blockers stop the node from being tried at all. refusal is what came of trying.
	blockers, refusal []model.Blocker
	// overdue is what keeps a due node from going for that reason, while it may yet go as unneeded.
	overdue   []model.Blocker
	nextCheck time.Time
	basis     string
	// remembered refusals come from an earlier plan.
	remembered bool
	// receives is set once a move relies on the node.
	receives bool
	// mayEmpty says that nothing keeps the node which time will not lift, and spare that its work has room elsewhere.
	mayEmpty, spare bool
	// failed is the move into free room that was tried for the node in this round, if that came to nothing.
	failed *move
}

func (c *candidate) open() bool { return len(c.blockers) == 0 && !c.Removed && !c.receives }

// shrink fills in the plan's Remove, Keep, Close and Discourage.
func (p *planner) shrink() {
	s := newShrinker(p)
	for _, c := range s.all {
		s.triage(c)
	}
	s.appraiseAll()
	s.closeTargets()
	s.recall()
	s.replaceDue()
	s.removeWholeGroups()
	s.removeEmpty()
	s.consolidate()
	s.replaceInStages()
	s.listKept()
}

func newShrinker(p *planner) *shrinker {
	s := &shrinker{
		planner: p, guard: protect.New(p.snap), tally: protect.NewTally(p.snap), rations: protect.NewRations(p.snap), reserves: map[string]*reserve{},
		allow: newAllowance(p.snap), homes: newPlacer(p.snap, p.state),
		ties: newTies(p.snap, p.state), byIndex: make([]*candidate, len(p.snap.Nodes)), surged: map[string]bool{},
		effort: routineEffort + routineEffortPerNode*len(p.snap.Nodes),
	}
	if p.snap.Destination {
		s.effort = fullEffort + fullEffortPerNode*len(p.snap.Nodes)
	}
	candidates := make([]candidate, len(p.snap.Nodes))
	for _, n := range p.state.Nodes() {
		node := n.Source
		// A node that this plan reopens still counts: the plan that is acted on for growth may not reopen it.
		if node != nil && (n.Removed || node.State == model.Closing && !p.snap.Destination) {
			s.tally.Spend(s.guard.Disruptions(node, s.allow.rules(node.Pool)), 1)
			s.allow.spend(n.Pool, node.Going, 1, 0)
			s.draining = true
			if pool := p.pools[node.Pool]; pool != nil {
				s.rations.Spend(s.guard.Draws(node, pool, node.Going), 1)
			}
		}
		if node != nil && n.Removed {
			p.plan.Remove = append(p.plan.Remove, model.Removal{Node: n.Name, Reason: cmp.Or(node.Going, model.CurrentlyBeingDeleted)})
			s.surged[n.Pool] = true
			if p.snap.Destination {
				p.shop().refund(n.Machine)
			}
			continue
		}
		if !n.Removed {
			s.allow.count(n.Machine, 1)
			// A machine that may never join holds up no group's minimum.
			if g := s.allow.groups[n.Group]; g != nil && node != nil && node.State == model.Upcoming && !p.snap.Destination {
				g.staying--
			}
		}
		if node != nil {
			c := &candidates[n.Index]
			c.Node = n
			c.pool = s.allow.pools[n.Pool]
			s.all = append(s.all, c)
			s.byIndex[n.Index] = c
		}
	}
	return s
}

// closeTargets keeps moved work off the nodes on which a move cannot rely.
func (s *shrinker) closeTargets() {
	for _, n := range s.state.Nodes() {
		coming := n.Source == nil || n.Source.State == model.Upcoming
		due := n.Source != nil && n.Source.Due != ""
		// What preemption would free beyond its purpose is not free yet, and for headroom never will be.
		if !n.Removed && (coming && !s.snap.Destination || due || s.preempts(n)) {
			s.state.SetClosed(n, true)
		}
	}
	for _, c := range s.all {
		if len(c.blockers) > 0 && s.awaitsItsEnd(c) || s.waitsForJobs(c) {
			s.state.SetClosed(c.Node, true)
			s.plan.Close = append(s.plan.Close, c.Name)
		}
	}
}

func (s *shrinker) listKept() {
	s.plan.Keep = slices.Grow(s.plan.Keep, len(s.all))
	for _, c := range s.all {
		if !c.Removed {
			s.plan.Keep = append(s.plan.Keep, s.verdict(c))
		}
	}
	s.plan.Discourage = s.discouraged()
}

// verdict says why a node stays.
func (s *shrinker) verdict(c *candidate) model.Keep {
	keep := model.Keep{Node: c.Name, Blockers: c.blockers, NextCheck: c.nextCheck}
	switch {
	case len(c.blockers) > 0:
	case len(c.refusal) > 0:
		keep.Blockers = c.refusal
		keep.Basis = c.basis
	default:
		keep.Blockers, keep.NextCheck = s.overdrawn(c)
		if c.receives {
			keep.Blockers = append(keep.Blockers, receiving(c, "pods that move"))
		} else if len(keep.Blockers) == 0 {
			keep.Blockers = []model.Blocker{{
				Reason: model.NotUnneededOtherReason, Object: "node/" + c.Name,
				Detail: "was not reached: the search spent its effort on more wasteful nodes", Remedy: "wait for a later plan",
			}}
		}
	}
	if len(c.overdue) > 0 {
		keep.Blockers = distinct(slices.Concat(c.overdue, keep.Blockers))
	}
	keep.Reason = keep.Blockers[0].Reason
	if byPod(keep.Reason) && keep.Reason != model.BlockedByOnCompletionPod {
		keep.Reason = model.BlockedByPod
	}
	return keep
}

// byPod reports whether a reason is one for which a pod keeps its node.
func byPod(reason model.Reason) bool {
	switch reason {
	case model.ControllerNotFound, model.NotReplicated, model.LocalStorageRequested, model.NotSafeToEvictAnnotation,
		model.UnmovableKubeSystemPod, model.NotEnoughPdb, model.NotModelled, model.BlockedByOnCompletionPod,
		model.LastReadyReplica, model.AwaitingSuccessors, model.ToleratesCordon, model.RolloutInProgress:
		return true
	default:
		return false
	}
}

func receiving(c *candidate, what string) model.Blocker {
	return model.Blocker{Reason: model.ReceivesPods, Object: "node/" + c.Name, Detail: "is needed for " + what}
}
