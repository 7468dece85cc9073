// Package savings compares what moves were planned to save with what they did, and backs a pool off when
// the two differ. That happens if the scheduler places pods otherwise than foreseen, or replacements fail.
package savings

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// Timers are the waiting times of a Book.
type Timers struct {
	// Settle is for how long after its last node has gone a move answers for what is bought.
	Settle time.Duration
	// The first back-off is Pause. Each miss in a row quadruples it, up to LongestPause.
	Pause, LongestPause time.Duration
}

// Account is what the moves of one pool have come to. It is stored.
type Account struct {
	// Planned and Realised are sums of hourly savings.
	Planned  float64 `json:"planned"`
	Realised float64 `json:"realised"`
	// Misses counts the latest moves in a row that fell short, and Until is when the back-off for them ends.
	Misses int       `json:"misses,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	// Owed is what later moves must still save before Misses starts over: at first, by how much the latest miss fell short.
	// So a move that only takes back the one before it, as in a cycle, does not count as a success.
	Owed  float64 `json:"owed,omitempty"`
	Total Total   `json:"total,omitzero"`
}

// Outcome is a move, and what it has saved by the hour.
type Outcome struct {
	Move, Pool        string
	Planned, Realised float64
	Began             time.Time
	// Nodes are those that it removes.
	Nodes     []string
	Evictions int
	// Over says that Realised is final.
	Over bool
	// Undone says that one of its nodes stays after all.
	Undone bool
}

// Missed reports whether the move fell so far short that its pool backs off. The first stage of a
// replacement is planned to save less than nothing.
func (o Outcome) Missed() bool {
	return o.Planned-o.Realised > math.Abs(o.Planned)/2 || o.Undone && o.Planned <= 0
}

// Book follows the moves that are meant to save.
type Book struct {
	timers Timers
	// accounts is replaced and never changed, so that it can be handed out.
	accounts map[string]Account
	open     map[string]*move
	// over are the latest moves that are, newest first. It is replaced and never changed.
	over []Outcome
}

// keptMoves is how many a Book remembers once they are over.
const keptMoves = 100

type move struct {
	Outcome
	// going counts its nodes, less those that stay after all.
	going int
	// evicted counts, by workload, the pods for whose successors no machine has been bought.
	evicted map[string]int
	// outgrown is the part of its saving that growth has taken back already.
	outgrown float64
	// seen is when one of its nodes was last on its way out.
	seen time.Time
}

// New returns a book with no account.
func New(timers Timers) *Book { return &Book{timers: timers, open: map[string]*move{}} }

// Inherit carries on from stored accounts, by pool, which must not be changed afterwards.
func (b *Book) Inherit(accounts map[string]Account) { b.accounts = accounts }

// Begin opens a move of the named nodes.
func (b *Book) Begin(id, pool string, nodes []string, planned float64, now time.Time) {
	outcome := Outcome{Move: id, Pool: pool, Planned: planned, Realised: planned, Began: now, Nodes: nodes}
	b.open[id] = &move{Outcome: outcome, going: len(nodes), evicted: map[string]int{}, seen: now}
}

// Cancel forgets a move that was called off before it had cost anything.
func (b *Book) Cancel(id string) { delete(b.open, id) }

// Evicted notes that a move has evicted a pod of a workload.
func (b *Book) Evicted(id, workload string) {
	if m := b.open[id]; m != nil {
		m.evicted[workload]++
		m.Evictions++
	}
}

// Stays notes that a node of a move, at that price, is kept after all.
func (b *Book) Stays(id string, price float64) {
	if m := b.open[id]; m != nil {
		m.Realised -= price
		m.Undone = true
		m.going--
	}
}

// Added notes that a move needs a machine which it had not planned for.
func (b *Book) Added(id string, price float64) {
	if m := b.open[id]; m != nil {
		m.Realised -= price
	}
}

// BoughtFor notes that a waiting pod of a workload takes that much of a new machine's price. It may succeed an evicted one,
// and then a move answers for it.
func (b *Book) BoughtFor(workload string, price float64) (answered bool) {
	for _, id := range slices.Sorted(maps.Keys(b.open)) {
		if m := b.open[id]; m.evicted[workload] > 0 {
			m.evicted[workload]--
			m.Realised -= price
			return true
		}
	}
	return false
}

// BoughtForHeadroom notes that a machine restores a pool's headroom. Evicted pods may have taken that.
func (b *Book) BoughtForHeadroom(price float64) {
	for _, id := range slices.Sorted(maps.Keys(b.open)) {
		if m := b.open[id]; len(m.evicted) > 0 {
			m.Realised -= price
			return
		}
	}
}

// Step closes and returns the moves that are over, given those that have a node on its way out.
func (b *Book) Step(underWay map[string]bool, now time.Time) []Outcome {
	var ended []*move
	for id, m := range b.open {
		switch {
		case underWay[id]:
			m.seen = now
		case m.Undone || now.Sub(m.seen) >= b.timers.Settle:
			if m.going == 0 {
				// Its replacements were never had, or are empty and go.
				m.Realised = 0
			}
			m.Over = true
			ended = append(ended, m)
			delete(b.open, id)
		}
	}
	slices.SortFunc(ended, func(x, y *move) int { return strings.Compare(x.Move, y.Move) })
	var over []Outcome
	for _, m := range ended {
		b.settle(m, now)
		over = append(over, m.Outcome)
		b.over = slices.Concat([]Outcome{m.Outcome}, b.over[:min(len(b.over), keptMoves-1)])
	}
	return over
}

// Moves returns those that are under way and then the latest that are over, each newest first. They are immutable.
func (b *Book) Moves() []Outcome {
	if len(b.open) == 0 {
		return b.over
	}
	moves := make([]Outcome, 0, len(b.open)+len(b.over))
	for _, m := range b.open {
		moves = append(moves, m.Outcome)
	}
	slices.SortFunc(moves, func(x, y Outcome) int { return cmp.Or(y.Began.Compare(x.Began), strings.Compare(x.Move, y.Move)) })
	return append(moves, b.over...)
}

func (b *Book) settle(m *move, now time.Time) {
	outcome := m.Outcome
	a := b.accounts[outcome.Pool]
	a.Total = a.Total.at(now, a.Total.Hourly+outcome.Realised-min(m.outgrown, max(0, outcome.Realised)))
	a.Planned += outcome.Planned
	a.Realised += outcome.Realised
	switch {
	case outcome.Missed() && a.Until.After(now):
		// It was begun before the back-off, and says nothing new.
	case outcome.Missed():
		steps := max(a.Misses, 0)
		if outcome.Undone {
			// Most often the replacement is sold out, and a pause has no effect until it outlasts the offering's back-off.
			steps *= 2
		}
		a.Until = now.Add(min(b.timers.Pause<<(2*min(steps, 8)), b.timers.LongestPause))
		a.Misses++
		a.Owed = outcome.Planned - outcome.Realised
	case outcome.Realised < a.Owed:
		a.Owed -= outcome.Realised
	default:
		a.Misses = 0
		a.Owed = 0
		if soon := now.Add(b.timers.Pause); a.Until.After(soon) {
			a.Until = soon
		}
	}
	b.put(outcome.Pool, a)
}

func (b *Book) put(pool string, a Account) {
	accounts := map[string]Account{}
	maps.Copy(accounts, b.accounts)
	accounts[pool] = a
	b.accounts = accounts
}

// Halts returns the back-offs that are in force, by pool.
func (b *Book) Halts(now time.Time) []model.Halt {
	var halts []model.Halt
	for _, pool := range slices.Sorted(maps.Keys(b.accounts)) {
		if a := b.accounts[pool]; a.Until.After(now) {
			detail := fmt.Sprintf("has had %s in a row that saved less than half of what was planned; no other is tried before %s",
				model.Counted(a.Misses, "move"), pace.TimeOfDay(a.Until))
			cause := model.Blocker{Reason: model.NoProgress, Object: "nodepool/" + pool, Detail: detail, Remedy: "wait"}
			halts = append(halts, model.Halt{Pool: pool, For: model.Underutilized, Cause: cause})
		}
	}
	return halts
}

// Accounts returns the accounts, by pool. They are immutable.
func (b *Book) Accounts() map[string]Account { return b.accounts }

// Keep forgets the accounts of the pools that fail a test.
func (b *Book) Keep(exists func(pool string) bool) {
	b.accounts = maps.Clone(b.accounts)
	maps.DeleteFunc(b.accounts, func(pool string, _ Account) bool { return !exists(pool) })
}
