package nomad

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// jobReader reads jobs, their deployments and their allocations from the leader. It keeps nothing.
type jobReader struct{ api *api.Client }

// current returns nil if there is no such job.
func (j *jobReader) current(ctx context.Context, key jobKey) (*api.Job, error) {
	job, _, err := j.api.Jobs().Info(key.id, query(ctx, key.namespace))
	if err != nil && !missing(err) {
		return nil, fmt.Errorf("read job %s: %w", key, err)
	}
	return job, nil
}

// Serves reads an allocation from the leader.
func (j *jobReader) Serves(ctx context.Context, pod *model.Pod) (bool, error) {
	alloc, _, err := j.api.Allocations().Info(pod.UID, query(ctx, pod.Shape.Namespace))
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
func (j *jobReader) Replicas(ctx context.Context, workload string) (int, error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(workload, "job/"), "/")
	for dot := strings.LastIndex(name, "."); dot > 0; dot = strings.LastIndex(name[:dot], ".") {
		job, err := j.current(ctx, jobKey{namespace, name[:dot]})
		if err != nil {
			return 0, err
		}
		if group := groupIn(job, name[dot+1:]); group != nil && runs(job) {
			return countOf(group), nil
		}
	}
	return 0, nil
}
