package nomad

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// volumeKey names a CSI volume by its id, or the dynamic host volumes of one name.
type volumeKey struct{ namespace, source string }

func (k volumeKey) object() string { return "volume/" + k.namespace + "/" + k.source }

// mount is one allocation's request for a volume.
type mount struct {
	*api.VolumeRequest
	// name is the label of the group's volume block.
	name   string
	volume volumeKey
}

func (m mount) isCSI() bool { return m.Type == "csi" }

// mountsOf returns, by name, what the group's allocation of that index asks for. The group may be nil.
func mountsOf(namespace string, group *api.TaskGroup, index int) (mounts []mount) {
	if group == nil || len(group.Volumes) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(group.Volumes)) {
		request := group.Volumes[name]
		if request == nil {
			continue
		}
		source := request.Source
		if request.PerAlloc {
			source += fmt.Sprintf("[%d]", index)
		}
		mounts = append(mounts, mount{request, name, volumeKey{namespace, source}})
	}
	return mounts
}

func (a *allocation) mounts() []mount { return mountsOf(a.job.namespace, a.group, a.index) }

func addStorage(shape *model.Shape, group *api.TaskGroup, at situation, r region) {
	disk := orElse(group.EphemeralDisk, api.EphemeralDisk{})
	shape.Requests[model.EphemeralStorage] = int64(orElse(disk.SizeMB, defaultDisk)) * mebibyte
	if orElse(disk.Sticky, false) && !orElse(disk.Migrate, false) {
		shape.Guards.LocalStorage = "ephemeral_disk"
	}
	for _, m := range mountsOf(shape.Namespace, group, at.index) {
		if m.isCSI() {
			r.csi.add(shape, m, r.scheduler.before194)
		} else {
			r.host.add(shape, m, at.stuckTo)
		}
	}
}

// requireVolume adds a rule that holds where any of the terms does.
func requireVolume(shape *model.Shape, source string, terms ...model.Selector) {
	shape.NodeRules = append(shape.NodeRules, model.NodeRule{Source: source, Terms: terms, Volume: true})
}
