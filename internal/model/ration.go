package model

import (
	"hash/crc32"
	"time"
)

// RationPeriod is how long an eviction to save money counts against its workload.
const RationPeriod = 24 * time.Hour

// Ration is how often each replica of a workload may be evicted to save money, in any RationPeriod.
type Ration struct {
	PerReplica  int `json:"perReplica"`
	LoneReplica int `json:"loneReplica"`
}

// Of returns how many evictions a workload with so many replicas may have. One that has shrunk since
// its latest evictions keeps the ration that it had then, unless a single replica is all that is left.
func (r *Ration) Of(replicas int, spent Spent) int {
	if replicas < 2 {
		return r.LoneReplica
	}
	return r.PerReplica * max(replicas, spent.Replicas)
}

// WorkloadID stands for a workload where there is no room for its name. Two workloads with one ID
// share a ration, which only makes it stricter.
type WorkloadID uint32

// IDOf returns the ID of a workload, given as Shape.Workload has it. IDs are stored, and must not change.
func IDOf(workload string) WorkloadID { return WorkloadID(crc32.ChecksumIEEE([]byte(workload))) }

// Spending is what workloads have used of their rations.
type Spending struct {
	Workloads map[WorkloadID]Spent `json:"workloads,omitempty"`
	// UnknownUntil, if set, is until when a workload that is not listed may have used all of its ration.
	UnknownUntil time.Time `json:"unknownUntil,omitzero"`
}

// Spent is what one workload has used of its ration.
type Spent struct {
	Evictions int `json:"evictions"`
	// Replicas is the most that it had at any of them.
	Replicas int `json:"replicas"`
	// Renews is when the oldest of them stops counting.
	Renews time.Time `json:"renews"`
}
