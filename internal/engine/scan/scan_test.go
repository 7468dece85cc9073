package scan_test

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

// scanTo makes a scan whose plan keeps some nodes, and returns its snapshot.
func scanTo(b *parttest.Bed, keeps ...model.Keep) *model.Snapshot {
	d := b.Scanner.Begin()
	d.Plan = &model.Plan{Keep: keeps}
	b.Expect("accepted", b.Scanner.Accept(d, nil), true)
	return d.Snapshot
}

func TestNoScanIsMadeOnAStaleViewOrBeforeANewPoolsCatalog(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.SetStale(parttest.ErrNoAnswer)
	b.Expect("on a stale view", b.Scanner.Due(), false)
	b.SetStale(nil)
	b.Cluster.SetPools(t, "{}", "{}")
	b.Inventory.ReadPools()
	b.Inventory.Poll()
	b.Expect("before the catalog", b.Scanner.Due(), false)
	b.Run("cloud.MachineTypes")
	b.Expect("after it", b.Scanner.Due(), true)
}

func TestANodeSaysOnceWhyItStaysUnlessThatIsOrdinary(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Ready("n1")
	stays := func(reason model.Reason) int {
		scanTo(b, model.Keep{Node: "n1", Reason: reason, Blockers: []model.Blocker{{Reason: reason}}})
		return b.Told(effect.DisruptionBlocked)
	}
	b.Expect("an ordinary reason", stays(model.NotUnderutilized), 0)
	b.Expect("a budget", stays(model.NotEnoughPdb), 1)
	b.Expect("the same again", stays(model.NotEnoughPdb), 1)
	b.Change("n1", func(n *model.Node) { n.Retiring = true })
	b.Expect("once it is due", stays(model.NotEnoughPdb), 2)
}

func TestACostlyRefusalIsHandedToTheNextScanAlone(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	costly := model.Keep{Node: "n1", Basis: "digest", NextCheck: b.Turn.Now.Add(time.Hour)}
	scanTo(b, costly, model.Keep{Node: "n2", NextCheck: costly.NextCheck})
	b.Expect("the next", scanTo(b).History.Unremovable, map[string]model.Keep{"n1": costly})
	b.Expect("the one after", len(scanTo(b).History.Unremovable), 0)
}

func TestAScanSeesThatANodesPauseIsOver(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	b.Removals.BeginAlone(c, model.Empty)
	b.Removals.Reopen(c, time.Minute, "a pod has landed")
	b.ExpectAfter(time.Minute, "the end of the pin", func() bool { return scanTo(b).Nodes[0].Pinned == nil })
}
