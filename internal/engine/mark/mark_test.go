package mark_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func TestANodeIsClosedOnlyOnceItsRemovalIsCommitted(t *testing.T) {
	for name, writes := range map[string][]func(*parttest.Bed){
		"the claim first":  {(*parttest.Bed).StoreClaims, (*parttest.Bed).StoreLedger},
		"the ledger first": {(*parttest.Bed).StoreLedger, (*parttest.Bed).StoreClaims},
	} {
		t.Run(name, func(t *testing.T) {
			b := parttest.New(t, parttest.Options{})
			c := b.Ready("n1")
			b.Removals.BeginAlone(c, model.Empty)
			c.CountRemoval()
			for _, write := range writes {
				b.Marks.Keep(c)
				b.Expect("marks", b.Asked("cluster.Mark"), 0)
				write(b)
			}
			b.Marks.Keep(c)
			b.Run("cluster.Mark")
			b.Expect("mark", b.Cluster.Node("n1").Mark, model.Closed)
		})
	}
}

func TestAMarkThatACrashLeftIsLiftedByTheNextLeaderAlone(t *testing.T) {
	old := parttest.New(t, parttest.Options{})
	c := old.Ready("n1")
	old.Marks.SetRole(c, mark.Rival)
	old.Marks.Keep(c)
	old.Run("cluster.Mark")

	b := old.Successor()
	b.Marks.Keep(b.Claims.OfInstance("n1"))
	b.Run("cluster.Mark")
	old.Pass(time.Hour)
	old.Marks.Keep(c)
	b.Expect("the old leader's write", old.Try("cluster.Mark"), adapter.ErrDeposed)
	b.Expect("mark", b.Cluster.Node("n1").Mark, model.Open)
}

func TestAWriteIsBelievedForAsLongAsTheViewMayTrailIt(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{ViewLag: 7 * time.Second}})
	c := b.Ready("n1")
	c.Spare = true
	writes := func() bool {
		b.Marks.Keep(c)
		return b.TryAll("cluster.Mark") > 0
	}
	b.Marks.Keep(c)
	b.Fail("cluster.Mark")
	b.ExpectAfter(b.Turn.Timers.Retry, "the retry of a write that failed", writes)
	b.ExpectAfter(7*time.Second, "the repeat of a write that does not show", writes)
	b.Expect("settled", b.Marks.Settled(c), false)
	b.Observe()
	b.Expect("written again once it shows", writes(), false)
	b.Expect("settled once it shows", b.Marks.Settled(c), true)
}

func TestTheStrictestMarkIsWanted(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Ready("n1")
	for i, step := range []struct {
		change func()
		want   model.Mark
	}{
		{func() { c.Spare = true }, model.Discouraged},
		{func() { b.Marks.SetRole(c, mark.Target) }, model.Open},
		{func() { c.Status.Held = true }, model.Held},
		{func() { b.Marks.Earmark(c) }, model.Earmarked},
		{func() { c.Status.WindingDown = true }, model.Closed},
	} {
		step.change()
		b.Expect(fmt.Sprint("after change ", i), b.Marks.Wanted(c), step.want)
	}
	c.Drop()
	b.Expect("remembered once it is dropped", b.Marks.Earmarked(c), false)
}
