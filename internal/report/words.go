package report

import (
	"cmp"

	"github.com/neap/neap/internal/model"
)

// cannotRun stands for every reason for which a pod is unschedulable.
const cannotRun model.Reason = "CannotRun"

// headlines say what a warning means for the figure, to someone who does not run the cluster.
var headlines = map[model.Reason]string{
	cannotRun:                 "Some pods cannot run, and are in no figure",
	model.WorkNotCounted:      "Some work is not counted",
	model.PriceEstimated:      "Prices are estimated",
	model.NodeNotCounted:      "Some nodes would be left alone",
	model.LabelNotOnOffer:     "Some pods ask for nodes that cannot be bought",
	model.MissingRequests:     "Some pods do not say how much they need",
	model.MemoryOvercommitted: "Memory is overcommitted",
	model.ServiceOnOneNode:    "Some services have all their replicas on one node",
	model.DueNodeStays:        "Some nodes should be replaced, and stay",
	model.SoftRuleRelaxed:     "Some pods run against their preferences",
	model.SpotConcentrated:    "Spot machines are concentrated",
	model.TooFewValues:        "Some launches have fewer choices than their pool asks for",
	model.SchedulerDisagrees:  "The scheduler sees less room than this plan does",
}

func headlineOf(reason model.Reason) string { return cmp.Or(headlines[reason], string(reason)) }

// meanings say why a node stays, to the same reader.
var meanings = map[model.Reason]string{
	model.NotUnderutilized:            "They are well used",
	model.NoPlaceToMovePods:           "Their pods fit on nothing cheaper",
	model.ReceivesPods:                "They take pods from the nodes that go, or pods that wait",
	model.NotWorthDisruption:          "The saving is too small to be worth the evictions",
	model.NotUnneededOtherReason:      "The search did not reach them",
	model.NodeGroupMinSizeReached:     "Their pool or group must keep its size",
	model.LocalStorageRequested:       "A pod keeps data on the node",
	model.UnmovableKubeSystemPod:      "A system pod has no disruption budget",
	model.BlockedByOnCompletionPod:    "A job is running",
	model.GangMember:                  "A pod is a member of a gang",
	model.ConsolidationDisabled:       "Their pool does not consolidate",
	model.SoftRuleWorsened:            "A move would go against a pod's preferences or its memory limit",
	model.WorkloadGathered:            "A move would gather a service on one node or in one zone",
	model.NotSafeToEvictAnnotation:    "A pod refuses eviction",
	model.NotReplicated:               "A pod has nothing that would start it again",
	model.NotEnoughPdb:                "A disruption budget allows no eviction",
	model.ScaleDownDisabledAnnotation: "They are annotated to stay",
	model.LastReadyReplica:            "A pod is the last of its service that is ready",
}

func meaningOf(reason model.Reason) string { return cmp.Or(meanings[reason], string(reason)) }
