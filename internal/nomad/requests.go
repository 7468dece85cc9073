package nomad

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// memoryMax tallies, beside the requests, the memory that tasks may grow to.
const memoryMax model.Resource = "memory_max"

// addRequests counts the most that a group's tasks take at any one time, and the most memory that they may.
func addRequests(shape *model.Shape, group *api.TaskGroup, at situation, by scheduler) {
	before := model.Resources{}
	during := model.Resources{}
	after := model.Resources{}
	sidecars := model.Resources{}
	// Cores and devices are set aside for the allocation's whole life.
	throughout := model.Resources{}
	for _, task := range present(group.Tasks) {
		phase := during
		switch life := orElse(task.Lifecycle, api.TaskLifecycle{}); {
		case life.Hook == api.TaskLifecycleHookPrestart && life.Sidecar:
			phase = sidecars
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
		cores := int64(orElse(asked.Cores, 0))
		if cores > 0 {
			phase[model.Cores] += cores
			throughout[model.Cores] += cores
			addNUMA(shape, &asked, at.placed)
		} else {
			phase[model.MHz] += int64(cmp.Or(orElse(asked.CPU, 0), defaultMHz))
		}
		for _, device := range present(asked.Devices) {
			throughout[askDevice(shape, device)] += int64(orElse(device.Count, 1))
		}
	}
	if by.before194 {
		after.Add(sidecars, 1)
	}
	before.Add(sidecars, 1)
	during.Add(sidecars, 1)
	for _, name := range []model.Resource{model.MHz, model.Memory, memoryMax} {
		throughout[name] = max(before[name], during[name], after[name])
	}
	if cores := throughout[model.Cores]; cores > 0 {
		shape.CorePhases = model.CorePhases{{MHz: throughout[model.MHz], Cores: cores}}
		if by.before194 {
			// Those releases charge for a core only while its task runs.
			shape.CorePhases = model.CorePhases{phaseOf(before), phaseOf(during), phaseOf(after)}
		}
		throughout[model.MHz] = shape.CorePhases.MHzAt(at.coreMHz)
	}
	if throughout[memoryMax] > throughout[model.Memory] {
		shape.MemoryLimit = throughout[memoryMax]
	}
	delete(throughout, memoryMax)
	shape.Requests = throughout
}

func phaseOf(taken model.Resources) model.CorePhase {
	return model.CorePhase{MHz: taken[model.MHz], Cores: taken[model.Cores]}
}
