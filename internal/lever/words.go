package lever

import "github.com/neap/neap/internal/model"

var words = map[model.Reason]struct{ title, risk string }{
	model.Arm64Lever:                  {"Run on arm64", "Every image that may land there must be built for arm64."},
	model.SpotLever:                   {"Run on spot", "The cloud can take a spot machine back at two minutes' notice, or less."},
	model.LocalStorageRequested:       {"Evict pods that have local storage", "What they keep in an emptyDir or a hostPath volume is lost."},
	model.UnmovableKubeSystemPod:      {"Evict system pods that have no budget", "A cluster service with one replica is down while it restarts."},
	model.BlockedByOnCompletionPod:    {"Evict running jobs", "They lose their progress. Left alone, they give their nodes up when they end."},
	model.ConsolidationDisabled:       {"Let pools consolidate", "Pods are then moved to save money."},
	model.SoftRuleWorsened:            {"Ignore soft rules", "Pods may run against their preferred spreads and affinities, or on machines smaller than their memory limits."},
	model.WorkloadGathered:            {"Let a service gather on one node or in one zone", "One failure can then take all its replicas."},
	model.NotSafeToEvictAnnotation:    {"Evict pods that are annotated to stay", "Someone asked for these pods to be left alone; find out why first."},
	model.NotReplicated:               {"Evict pods that have no controller", "Nothing starts them again."},
	model.NotEnoughPdb:                {"Loosen budgets that allow no eviction", "A service with one replica is down while it restarts."},
	model.ScaleDownDisabledAnnotation: {"Release nodes that are annotated to stay", "Someone asked for these nodes to be left alone; find out why first."},
}

// Title names the step that a lever stands for.
func Title(lever model.Reason) string { return words[lever].title }

// Risk says what the step puts at stake.
func Risk(lever model.Reason) string { return words[lever].risk }
