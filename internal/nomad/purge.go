package nomad

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Recent releases of Nomad delete the allocations of a purged job at once. Their client stops the
// tasks only then, and nothing tells when it has finished.

const (
	// defaultKillTimeout is Nomad's.
	defaultKillTimeout = 5 * time.Second
	// purgeLag is how long a client is given to hear of a purge.
	purgeLag = 5 * time.Second
	// poststopTime is how long a poststop task is given. Nomad lets it run to its end, so its job names no bound.
	poststopTime = 15 * time.Minute
	// purgesKept is how long after its tasks must have stopped a purged allocation may still claim a volume.
	purgesKept = time.Hour
)

// purged is an allocation that vanished before it had ended.
type purged struct {
	*allocation
	// stopsBy is when its tasks have been killed, at the latest.
	stopsBy time.Time
}

// notePurges records those of an earlier read's allocations that a whole read has no record of.
func (c *client) notePurges(known *client, records []*api.Allocation) {
	now := time.Now().UTC()
	for _, a := range known.allocs {
		if a.group == nil || slices.ContainsFunc(records, func(record *api.Allocation) bool { return record.ID == a.pod.UID }) {
			continue
		}
		c.purged = append(c.purged, purged{a, now.Add(purgeLag + timeToStop(a.group))})
		if !inBackground(a.spec) {
			c.base.PodsChanged = now
		}
	}
}

// timeToStop adds the tasks' times up, as leaders, main tasks and sidecars are stopped in turn.
func timeToStop(group *api.TaskGroup) time.Duration {
	total := orElse(group.ShutdownDelay, 0)
	for _, task := range present(group.Tasks) {
		total += task.ShutdownDelay + orElse(task.KillTimeout, defaultKillTimeout)
	}
	if slices.ContainsFunc(present(group.Tasks), runsAfterStop) {
		total += poststopTime
	}
	return total
}

func runsAfterStop(task *api.Task) bool {
	return task.Lifecycle != nil && task.Lifecycle.Hook == api.TaskLifecycleHookPoststop
}

// withoutOld leaves out those that can no longer need their client.
func withoutOld(all []purged) []purged {
	return slices.DeleteFunc(slices.Clone(all), func(p purged) bool { return time.Since(p.stopsBy) > purgesKept })
}

// purgedOn returns the purged allocations that may still need a client.
func (m *mirror) purgedOn(id string) []purged {
	m.mu.Lock()
	defer m.mu.Unlock()
	if client := m.clients[id]; client != nil {
		return withoutOld(client.purged)
	}
	return nil
}
