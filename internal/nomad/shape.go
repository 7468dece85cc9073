package nomad

import (
	"cmp"
	"maps"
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

// jobKey names a job.
type jobKey struct{ namespace, id string }

func keyOf(job *api.Job) jobKey {
	return jobKey{cmp.Or(orElse(job.Namespace, ""), api.DefaultNamespace), cmp.Or(orElse(job.ID, ""), orElse(job.Name, ""))}
}

func (k jobKey) String() string { return k.namespace + "/" + k.id }

func typeOf(job *api.Job) string { return cmp.Or(orElse(job.Type, ""), api.JobTypeService) }

// shapeOf translates a task group. A reserved core also takes coreMHz of its client's clock rate.
func shapeOf(job *api.Job, group *api.TaskGroup, coreMHz int64) *model.Shape {
	key := keyOf(job)
	name := orElse(group.Name, "")
	kind := typeOf(job)
	shape := &model.Shape{
		Namespace: key.namespace,
		Labels:    model.Labels{labelJob: key.id, labelGroup: name},
		Owner:     "job/" + key.String(),
		Priority:  int32(orElse(job.Priority, defaultPriority)),
		Daemon:    kind == api.JobTypeSystem,
		Guards: model.Guards{
			RunToCompletion: kind == api.JobTypeBatch || kind == api.JobTypeSysbatch,
			Job:             kind == api.JobTypeBatch,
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
	if cmp.Or(group.Meta[metaDoNotDisrupt], job.Meta[metaDoNotDisrupt]) == "true" {
		shape.Guards.Pinned = metaDoNotDisrupt
	}

	addDatacenters(shape, job.Datacenters)
	if pool := cmp.Or(orElse(job.NodePool, ""), api.NodePoolDefault); pool != api.NodePoolAll {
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
	addRequests(shape, group, coreMHz)
	addStorage(shape, group)
	return shape
}

// memoryMax tallies, beside the requests, the memory that tasks may grow to.
const memoryMax model.Resource = "memory_max"

// addRequests counts the most that a group's tasks take at any one time, and the most memory that they may.
func addRequests(shape *model.Shape, group *api.TaskGroup, coreMHz int64) {
	before := model.Resources{}
	during := model.Resources{}
	after := model.Resources{}
	throughout := model.Resources{}
	for _, task := range present(group.Tasks) {
		phase := during
		switch life := orElse(task.Lifecycle, api.TaskLifecycle{}); {
		case life.Hook == api.TaskLifecycleHookPrestart && life.Sidecar:
			phase = throughout
		case life.Hook == api.TaskLifecycleHookPrestart:
			phase = before
		case life.Hook == api.TaskLifecycleHookPoststop:
			phase = after
		}
		asked := orElse(task.Resources, api.Resources{})
		reserved := cmp.Or(orElse(asked.MemoryMB, 0), defaultMemory)
		secrets := orElse(asked.SecretsMB, 0)
		phase[model.Memory] += int64(reserved+secrets) * mebibyte
		// A memory_max of -1 lifts the limit. That names no size to buy for, so the task counts for what it reserves.
		phase[memoryMax] += int64(max(orElse(asked.MemoryMaxMB, 0), reserved)+secrets) * mebibyte
		// Cores and devices are set aside for the allocation's whole life.
		if cores := int64(orElse(asked.Cores, 0)); cores > 0 {
			throughout[model.Cores] += cores
			phase[model.MHz] += cores * coreMHz
		} else {
			phase[model.MHz] += int64(cmp.Or(orElse(asked.CPU, 0), defaultMHz))
		}
		for _, device := range present(asked.Devices) {
			throughout[askDevice(shape, device)] += int64(orElse(device.Count, 1))
		}
		if asked.NUMA != nil && asked.NUMA.Affinity == "require" {
			shape.Unmodelled = "a required NUMA affinity"
		}
	}
	for _, name := range []model.Resource{model.MHz, model.Memory, memoryMax} {
		throughout[name] += max(before[name], during[name], after[name])
	}
	if throughout[memoryMax] > throughout[model.Memory] {
		shape.MemoryLimit = throughout[memoryMax]
	}
	delete(throughout, memoryMax)
	shape.Requests = throughout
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

func addStorage(shape *model.Shape, group *api.TaskGroup) {
	disk := orElse(group.EphemeralDisk, api.EphemeralDisk{})
	shape.Requests[model.EphemeralStorage] = int64(orElse(disk.SizeMB, defaultDisk)) * mebibyte
	if orElse(disk.Sticky, false) && !orElse(disk.Migrate, false) {
		shape.Guards.LocalStorage = "ephemeral_disk"
	}
	for _, name := range slices.Sorted(maps.Keys(group.Volumes)) {
		switch volume := group.Volumes[name]; {
		case volume == nil:
		case volume.Type == "csi":
			shape.Unmodelled = "the CSI volume " + name
		case volume.PerAlloc:
			shape.Unmodelled = "the per_alloc volume " + name
		case volume.ReadOnly:
			require(shape, "host volume "+name, is(volumePrefix+volume.Source, model.Exists))
		default:
			require(shape, "host volume "+name, is(volumePrefix+volume.Source, model.In, writable))
			shape.Guards.LocalStorage = name
		}
	}
}

// dynamicVolumeOf names a dynamic host volume that the group asks for, or returns "". A request is for one
// if it has settings that only those have, or if its source is among the sorted names of those that exist.
func dynamicVolumeOf(group *api.TaskGroup, dynamic []string) string {
	var first string
	for _, volume := range group.Volumes {
		if volume == nil || volume.Type == "csi" {
			continue
		}
		_, exists := slices.BinarySearch(dynamic, volume.Source)
		if (exists || volume.Sticky || volume.AccessMode != "") && (first == "" || volume.Source < first) {
			first = volume.Source
		}
	}
	return first
}
