// Package model is the vocabulary of the planner: a Snapshot goes in and a Plan comes out.
//
// It knows no orchestrator and no cloud. A Kubernetes pod and a Nomad allocation are both a Pod;
// an instance type in a zone and a node group are both an Offering.
//
// Values reachable from a Snapshot are immutable and shared between snapshots. Whoever needs a
// different one copies it. The JSON tags are the stored format of a saved snapshot.
package model
