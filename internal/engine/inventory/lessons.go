package inventory

import (
	"encoding/json"
	"hash/crc32"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Learn corrects the catalog by what real nodes turn out to have.
func (inv *Inventory) Learn(nodes []*model.Node) {
	if observed := inv.observed.Learn(nodes).Age(inv.Turn.Now, inv.setupOf); observed != inv.observed {
		inv.observed = observed
		inv.outdated = true
		inv.noteLessons()
	}
}

// FollowDialect has the offerings described anew if the Dialect has learned something since they last were.
func (inv *Inventory) FollowDialect(revision uint64) {
	if inv.dialectRevision != revision {
		inv.dialectRevision = revision
		inv.outdated = true
	}
}

// setupOf stands for all that decides how the machines of a pool, or of one of its groups, are set up.
func (inv *Inventory) setupOf(pool, group string) uint32 {
	p := inv.byName[pool]
	if p == nil {
		return 0
	}
	setup := struct {
		Hash     string
		Class    cloud.NodeClass
		Template cloud.Template
	}{Hash: p.Hash, Class: p.Cloud.Class}
	if listed := inv.Listing().Group(group); listed != nil && listed.Template != nil {
		setup.Template = *listed.Template
		setup.Template.Price = 0
	}
	text, _ := json.Marshal(setup) // These are plain values.
	return crc32.ChecksumIEEE(text)
}

// Recall takes up the lessons that an earlier leader stored, before any node has been seen. Nodes can teach them again,
// so damaged ones are passed over.
func (inv *Inventory) Recall(lessons []byte) {
	var in market.Input
	if err := in.Recall(lessons); err != nil {
		inv.Turn.Log.Warn("what earlier nodes taught cannot be read, and is learned anew", "error", err)
		return
	}
	inv.observed = in.Observed
	inv.needs = in.Needs
	inv.lessons = lessons
	inv.outdated = true
}

// Lessons returns what real nodes have taught, as it is to be stored. The caller must not change it.
func (inv *Inventory) Lessons() []byte { return inv.lessons }

func (inv *Inventory) noteLessons() {
	in := market.Input{Observed: inv.observed, Needs: inv.needs}
	inv.lessons = in.Lessons(store.LessonsLimit)
}
