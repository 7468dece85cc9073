package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	catalogs "github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// largeWorld has 5,000 full nodes with 150,000 pods of 3,000 workloads, and the simulated catalog.
// Its search for removals never ends: in a controller that runs beside the loop.
func largeWorld(b *testing.B) *world {
	w := newWorld(b, "{}")
	big := machineType(30)
	w.sell(append(catalogs.Simulated(), big)...)
	shapes := make([]*model.Shape, 3000)
	for i := range shapes {
		shapes[i] = shape(fmt.Sprint("old-", i), 1)
	}
	for i := range 5000 {
		name := fmt.Sprintf("old-%04d", i)
		w.booted[name] = true
		w.cloud.AddInstance(cloud.Instance{ID: name, State: cloud.Running, Choice: cloud.Choice{MachineType: big.Name, Zone: "zone-a", CapacityType: cloud.OnDemand}})
		n := &model.Node{Name: name, ProviderID: name, State: model.Ready, Machine: model.Machine{
			Pool: "a", Allocatable: market.Resources(big.Allocatable),
			Labels: model.Labels{model.LabelPool: "a", model.LabelHostname: name, model.LabelZone: "zone-a"},
		}}
		for j := range 30 {
			n.Pods = append(n.Pods, w.pod(shapes[(i*7+j*101)%len(shapes)]))
		}
		w.nodes = append(w.nodes, n)
	}
	w.stall = "plan.full"
	w.settle()
	expect(b, "claims", len(w.Kept), 5000)
	return w
}

func BenchmarkTick(b *testing.B) {
	w := largeWorld(b)
	b.Run("idle", func(b *testing.B) {
		for b.Loop() {
			w.engine.Tick()
		}
	})
	b.Run("a node has changed and every report is due", func(b *testing.B) {
		for b.Loop() {
			_ = w.change("old-2500", func(*model.Node) {})
			w.now = w.now.Add(pace.DefaultTimers().Poll)
			w.engine.Tick()
		}
	})
}

// BenchmarkThousandNewPods times from the close of the batch to the last launch call: the snapshot,
// the plan, its verification, and the writes of claims and ledger to a store in memory.
func BenchmarkThousandNewPods(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		w := largeWorld(b)
		for i := range 50 {
			s := shape(fmt.Sprint("new-", i), 0.25+float64(i%13)/4)
			s.Requests[model.Memory] = int64(1+i%7) << 29
			w.submit(20, s)
		}
		w.settle()
		w.now = w.now.Add(time.Second)
		b.StartTimer()

		w.settle()

		b.StopTimer()
		provided := 0
		for _, c := range w.engine.claims.All() {
			if c.Status.ProviderID != "" {
				provided += len(w.engine.demand.WaitingFor(c))
			}
		}
		expect(b, "pods with a machine", provided, len(w.pending))
		b.ReportMetric(float64(len(w.cloud.Calls(fake.OpLaunch))), "calls")
		b.StartTimer()
	}
}
