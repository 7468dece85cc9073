package nomad

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// suppose puts a job in the place of the one of its name. Allocations of the right size stay
// where they are, up to their group's count; the others go, and the rest of the count waits.
// It needs the lock held.
func (m *mirror) suppose(job *api.Job) {
	key := keyOf(job)
	// No job that a server has registered was created at index 0.
	job.CreateIndex = nil
	wanted := &demand{spec: job, queued: map[string]int{}, supposed: true}
	left := map[string]int{}
	for _, group := range present(job.TaskGroups) {
		if runs(job) {
			name := orElse(group.Name, "")
			wanted.queued[name] = countOf(group)
			left[name] = countOf(group)
		}
	}
	m.reviewRegion()
	for _, id := range slices.Sorted(maps.Keys(m.clients)) {
		client := m.clients[id].successor()
		client.allocs = client.allocs[:0]
		for _, a := range m.clients[id].allocs {
			if a.job == key && !a.pod.Terminating {
				a = m.supposeUpdate(a, client, job, left)
			}
			if a != nil {
				client.allocs = append(client.allocs, a)
			}
		}
		m.clients[id] = client
	}
	// A plan shows the cluster as it is once the file's version has been rolled out.
	m.setRollout(key, rollout{})
	if !runs(job) || !matters(typeOf(job), wanted.queued) {
		wanted = nil
	}
	m.setDemand(key, wanted)
}

// supposeUpdate returns an allocation as one of the job, or nil if it cannot stay. left counts, by group, how many more can.
func (m *mirror) supposeUpdate(a *allocation, on *client, job *api.Job, left map[string]int) *allocation {
	name := orElse(a.group.Name, "")
	if _, wanted := left[name]; !wanted {
		return nil
	}
	updated := *a.running(job, groupIn(job, name), on, m.shapes)
	updated.canary = false
	// An allocation that runs has stricter rules than it needs in order to stay.
	shape := m.shapes.of(job, updated.group, situation{coreMHz: on.coreMHz, index: a.index})
	misplaced := shape.Unmodelled == "" && !allHold(shape.NodeRules, on.base.Labels)
	if !shape.Daemon && (left[name] == 0 || !maps.Equal(shape.Requests, a.pod.Shape.Requests) || misplaced) {
		return nil
	}
	left[name]--
	return &updated
}

// supposeImage sets up the machines of a plan that has neither a server nor a pool to say what
// they are like: with the drivers of all the jobs, and where the first job wants them.
func (m *mirror) supposeImage(jobs []*api.Job) {
	labels := usualImage(nil)
	for _, job := range slices.Backward(jobs) {
		if len(job.Datacenters) > 0 && !slices.Contains(job.Datacenters, "*") {
			labels[LabelDatacenter] = strings.ReplaceAll(job.Datacenters[0], "*", "")
		}
		if pool := nodePoolOf(job); pool != api.NodePoolAll {
			labels[LabelNodePool] = pool
		}
		for _, group := range present(job.TaskGroups) {
			for _, task := range present(group.Tasks) {
				addDrivers(labels, []string{task.Driver})
			}
		}
	}
	m.templates[machineKind{}] = &template{labels: labels}
}
