package nomad

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// What Nomad gives a service that has no migrate block.
const (
	defaultMaxParallel     = 1
	defaultHealthyDeadline = 5 * time.Minute
)

// pace is how Nomad's drainer moves a service's group, over all draining clients together: it
// stops allocations for as long as more than count less maxParallel have a verdict on their health.
// Other kinds of job have the zero value.
type pace struct {
	count, maxParallel int
	// healthyDeadline is how long an allocation may take before its verdict is "unhealthy".
	healthyDeadline time.Duration
}

func paceOf(job *api.Job, group *api.TaskGroup) pace {
	if typeOf(job) != api.JobTypeService {
		return pace{}
	}
	p := pace{count: countOf(group), maxParallel: defaultMaxParallel, healthyDeadline: defaultHealthyDeadline}
	// A server merges the job's block into each group's. In a file they are still apart.
	for _, block := range present([]*api.MigrateStrategy{job.Migrate, group.Migrate}) {
		p.maxParallel = orElse(block.MaxParallel, p.maxParallel)
		p.healthyDeadline = orElse(block.HealthyDeadline, p.healthyDeadline)
	}
	return p
}

// unpaced reports whether the drainer would leave none of several replicas running.
func (p pace) unpaced() bool { return p.count > 1 && p.maxParallel >= p.count }

// frozen reports whether the drainer would never move the group, and only kill it at a deadline.
func (p pace) frozen() bool { return p.count > 0 && p.maxParallel == 0 }

// overdraws reports whether the drainer, which takes that many unhealthy allocations for healthy,
// would leave the group more short than both its migrate block and a quarter of its count allow.
func (p pace) overdraws(unhealthy int) bool {
	return p.count > 1 && unhealthy > 0 && p.maxParallel+unhealthy > p.count/4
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

// unhealthyFrom returns when an allocation that does not serve must be reckoned with as one that
// the drainer counts all the same, or else the zero time. The drainer acts on a verdict within a
// second, so a drain has to be undone well before the deadline brings one.
func unhealthyFrom(a *api.Allocation, p pace) time.Time {
	created := time.Unix(0, a.CreateTime)
	switch {
	case p.count == 0 || serves(a) || leaving(a):
		return time.Time{}
	case verdictOn(a) != nil:
		return created
	default:
		return created.Add(p.healthyDeadline * 3 / 4)
	}
}

// groupName names a task group, whatever its version.
type groupName struct {
	job   jobKey
	group string
}

func (c *Cluster) countUnhealthy(now time.Time) map[groupName]int {
	counts := map[groupName]int{}
	for _, client := range c.clients {
		for _, a := range client.ailing {
			if !a.unhealthyFrom.After(now) {
				counts[groupName{a.job, a.group}]++
			}
		}
	}
	return counts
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
