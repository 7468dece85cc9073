package nomad

import (
	"maps"
	"reflect"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// situation is what can give two allocations of one task group different shapes.
type situation struct {
	// coreMHz is what a reserved core takes of its client's clock rate.
	coreMHz int64
	// index is the number in the allocation's name, which picks its per_alloc volumes.
	index int
	// stuckTo is the client whose sticky volume the allocation must get, if any.
	stuckTo string
	// placed allocations have a client.
	placed bool
}

// unplaced is the situation of an allocation that has no client. The rate of a core is then only a guess, which the planner corrects for each machine.
func unplaced(index int) situation {
	return situation{coreMHz: new(v1alpha1.NomadPool).CoreMHz(), index: index}
}

// forGroup leaves out what makes no difference to a group, so that its allocations share a shape where they can.
func (s situation) forGroup(group *api.TaskGroup) situation {
	relevant := situation{stuckTo: s.stuckTo}
	for _, task := range present(group.Tasks) {
		if task.Resources != nil && orElse(task.Resources.Cores, 0) > 0 {
			relevant.coreMHz = s.coreMHz
			relevant.placed = relevant.placed || s.placed && requiresNUMA(task.Resources)
		}
	}
	for _, volume := range group.Volumes {
		if volume != nil && volume.PerAlloc {
			relevant.index = s.index
		}
	}
	return relevant
}

// region is all that shapes depend on beside jobs. Its maps are never changed.
type region struct {
	scheduler scheduler
	csi       csiStorage
	host      hostStorage
}

type shapeKey struct {
	version
	group string
	situation
}

// shapes gives identical allocations one shape, and one copy of their job.
type shapes struct {
	region region
	jobs   map[version]*api.Job
	byKey  map[shapeKey]*model.Shape
}

func newShapes() *shapes {
	return &shapes{jobs: map[version]*api.Job{}, byKey: map[shapeKey]*model.Shape{}}
}

// share returns the first copy of that version of the job that it was given.
func (s *shapes) share(job *api.Job) *api.Job {
	v := versionOfJob(job)
	if s.jobs[v] == nil {
		s.jobs[v] = job
	}
	return s.jobs[v]
}

func (s *shapes) of(job *api.Job, group *api.TaskGroup, at situation) *model.Shape {
	key := shapeKey{versionOfJob(job), orElse(group.Name, ""), at.forGroup(group)}
	if s.byKey[key] == nil {
		s.share(job)
		s.byKey[key] = shapeOf(job, group, key.situation, s.region)
	}
	return s.byKey[key]
}

// setRegion reports whether any shape has changed with the region. The others keep their pointers.
func (s *shapes) setRegion(r region) (changed bool) {
	if reflect.DeepEqual(s.region, r) {
		return false
	}
	sameScheduler := reflect.DeepEqual(s.region.scheduler, r.scheduler)
	s.region = r
	for key, old := range s.byKey {
		job := s.jobs[key.version]
		group := groupIn(job, key.group)
		if len(group.Volumes) == 0 && sameScheduler {
			continue
		}
		if fresh := shapeOf(job, group, key.situation, r); !reflect.DeepEqual(old, fresh) {
			s.byKey[key] = fresh
			changed = true
		}
	}
	return changed
}

// keepOnly forgets every other version of a job.
func (s *shapes) keepOnly(used map[version]bool) {
	maps.DeleteFunc(s.jobs, func(v version, _ *api.Job) bool { return !used[v] })
	maps.DeleteFunc(s.byKey, func(key shapeKey, _ *model.Shape) bool { return !used[key.version] })
}
