package nomad

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// differingJobs returns the jobs that a listing shows to have come to matter, changed, or ceased to matter.
func (m *mirror) differingJobs(stubs []*api.JobListStub) []jobKey {
	m.mu.Lock()
	unlisted := maps.Clone(m.jobs)
	m.mu.Unlock()
	var differing []jobKey
	for _, stub := range stubs {
		key := jobKey{stub.Namespace, stub.ID}
		queued := queuedOf(stub.JobSummary)
		if stub.Stop || !matters(stub.Type, queued) {
			continue
		}
		known := unlisted[key]
		if known == nil || orElse(known.spec.JobModifyIndex, 0) != stub.JobModifyIndex || !maps.Equal(known.queued, queued) {
			differing = append(differing, key)
		}
		delete(unlisted, key)
	}
	return slices.AppendSeq(differing, maps.Keys(unlisted))
}

// jobsToRead returns the jobs whose demand or rollout the news may have changed.
func (m *mirror) jobsToRead(n news) []jobKey {
	m.mu.Lock()
	defer m.mu.Unlock()
	keys := map[jobKey]bool{}
	for key, must := range n.jobs {
		if known := m.jobs[key]; must || known != nil && typeOf(known.spec) != api.JobTypeSystem {
			keys[key] = true
		}
	}
	for d := range n.deployments {
		if m.rollouts[d.job].deployment != d.status {
			keys[d.job] = true
		}
	}
	return slices.Collect(maps.Keys(keys))
}

// putJob records a job, or with a nil spec that there is none. A job keeps the time since which it has waited.
func (m *mirror) putJob(key jobKey, found demand, latest rollout) {
	m.change(func() {
		m.setRollout(key, latest)
		known := m.jobs[key]
		spec := found.spec
		if spec == nil || !runs(spec) || orElse(spec.Status, "") == "dead" || !matters(typeOf(spec), found.queued) {
			m.setDemand(key, nil)
			return
		}
		found.since = time.Now().UTC()
		if known != nil {
			found.since = known.since
		}
		m.setDemand(key, &found)
		// Its volumes may have been made a moment before it.
		hasVolumes := slices.ContainsFunc(present(spec.TaskGroups), func(group *api.TaskGroup) bool { return len(group.Volumes) > 0 })
		if hasVolumes && (known == nil || versionOfJob(known.spec) != versionOfJob(spec)) {
			m.outdated.volumes = true
		}
	})
}

// setDemand takes nil for none. It needs the lock held.
func (m *mirror) setDemand(key jobKey, wanted *demand) {
	// A system job may be a CSI plugin.
	for _, d := range present([]*demand{m.jobs[key], wanted}) {
		m.outdated.region = m.outdated.region || typeOf(d.spec) == api.JobTypeSystem
	}
	if wanted == nil {
		delete(m.jobs, key)
	} else {
		m.jobs[key] = wanted
	}
}

// replaceRollouts takes those of all jobs.
func (m *mirror) replaceRollouts(listed rollouts) {
	m.change(func() {
		for key := range m.rollouts {
			m.setRollout(key, listed[key])
		}
		for key, r := range listed {
			m.setRollout(key, r)
		}
	})
}

// setRollout needs the lock held.
func (m *mirror) setRollout(key jobKey, r rollout) {
	if m.rollouts[key] == r {
		return
	}
	m.outdated.pins[key] = true
	if r == (rollout{}) {
		delete(m.rollouts, key)
	} else {
		m.rollouts[key] = r
	}
}
