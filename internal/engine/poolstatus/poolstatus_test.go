package poolstatus_test

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/engine/poolstatus"
	"github.com/neap/neap/internal/model"
)

type publisher struct{ adapter.Publisher }

func (publisher) Report(context.Context, string, v1alpha1.NodePoolStatus) error { return nil }

func newReporter(b *parttest.Bed) *poolstatus.Reporter {
	return &poolstatus.Reporter{
		Turn: b.Turn, Inventory: b.Inventory, Fleet: b.Fleet, Backoffs: b.Backoffs, Supply: b.Supply, Finder: b.Finder,
		Settings: b.Planner.Settings, Publisher: publisher{},
	}
}

func TestAReportIsMadeSoonAfterAChangeOfNodesAndOtherwiseNowAndThen(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{Resync: 2 * time.Minute}})
	r := newReporter(b)
	r.Step(nil, "")
	b.Ready("n1")
	b.ExpectAfter(b.Turn.Timers.Poll, "the new node", func() bool { return r.Step(nil, "").Pools["a"].Nodes == 1 })
	b.Backoffs.Avoid(parttest.Medium, "sold out")
	b.ExpectAfter(2*time.Minute, "the back-off", func() bool { return len(r.Step(nil, "").Avoided) == 1 })
}

func TestAStatusIsPublishedUntilTheOrchestratorHasIt(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	r := newReporter(b)
	r.Step(nil, "")
	b.Fail("cluster.Report")
	for _, calls := range []int{1, 0} {
		b.Pass(time.Hour)
		r.Step(nil, "")
		b.Expect("calls", b.TryAll("cluster.Report"), calls)
	}
}

func TestConditionsSayWhatStopsAPool(t *testing.T) {
	for name, test := range map[string]struct {
		pool      string
		stale     error
		condition string
		want      model.Reason
	}{
		"under its limit": {pool: "{limits: {nodes: 2}}", condition: v1alpha1.PoolCanGrow, want: "Open"},
		"at its limit":    {pool: "{limits: {nodes: 1}}", condition: v1alpha1.PoolCanGrow, want: model.LimitReached},
		"out of CPUs":     {pool: "{limits: {resources: {cpu: 4}}}", condition: v1alpha1.PoolCanGrow, want: model.LimitReached},
		"no node class":   {pool: "{nodeClassRef: {kind: Class, name: lost}}", condition: v1alpha1.PoolReady, want: model.OfferingUnavailable},
		"a stale view":    {stale: parttest.ErrNoAnswer, condition: v1alpha1.PoolCanShrink, want: model.StateUnknown},
	} {
		b := parttest.New(t, parttest.Options{Pool: test.pool})
		b.Ready("n1")
		b.SetStale(test.stale)
		conditions := newReporter(b).Step(nil, "").Pools["a"].Conditions
		b.Expect(name, meta.FindStatusCondition(conditions, test.condition).Reason, string(test.want))
	}
}
