package model

// What a drain waits for, beside the protections.
const (
	PodTerminating  Reason = "PodTerminating"
	EvictionRefused Reason = "EvictionRefused"
	AwaitingSurge   Reason = "AwaitingSurge"
	VolumeAttached  Reason = "VolumeAttached"
	DiskMigrating   Reason = "DiskMigrating"
)
