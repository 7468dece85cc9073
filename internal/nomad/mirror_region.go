package nomad

import (
	"reflect"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

func (m *mirror) putScheduler(found scheduler) {
	m.change(func() {
		if found.unread && !m.scheduler.unread {
			m.log.Warn(found.warnings()[0].Detail)
		}
		m.scheduler = found
		m.outdated.region = true
	})
}

// volumesOutdated reports whether a client or a job has shown that some volume is likely to have changed.
func (m *mirror) volumesOutdated() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.outdated.volumes
}

// dynamicVolumes returns those that are known, and whether any client has one.
func (m *mirror) dynamicVolumes() (known map[string]dynamicVolume, anyDynamic bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, client := range m.clients {
		anyDynamic = anyDynamic || len(client.dynamicVolumes) > 0
	}
	return m.volumes.dynamic, anyDynamic
}

func (m *mirror) putVolumes(found volumes) {
	m.change(func() {
		m.volumes = found
		m.outdated.volumes = false
		m.outdated.region = true
	})
}

// reviewRegion brings up to date what shapes depend on, and with it the clients' allocations. It needs the lock held.
func (m *mirror) reviewRegion() {
	if !m.outdated.region {
		return
	}
	m.outdated.region = false
	var system []*api.Job
	for _, d := range m.demands(true) {
		system = append(system, d.spec)
	}
	// Whatever volumes a plugin has itself, it is not asked where those are.
	plugins := pluginsOf(m.clients, system, func(job *api.Job, group *api.TaskGroup) *model.Shape {
		return shapeOf(job, group, situation{}, region{})
	})
	if !reflect.DeepEqual(plugins, m.shapes.region.csi.plugins) {
		m.dialectRevision++
	}
	r := region{scheduler: m.scheduler, csi: csiStorage{m.volumes.csi, plugins}, host: hostStorageOf(m.volumes.dynamic, m.clients)}
	if m.shapes.setRegion(r) {
		for id, client := range m.clients {
			m.clients[id] = client.reshaped(m.shapes)
		}
	}
}
