package sim

import (
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// knowledge is what the cloud has shown to each process of what is on offer. A decision is held to no more than that.
type knowledge struct {
	// groups has those that the scenario gives, and catalogs is by pool.
	groups, catalogs map[string]*hearsay
}

// hearsay is when each process was first told of something, and when one of those next wrote the ledger.
type hearsay struct {
	heard  map[*process]time.Duration
	stored time.Duration
}

func newKnowledge(pools []*v1alpha1.NodePool, groups []cloud.Group) knowledge {
	k := knowledge{groups: map[string]*hearsay{}, catalogs: map[string]*hearsay{}}
	for _, g := range groups {
		k.groups[g.Name] = &hearsay{heard: map[*process]time.Duration{}, stored: scenario.Never}
	}
	for _, pool := range pools {
		k.catalogs[pool.Name] = &hearsay{heard: map[*process]time.Duration{}, stored: scenario.Never}
	}
	return k
}

func (h *hearsay) hear(p *process) {
	if _, before := h.heard[p]; !before {
		h.heard[p] = p.elapsed
	}
}

// knownTo reports whether the process behind a decision had been told by then. With no process, any will do.
func (h *hearsay) knownTo(d decision) bool {
	for p, at := range h.heard {
		if (p == d.by || d.by == nil) && at <= d.at-planTime {
			return true
		}
	}
	return false
}

// listed notes that a process has been given a list of groups.
func (k knowledge) listed(p *process, groups []cloud.Group) {
	for _, g := range groups {
		if h := k.groups[g.Name]; h != nil {
			h.hear(p)
		}
	}
}

// stored notes that the ledger has been written.
func (k knowledge) stored(d decision) {
	for _, h := range k.groups {
		if h.knownTo(d) {
			h.stored = min(h.stored, d.by.elapsed)
		}
	}
}

// unseen reports whether the process behind a decision had never been shown an offering.
func (k knowledge) unseen(o *model.Offering, d decision) bool {
	if h := k.groups[o.Group]; h != nil {
		return !h.knownTo(d)
	}
	return !k.catalogs[o.Pool].knownTo(d)
}

// unheardOf reports whether every list had hidden a group from the process behind a decision, and no earlier one could have left word of it.
func (k knowledge) unheardOf(group string, d decision) bool {
	h := k.groups[group]
	return h != nil && !h.knownTo(d) && h.stored > d.at-planTime
}
