// Package place puts pods on the nodes that a fit.State has, and forecasts where the scheduler would put them.
// It buys nothing and removes nothing.
//
// Begin with Placer. It has three strategies, because their callers want different things of a node:
//
//   - Placer.Waiting and Placer.Fill serve waiting work. They honour soft rules first, and may preempt.
//   - Placer.Tightly serves pods that move to save money. It leaves as little room stranded as it can.
//   - Placer.Nominated, Placer.AsPlanned and Placer.Assign follow a choice that was made earlier.
//
// Forecast is all that Neap assumes of the scheduler's own choices. NextSteering and CheckRoom use both to
// answer a drain that is under way. The verifier and the simulator have their own, and do not use this package.
package place
