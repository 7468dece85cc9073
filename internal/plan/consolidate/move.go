package consolidate

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
)

// scope is where the pods of a move may go.
type scope uint8

const (
	intoFreeRoom scope = iota
	withReplacements
	ontoNewMachines
)

// move is some nodes that go together, and what came of trying that.
type move struct {
	nodes []*candidate
	scope scope
	// target, if set, is the only node that may take their pods.
	target *fit.Node
	bought []*draft.Launch
	// crowded are the pods that fit on no other node, and left those that nothing was bought for either.
	crowded, left []*model.Pod
	// blockers are floors that the move would break.
	blockers []model.Blocker
	// harm, if set, is what the move would leave worse off.
	harm *model.Blocker
	// upsets is set if the move would upset a pod that the plan has placed already.
	upsets bool
	// demotes is set if the move saves by buying what the operator likes less.
	demotes bool
	// price is what the nodes cost by the hour, and reserved the part of it that pays for their pool's reserve.
	price, reserved float64
	// lasts is for how long the saving will, and evictions what they cost in all.
	lasts     time.Duration
	evictions float64
	// laterStages counts the nodes that are to follow one by one, while the new machine is paid for.
	laterStages int
}

func (m *move) reason() model.Reason { return m.nodes[0].reason }

// draining returns the nodes that are still there while the move's pods are placed. One that is lost is not waited for.
func (m *move) draining() []*fit.Node {
	if m.reason().Forced() {
		return nil
	}
	return nodesOf(m.nodes)
}

// possible reports whether the move breaks no rule.
func (m *move) possible() bool {
	if m.reason().Forced() {
		return !m.upsets
	}
	return len(m.left) == 0 && len(m.blockers) == 0 && m.harm == nil && !m.upsets && !m.demotes
}

// sound reports whether the move is possible and, if its purpose is to save, worth it.
func (m *move) sound() bool { return m.possible() && (!m.reason().SavesMoney() || m.pays()) }

// steered reports whether the pods of all the move's nodes are guided to their planned homes.
func (m *move) steered(s *model.Snapshot) bool {
	return !slices.ContainsFunc(m.nodes, func(c *candidate) bool { return !place.Steered(s.SteersMoves, &c.pool.Disruption, c.reason) })
}
