package nomad

import (
	"cmp"

	"github.com/hashicorp/nomad/api"
)

// admit gives a job from a file what a server adds when it is registered, as far as that bears on where it can run.
func admit(job *api.Job) {
	for _, group := range present(job.TaskGroups) {
		addProxies(group)
		for _, task := range present(group.Tasks) {
			for _, secret := range present(task.Secrets) {
				// A server asks every group for the providers of them all.
				job.Constrain(api.NewConstraint("${attr."+secretsAttribute(secret.Provider)+"}", api.ConstraintAttributeIsSet, ""))
			}
		}
	}
}

// addProxies adds the tasks of Consul Connect.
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
