package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/model"
)

func TestAPoolWithLimitsOffersDozensOfAlternatives(t *testing.T) {
	w := newWorld(t, "{limits: {resources: {cpu: 8}}}")
	types := []cloud.MachineType{machineType(5)}
	for i := range 50 {
		twin := machineType(4)
		twin.Name = fmt.Sprint("twin", i)
		types = append(types, twin)
	}
	w.sell(types...)
	w.submit(2, shape("web", 4))
	w.run(time.Minute)
	w.expectFleet(2)
	for _, call := range w.cloud.Calls(fake.OpLaunch) {
		expect(t, "dozens of choices", len(call.Request.Choices) >= 36, true)
		for _, choice := range call.Request.Choices {
			expect(t, "a choice that could pass the limit", choice.MachineType == "c5", false)
		}
	}
}

func TestAnUnansweredLaunchCountsAsItsLargestAlternative(t *testing.T) {
	w := newWorld(t, "{limits: {resources: {cpu: 4}}}")
	w.stall = "cloud.Launch"
	w.submit(1, shape("web", 2))
	w.run(10 * time.Second)
	w.submit(1, shape("api", 2))
	w.run(10 * time.Second)
	expect(t, "claims while the cloud may still choose 4 CPUs", len(w.Kept), 1)

	w.stall = ""
	w.run(2 * time.Minute)
	w.expectFleet(2)
}

func TestAMarketThatKeepsInterruptingIsAvoidedForLonger(t *testing.T) {
	w, _ := running(t, withSpot, 1)
	key := model.Key{InstanceType: "c2", Zone: "zone-a", CapacityType: model.Spot}
	avoided := func() bool {
		for _, o := range w.engine.planner.Snapshot().Offerings {
			if o.Key() == key {
				return o.Avoid != nil
			}
		}
		t.Fatal("the market is not on sale")
		return false
	}
	for _, minutes := range []time.Duration{3, 6, 12} {
		w.engine.backoffs.Interrupt(key)
		w.run(minutes*time.Minute - 10*time.Second)
		expect(t, fmt.Sprintf("avoided just before %d minutes", minutes), avoided(), true)
		w.run(20 * time.Second)
		expect(t, "avoided just after", avoided(), false)
	}
}
