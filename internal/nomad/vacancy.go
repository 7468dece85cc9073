package nomad

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// vacancy is an allocation that the scheduler would place if there were room, with the version of the job that it would run.
type vacancy struct {
	index int
	spec  *api.Job
	group *api.TaskGroup
}

// vacancies says which of a group's allocations are meant when so many are queued. Nomad does not always
// lower that number when a group shrinks, so the group's count has the last word.
func vacancies(job *api.Job, group *api.TaskGroup, placed []resident, queued int) []vacancy {
	if queued == 0 {
		return nil
	}
	latest := versionOfJob(job)
	var current, canaries int
	var newestOutdated *allocation
	// upToDate has the index of each allocation, and says whether it runs the latest version.
	upToDate := map[int]bool{}
	for _, r := range placed {
		upToDate[r.index] = upToDate[r.index] || r.version == latest
		switch {
		case r.version != latest:
			if newestOutdated == nil || r.number > newestOutdated.number {
				newestOutdated = r.allocation
			}
		case r.canary:
			canaries++
		default:
			current++
		}
	}
	count := countOf(group)
	var missing, outdated []vacancy
	for index := range count {
		if fresh, taken := upToDate[index]; !taken {
			missing = append(missing, vacancy{index, job, group})
		} else if !fresh {
			outdated = append(outdated, vacancy{index, job, group})
		}
	}
	wanted := orElse(orElse(group.Update, api.UpdateStrategy{}).Canary, 0)
	if wanted == 0 || count == 0 || newestOutdated == nil || current > 0 {
		// An update that has failed or is paused replaces nothing more, so what is missing goes first.
		return firstOf(slices.Concat(missing, outdated), min(queued, count-current-canaries))
	}
	// Until the canaries are promoted, only they run the new version. They take the indexes of outdated allocations, and then spare ones.
	for index := count; index < count+wanted; index++ {
		if !upToDate[index] {
			outdated = append(outdated, vacancy{index, job, group})
		}
	}
	for i := range missing {
		missing[i].spec = newestOutdated.spec
		missing[i].group = newestOutdated.group
	}
	return firstOf(slices.Concat(firstOf(outdated, wanted-canaries), missing), queued)
}

func firstOf(all []vacancy, n int) []vacancy { return all[:max(0, min(n, len(all)))] }
