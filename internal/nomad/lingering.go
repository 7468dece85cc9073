package nomad

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// rescheduleLag is how long the scheduler is given to say what becomes of an allocation that failed.
const rescheduleLag = time.Minute

func migratesDisk(group *api.TaskGroup) bool {
	return group != nil && group.EphemeralDisk != nil && orElse(group.EphemeralDisk.Migrate, false)
}

// awaitsDisk reports whether an allocation may still be copying its predecessor's disk. It begins
// once the predecessor has ended, and starts no task until it has finished.
func awaitsDisk(a *api.Allocation) bool {
	if a.PreviousAllocation == "" || a.DesiredStatus != api.AllocDesiredStatusRun || !migratesDisk(groupIn(a.Job, a.TaskGroup)) {
		return false
	}
	for _, task := range a.TaskStates {
		if task != nil && !task.StartedAt.IsZero() {
			return false
		}
	}
	return a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusUnknown
}

// leftovers finds the tasks, the ephemeral disks and the volumes for whose sake an emptied client must stay.
type leftovers struct {
	api    *api.Client
	jobs   *jobReader
	mirror *mirror
}

// Lingering lists the allocations that have left the client, for whatever reason, and still
// need it: their tasks may be stopping, their disks are to be fetched, or their CSI volumes are attached.
func (l *leftovers) Lingering(ctx context.Context, node *model.Node) ([]model.Blocker, error) {
	allocs, _, err := l.api.Nodes().Allocations(node.UID, query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return nil, fmt.Errorf("read the allocations of node %s: %w", node.Name, err)
	}
	var blockers []model.Blocker
	var gone []departed
	for _, p := range l.mirror.purgedOn(node.UID) {
		gone = append(gone, departed{p.pod.UID, p.mounts()})
		if time.Now().Before(p.stopsBy) {
			detail := "has been purged with its job, and its tasks may run until " + p.stopsBy.Format(time.RFC3339)
			blockers = append(blockers, model.Blocker{Reason: model.PodTerminating, Object: "pod/" + p.pod.Name, Detail: detail})
		}
	}
	for _, a := range allocs {
		if ended(a.ClientStatus) {
			gone = append(gone, departed{a.ID, mountsOf(a.Namespace, groupIn(a.Job, a.TaskGroup), indexOf(a.Name))})
		}
		detail, err := l.wanted(ctx, a, allocs)
		if err != nil {
			return nil, err
		}
		if detail != "" {
			blockers = append(blockers, model.Blocker{Reason: model.DiskMigrating, Object: "pod/" + podName(a), Detail: detail})
		}
	}
	attached, err := l.attached(ctx, gone)
	return append(blockers, attached...), err
}

// departed is an allocation that has left its client.
type departed struct {
	id     string
	mounts []mount
}

// attached lists the CSI volumes that such allocations still claim. Only the client's plugin can
// unmount one, and until then no successor can have it.
func (l *leftovers) attached(ctx context.Context, allocs []departed) (blockers []model.Blocker, err error) {
	volumes := map[volumeKey]*api.CSIVolume{}
	for _, a := range allocs {
		for _, m := range a.mounts {
			volume, read := volumes[m.volume]
			if !read && m.isCSI() {
				volume, _, err = l.api.CSIVolumes().Info(url.PathEscape(m.volume.source), query(ctx, m.volume.namespace))
				if err != nil && !missing(err) {
					return nil, fmt.Errorf("read CSI volume %s: %w", m.volume.source, err)
				}
				volumes[m.volume] = volume
			}
			if claims(volume, a.id) {
				blockers = append(blockers, model.Blocker{Reason: model.VolumeAttached, Object: m.volume.object(), Detail: "is still attached"})
			}
		}
	}
	return blockers, nil
}

// claims reports whether an allocation has a claim on a volume, which may be nil.
func claims(volume *api.CSIVolume, allocID string) bool {
	if volume == nil {
		return false
	}
	_, reads := volume.ReadAllocs[allocID]
	_, writes := volume.WriteAllocs[allocID]
	return reads || writes
}

// wanted says who is waiting for an allocation's disk, or returns "".
func (l *leftovers) wanted(ctx context.Context, a *api.Allocation, neighbours []*api.Allocation) (string, error) {
	switch {
	case slices.ContainsFunc(neighbours, func(other *api.Allocation) bool { return other.ID == a.NextAllocation }):
		// The disk has stayed on the client, and is the successor's now.
		return "", nil
	case a.NextAllocation != "":
		// It is the successor's version of the job that says whether the disk migrates.
		next, _, err := l.api.Allocations().Info(a.NextAllocation, query(ctx, a.Namespace))
		if err != nil && !missing(err) {
			return "", fmt.Errorf("read allocation %s: %w", shortID(a.NextAllocation), err)
		}
		if err == nil && awaitsDisk(next) {
			return "has a disk that is being copied to " + next.NodeName, nil
		}
	case a.ClientStatus == api.AllocClientStatusFailed && migratesDisk(groupIn(a.Job, a.TaskGroup)):
		// Any other allocation gets its successor in the plan that stops it, or never.
		due, err := l.rescheduleDue(ctx, a)
		if due {
			return "has failed, and its disk is kept for a successor that has no client yet", nil
		}
		return "", err
	}
	return "", nil
}

// rescheduleDue reports whether a failed allocation will have a successor that wants its disk.
func (l *leftovers) rescheduleDue(ctx context.Context, a *api.Allocation) (bool, error) {
	// A failed allocation that has been stopped gets none, unless Nomad has noted that its successor found no room.
	last := orElse(a.RescheduleTracker, api.RescheduleTracker{}).LastReschedule
	if a.DesiredStatus != api.AllocDesiredStatusRun && (last == "" || last == "ok") {
		return false, nil
	}
	key := keyOf(a.Job)
	job, err := l.jobs.current(ctx, key)
	if !migratesDisk(groupIn(job, a.TaskGroup)) || !runs(job) {
		return false, err
	}
	if time.Since(time.Unix(0, a.ModifyTime)) < rescheduleLag {
		return true, nil
	}
	if a.FollowupEvalID != "" {
		eval, _, err := l.api.Evaluations().Info(a.FollowupEvalID, query(ctx, key.namespace))
		if err != nil && !missing(err) {
			return false, fmt.Errorf("read evaluation %s: %w", shortID(a.FollowupEvalID), err)
		}
		if err == nil && eval.Status == api.EvalStatusPending {
			return true, nil
		}
	}
	summary, _, err := l.api.Jobs().Summary(key.id, query(ctx, key.namespace))
	if err != nil && !missing(err) {
		return false, fmt.Errorf("read job %s: %w", key, err)
	}
	return queuedOf(summary)[a.TaskGroup] > 0, nil
}
