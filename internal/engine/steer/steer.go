// Package steer guides pods to the nodes that a plan has chosen for them. The scheduler still decides.
//
// Holds does so for waiting pods and new nodes, and Evictions for the pods of a drain. Steering is an
// optional ability of an orchestrator: without an adapter.Steerer, at most the nodes of gangs are held.
package steer

import (
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/demand"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/fleet"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/mark"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
)

// Parts are what steering works with.
type Parts struct {
	Turn      *effect.Turn
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Fleet     *fleet.Fleet
	Demand    *demand.Demand
	Marks     *mark.Marks
	Growth    *pace.Growth
	// Steerer is nil if the orchestrator cannot be steered, or the operator does not want it to be.
	Steerer adapter.Steerer
}
