package nomad

import (
	"github.com/hashicorp/nomad/api"
)

// maxParallel is how many of a service's allocations may be moved at a time. It is 0 for other kinds of job.
func maxParallel(job *api.Job, group *api.TaskGroup) int {
	if typeOf(job) != api.JobTypeService {
		return 0
	}
	// This is what Nomad gives a service that has no migrate block.
	most := 1
	// A server merges the job's block into each group's. In a file they are still apart.
	for _, block := range present([]*api.MigrateStrategy{job.Migrate, group.Migrate}) {
		most = orElse(block.MaxParallel, most)
	}
	return most
}

func verdictOn(a *api.Allocation) *bool {
	return orElse(a.DeploymentStatus, api.AllocDeploymentStatus{}).Healthy
}

// leaving reports whether an allocation has been told to stop, or is about to be.
func leaving(a *api.Allocation) bool {
	return a.DesiredStatus != api.AllocDesiredStatusRun || a.DesiredTransition.ShouldMigrate()
}

// serves reports whether an allocation runs, is meant to, and has been found healthy if it is a service's.
func serves(a *api.Allocation) bool {
	if a.ClientStatus != api.AllocClientStatusRunning || leaving(a) {
		return false
	}
	return a.Job != nil && typeOf(a.Job) != api.JobTypeService || orElse(verdictOn(a), false)
}
