package nomad

import (
	"cmp"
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
	wanted := &demand{spec: job, queued: map[string]int{}}
	groups := map[string]*api.TaskGroup{}
	left := map[string]int{}
	for _, group := range present(job.TaskGroups) {
		if runs(job) {
			name := orElse(group.Name, "")
			groups[name] = group
			wanted.queued[name] = countOf(group)
			left[name] = countOf(group)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.clients)) {
		client := m.clients[id]
		client.node = nil
		client.allocs = slices.DeleteFunc(client.allocs, func(a *allocation) bool {
			if a.job != key || a.pod.Terminating {
				return false
			}
			group := groups[a.group]
			if group == nil {
				return true
			}
			shape := m.shapes.of(job, group, client.coreMHz, client.dynamicVolumes)
			misplaced := shape.Unmodelled == "" && !admits(shape, client)
			if !shape.Daemon && (left[a.group] == 0 || !maps.Equal(shape.Requests, a.pod.Shape.Requests) || misplaced) {
				return true
			}
			left[a.group]--
			a.assign(job, group, shape)
			return false
		})
		client.listPods()
	}
	// A plan shows the cluster as it is once the file's version has been rolled out.
	m.setRollout(key, rollout{})
	delete(m.jobs, key)
	if runs(job) && matters(typeOf(job), wanted.queued) {
		m.jobs[key] = wanted
	}
}

// supposeImage sets up the machines of a plan that has neither a server nor a pool to say what
// they are like: with the drivers of all the jobs, and where the first job wants them.
func (m *mirror) supposeImage(jobs []*api.Job) {
	labels := usualImage(nil)
	for _, job := range slices.Backward(jobs) {
		if len(job.Datacenters) > 0 && !slices.Contains(job.Datacenters, "*") {
			labels[LabelDatacenter] = strings.ReplaceAll(job.Datacenters[0], "*", "")
		}
		if pool := cmp.Or(orElse(job.NodePool, ""), api.NodePoolDefault); pool != api.NodePoolAll {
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

// addProxies adds the tasks that a server adds for Consul Connect when a job is registered.
func addProxies(group *api.TaskGroup) {
	for _, task := range present(group.Tasks) {
		if hasPrefix(task.Kind, "connect-proxy:", "connect-ingress:", "connect-terminating:", "connect-mesh:") {
			return
		}
	}
	for _, service := range present(group.Services) {
		connect := orElse(service.Connect, api.ConsulConnect{})
		if connect.SidecarService == nil && connect.Gateway == nil {
			continue
		}
		proxy := orElse(connect.SidecarTask, api.SidecarTask{Resources: &api.Resources{CPU: new(250), MemoryMB: new(128)}})
		group.Tasks = append(group.Tasks, &api.Task{
			Driver: cmp.Or(proxy.Driver, "docker"), Resources: proxy.Resources,
			Lifecycle: &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: true},
		})
	}
}
