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

// unendedDeployments is a filter, so that a listing does not grow with the cluster's history.
const unendedDeployments = `Status != "successful" and Status != "failed" and Status != "cancelled"`

func unended(d *api.Deployment) bool {
	return d != nil && d.Status != api.DeploymentStatusSuccessful && d.Status != api.DeploymentStatusFailed &&
		d.Status != api.DeploymentStatusCancelled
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
	if unended(latest) {
		r.deployment = latest.Status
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

// listRollouts returns those of all jobs, with one request beside the listing of jobs.
func (j *jobReader) listRollouts(ctx context.Context, jobs []*api.JobListStub) (rollouts, error) {
	q := query(ctx, api.AllNamespacesNamespace)
	q.Filter = unendedDeployments
	deployments, _, err := j.api.Deployments().List(q)
	if err != nil {
		return nil, fmt.Errorf("list deployments: %w", err)
	}
	statuses := map[jobKey]string{}
	for _, d := range deployments {
		if unended(d) {
			statuses[jobKey{d.Namespace, d.JobID}] = d.Status
		}
	}
	listed := rollouts{}
	for _, job := range jobs {
		if !job.Stop && rollsOut(job.Type) {
			key := jobKey{job.Namespace, job.ID}
			listed[key] = rollout{revision: job.JobModifyIndex, deployment: statuses[key]}
		}
	}
	return listed, nil
}
