package nomad

import (
	"context"
	"fmt"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// rollout is how far a job is with its latest version. A job that is stopped, or whose allocations
// run to completion, has the zero value.
type rollout struct {
	// revision is the job's JobModifyIndex. The scheduler takes an allocation with another for outdated.
	revision uint64
	// deployment is the status of a deployment that has not ended, if there is one.
	deployment string
}

// rollouts are by job. One that is under way forbids moving the job's allocations.
type rollouts map[jobKey]rollout

// unlessEnded returns "" for the status of a deployment that has ended.
func unlessEnded(status string) string {
	if status == api.DeploymentStatusSuccessful || status == api.DeploymentStatusFailed || status == api.DeploymentStatusCancelled {
		return ""
	}
	return status
}

func rollsOut(jobType string) bool {
	return jobType == api.JobTypeService || jobType == api.JobTypeSystem
}

// rolloutOf takes the job as it is now, which may be nil.
func (j *jobReader) rolloutOf(ctx context.Context, job *api.Job) (rollout, error) {
	if job == nil || !runs(job) || !rollsOut(typeOf(job)) {
		return rollout{}, nil
	}
	key := keyOf(job)
	latest, _, err := j.api.Jobs().LatestDeployment(key.id, query(ctx, key.namespace))
	if err != nil {
		return rollout{}, fmt.Errorf("read the deployment of job %s: %w", key, err)
	}
	r := rollout{revision: orElse(job.JobModifyIndex, 0)}
	if latest != nil {
		r.deployment = unlessEnded(latest.Status)
	}
	return r, nil
}

// rolloutsOn reads those of one client's jobs.
func (j *jobReader) rolloutsOn(ctx context.Context, client *client) (rollouts, error) {
	var keys []jobKey
	found := rollouts{}
	for _, a := range client.allocs {
		if _, listed := found[a.job]; !listed && a.job.id != "" && !a.pod.Shape.Guards.RunToCompletion {
			found[a.job] = rollout{}
			keys = append(keys, a.job)
		}
	}
	var mu sync.Mutex
	err := each(ctx, keys, func(ctx context.Context, key jobKey) error {
		job, err := j.current(ctx, key)
		if err != nil {
			return err
		}
		r, err := j.rolloutOf(ctx, job)
		mu.Lock()
		defer mu.Unlock()
		found[key] = r
		return err
	})
	return found, err
}

// listedRollouts returns those of all jobs.
func listedRollouts(jobs []*api.JobListStub, deployments []*api.Deployment) rollouts {
	statuses := map[jobKey]string{}
	for _, d := range deployments {
		if status := unlessEnded(d.Status); status != "" {
			statuses[jobKey{d.Namespace, d.JobID}] = status
		}
	}
	listed := rollouts{}
	for _, job := range jobs {
		if !job.Stop && rollsOut(job.Type) {
			key := jobKey{job.Namespace, job.ID}
			listed[key] = rollout{revision: job.JobModifyIndex, deployment: statuses[key]}
		}
	}
	return listed
}
