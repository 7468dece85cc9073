package nomad

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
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

// Serves reads an allocation from the leader.
func (c *Cluster) Serves(ctx context.Context, pod *model.Pod) (bool, error) {
	alloc, _, err := c.api.Allocations().Info(pod.UID, query(ctx, pod.Shape.Namespace))
	if missing(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read allocation %s: %w", shortID(pod.UID), err)
	}
	return serves(alloc), nil
}

// Replicas returns the count of the group "job/NAMESPACE/JOB.GROUP". The names of jobs and groups
// may have dots of their own, so each dot is tried.
func (c *Cluster) Replicas(ctx context.Context, workload string) (int, error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(workload, "job/"), "/")
	for dot := strings.LastIndex(name, "."); dot > 0; dot = strings.LastIndex(name[:dot], ".") {
		job, err := c.currentJob(ctx, jobKey{namespace, name[:dot]})
		if err != nil {
			return 0, err
		}
		if group := groupIn(job, name[dot+1:]); group != nil && runs(job) {
			return countOf(group), nil
		}
	}
	return 0, nil
}
