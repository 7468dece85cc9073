package nomad

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// What Nomad gives a job that does not say. A job from a server has it filled in; one from a file may not.
const (
	defaultMHz      = 100
	defaultMemory   = 300
	defaultDisk     = 300
	defaultPriority = 50
)

// shapeOf translates a task group.
func shapeOf(job *api.Job, group *api.TaskGroup, at situation, r region) *model.Shape {
	key := keyOf(job)
	name := orElse(group.Name, "")
	kind := typeOf(job)
	shape := &model.Shape{
		Namespace: key.namespace,
		Labels:    model.Labels{labelJob: key.id, labelGroup: name},
		Owner:     "job/" + key.String(),
		Priority:  int32(orElse(job.Priority, defaultPriority)),
		Daemon:    kind == api.JobTypeSystem,
		WorstFit:  r.scheduler.spreads(job),
		Guards: model.Guards{
			RunToCompletion: kind == api.JobTypeBatch || kind == api.JobTypeSysbatch,
			Job:             kind == api.JobTypeBatch,
			Everywhere:      kind == api.JobTypeSysbatch,
			MaxParallel:     maxParallel(job, group),
			MigratesDisk:    migratesDisk(group) && kind != api.JobTypeSystem,
		},
	}
	switch {
	case !shape.Daemon:
		shape.TaskGroup = name
	case len(job.TaskGroups) > 1:
		// The planner runs one daemon of each owner on a machine.
		shape.Owner += "." + name
	}
	for _, meta := range []string{metaDoNotDisruptDotted, metaDoNotDisrupt} {
		if cmp.Or(group.Meta[meta], job.Meta[meta]) == "true" {
			shape.Guards.Pinned = meta
		}
	}

	addDatacenters(shape, job.Datacenters)
	if pool := nodePoolOf(job); pool != api.NodePoolAll {
		require(shape, "node_pool", is(LabelNodePool, model.In, pool))
	}
	ofJob := is(labelJob, model.In, key.id)
	ofGroup := slices.Concat(ofJob, is(labelGroup, model.In, name))
	addConstraints(shape, job.Constraints, ofJob)
	addConstraints(shape, group.Constraints, ofGroup)
	addAffinities(shape, slices.Concat(job.Affinities, group.Affinities))
	addSpreads(shape, slices.Concat(job.Spreads, group.Spreads), ofGroup, orElse(group.Count, 1))
	addPorts(shape, group.Networks)
	for _, network := range present(group.Networks) {
		if needsPlugin(network.Mode) {
			require(shape, "network mode", is(networkPrefix+network.Mode, model.Exists))
		}
	}
	for _, task := range present(group.Tasks) {
		require(shape, "driver", is(driverPrefix+task.Driver, model.Exists))
		addConstraints(shape, task.Constraints, ofGroup)
		addAffinities(shape, task.Affinities)
		addPorts(shape, orElse(task.Resources, api.Resources{}).Networks)
	}
	addRequests(shape, group, at, r.scheduler)
	addStorage(shape, group, at, r)
	return shape
}

// needsPlugin reports whether a network mode is one that only some clients offer.
func needsPlugin(mode string) bool { return mode != "" && mode != "host" && mode != "none" }

func addPorts(shape *model.Shape, networks []*api.NetworkResource) {
	for _, network := range present(networks) {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			on := cmp.Or(port.HostNetwork, "default")
			number := strconv.Itoa(port.Value)
			if strings.Contains(on, "${") {
				shape.Unmodelled = "a host_network that is named by interpolation"
			} else if on != "default" {
				require(shape, "host_network", is(networkPrefix+on, model.Exists))
			}
			if port.Value <= 0 || port.IgnoreCollision {
				continue
			}
			// A static port is taken for TCP and UDP alike.
			shape.Ports = append(shape.Ports, model.Port{IP: on, Protocol: "TCP", Number: int32(port.Value)})
			require(shape, "static port", is(labelReservedPorts, model.LeavesOut, number))
			if on != "default" {
				require(shape, "static port", is(networkPrefix+on, model.LeavesOut, number))
			}
		}
	}
}
