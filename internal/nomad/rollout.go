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

// unendedDeployments is a filter, so that a listing does not grow with the cluster's history.
const unendedDeployments = `Status != "successful" and Status != "failed" and Status != "cancelled"`

func unended(d *api.Deployment) bool {
	return d != nil && d.Status != api.DeploymentStatusSuccessful && d.Status != api.DeploymentStatusFailed &&
		d.Status != api.DeploymentStatusCancelled
}

func rollsOut(jobType string) bool {
	return jobType == api.JobTypeService || jobType == api.JobTypeSystem
}

// currentJob returns nil if there is no such job.
func (c *Cluster) currentJob(ctx context.Context, key jobKey) (*api.Job, error) {
	job, _, err := c.api.Jobs().Info(key.id, query(ctx, key.namespace))
	if err != nil && !missing(err) {
		return nil, fmt.Errorf("read job %s: %w", key, err)
	}
	return job, nil
}

// readRollout takes the job as it is now, which may be nil.
func (c *Cluster) readRollout(ctx context.Context, job *api.Job) (rollout, error) {
	if job == nil || !runs(job) || !rollsOut(typeOf(job)) {
		return rollout{}, nil
	}
	key := keyOf(job)
	latest, _, err := c.api.Jobs().LatestDeployment(key.id, query(ctx, key.namespace))
	if err != nil {
		return rollout{}, fmt.Errorf("read the deployment of job %s: %w", key, err)
	}
	r := rollout{revision: orElse(job.JobModifyIndex, 0)}
	if unended(latest) {
		r.deployment = latest.Status
	}
	return r, nil
}

// readRollouts reads those of one client's jobs, and leaves the view as it is.
func (c *Cluster) readRollouts(ctx context.Context, client *client) (map[jobKey]rollout, error) {
	var keys []jobKey
	rollouts := map[jobKey]rollout{}
	for _, a := range client.allocs {
		if _, listed := rollouts[a.job]; !listed && a.job.id != "" && !a.pod.Shape.Guards.RunToCompletion {
			rollouts[a.job] = rollout{}
			keys = append(keys, a.job)
		}
	}
	var mu sync.Mutex
	err := each(ctx, keys, func(ctx context.Context, key jobKey) error {
		job, err := c.currentJob(ctx, key)
		if err != nil {
			return err
		}
		r, err := c.readRollout(ctx, job)
		mu.Lock()
		defer mu.Unlock()
		rollouts[key] = r
		return err
	})
	return rollouts, err
}

// listRollouts brings those of all jobs up to date, with one request beside the listing of jobs.
func (c *Cluster) listRollouts(ctx context.Context, jobs []*api.JobListStub) error {
	q := query(ctx, api.AllNamespacesNamespace)
	q.Filter = unendedDeployments
	deployments, _, err := c.api.Deployments().List(q)
	if err != nil {
		return fmt.Errorf("list deployments: %w", err)
	}
	statuses := map[jobKey]string{}
	for _, d := range deployments {
		if unended(d) {
			statuses[jobKey{d.Namespace, d.JobID}] = d.Status
		}
	}
	listed := map[jobKey]rollout{}
	for _, job := range jobs {
		if key := (jobKey{job.Namespace, job.ID}); !job.Stop && rollsOut(job.Type) {
			listed[key] = rollout{revision: job.JobModifyIndex, deployment: statuses[key]}
		}
	}
	c.change(func() {
		for key := range c.standing.rollouts {
			c.setRollout(key, listed[key])
		}
		for key, r := range listed {
			c.setRollout(key, r)
		}
	})
	return nil
}

func (c *Cluster) setRollout(key jobKey, r rollout) {
	if c.standing.rollouts[key] == r {
		return
	}
	c.repin[key] = true
	if r == (rollout{}) {
		delete(c.standing.rollouts, key)
	} else {
		c.standing.rollouts[key] = r
	}
}
