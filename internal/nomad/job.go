package nomad

import (
	"cmp"

	"github.com/hashicorp/nomad/api"
)

// jobKey names a job.
type jobKey struct{ namespace, id string }

func keyOf(job *api.Job) jobKey {
	return jobKey{cmp.Or(orElse(job.Namespace, ""), api.DefaultNamespace), cmp.Or(orElse(job.ID, ""), orElse(job.Name, ""))}
}

func (k jobKey) String() string { return k.namespace + "/" + k.id }

// version names one version of a job.
type version struct {
	job jobKey
	// created tells a job from an earlier one of its name.
	created, number uint64
}

func versionOfJob(job *api.Job) version {
	return version{keyOf(job), orElse(job.CreateIndex, 0), orElse(job.Version, 0)}
}

func typeOf(job *api.Job) string { return cmp.Or(orElse(job.Type, ""), api.JobTypeService) }

func nodePoolOf(job *api.Job) string { return cmp.Or(orElse(job.NodePool, ""), api.NodePoolDefault) }

// runs reports whether the job makes allocations itself, and is not a template for other jobs.
func runs(job *api.Job) bool {
	return !orElse(job.Stop, false) && job.Periodic == nil && (job.ParameterizedJob == nil || job.Dispatched)
}

// groupIn returns nil if there is no job, or no such group in it.
func groupIn(job *api.Job, name string) *api.TaskGroup {
	if job == nil {
		return nil
	}
	for _, group := range job.TaskGroups {
		if group != nil && orElse(group.Name, "") == name {
			return group
		}
	}
	return nil
}

func countOf(group *api.TaskGroup) int {
	if group.Count == nil && group.Scaling != nil {
		return int(orElse(group.Scaling.Min, 1))
	}
	return orElse(group.Count, 1)
}
