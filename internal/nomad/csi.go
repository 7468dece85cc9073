package nomad

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// csiVolume is what decides where a CSI volume can be used.
type csiVolume struct {
	plugin string
	// topologies are the places from which it can be reached. With none, that is everywhere.
	topologies []topology
	// mode is that of its present claims, and is empty while it has none.
	mode api.CSIVolumeAccessMode
	// lacksController says that its plugin needs a controller to attach it, and has no healthy one.
	lacksController bool
}

func csiVolumeOf(stub *api.CSIVolumeListStub) csiVolume {
	volume := csiVolume{plugin: stub.PluginID, mode: stub.AccessMode, lacksController: stub.ControllerRequired && stub.ControllersHealthy == 0}
	for _, place := range present(stub.Topologies) {
		volume.topologies = append(volume.topologies, place.Segments)
	}
	return volume
}

// hasOneWriter reports whether the volume is claimed in a mode that admits no second writer.
func (v csiVolume) hasOneWriter() bool {
	return v.mode == api.CSIVolumeAccessModeSingleNodeWriter || v.mode == api.CSIVolumeAccessModeMultiNodeSingleWriter
}

// topology is a place, as a plugin describes it.
type topology map[string]string

func (t topology) String() string {
	var segments []string
	for _, key := range slices.Sorted(maps.Keys(t)) {
		segments = append(segments, key+"="+t[key])
	}
	return strings.Join(segments, ",")
}

// csiStorage is what is known of CSI volumes and their plugins.
type csiStorage struct {
	// volumes is nil if they could not be listed.
	volumes map[volumeKey]csiVolume
	plugins map[string]plugin
}

// add asks for room for the volume with its plugin, on a client from which it can be reached.
func (s csiStorage) add(shape *model.Shape, m mount, exactTopology bool) {
	source := "CSI volume " + m.volume.source
	if s.volumes == nil {
		shape.Unmodelled = "the " + source + ", which Neap could not look up"
		return
	}
	if problem, _ := s.problem(m); problem != "" {
		requireVolume(shape, source+", which "+problem, model.Nothing())
		return
	}
	volume := s.volumes[m.volume]
	shape.Requests[model.PluginSlots(volume.plugin)]++
	var terms []model.Selector
	for _, place := range volume.topologies {
		terms = append(terms, s.plugins[volume.plugin].reaching(volume.plugin, place, exactTopology)...)
	}
	if len(terms) > 0 {
		requireVolume(shape, source, terms...)
	}
}

// problem says why no client could mount the volume, and what would help. It is "" if one could, or if that is not known.
func (s csiStorage) problem(m mount) (problem, remedy string) {
	volume, exists := s.volumes[m.volume]
	switch {
	case s.volumes == nil:
		return "", ""
	case !exists:
		return "does not exist", "create or register the volume in the job's namespace"
	case volume.lacksController && !s.plugins[volume.plugin].bringsController:
		return "has no healthy controller", "run the controller of the plugin " + volume.plugin
	case !m.ReadOnly && (volume.mode == api.CSIVolumeAccessModeSingleNodeReader || volume.mode == api.CSIVolumeAccessModeMultiNodeReader):
		return "is claimed for reading only", "stop its readers"
	default:
		return "", ""
	}
}

// refusal says why no machine would help an allocation of the job to its CSI volumes, or returns nil.
// writers has a job that writes to each volume.
func (s csiStorage) refusal(job jobKey, mounts []mount, writers map[volumeKey]jobKey) *model.Blocker {
	for _, m := range mounts {
		if !m.isCSI() {
			continue
		}
		problem, remedy := s.problem(m)
		// An allocation that replaces one of its own job is placed at once, and then waits for the claim.
		if writer, taken := writers[m.volume]; taken && writer != job && !m.ReadOnly && s.volumes[m.volume].hasOneWriter() {
			problem = "takes one writer, and job " + writer.String() + " has it"
			remedy = "stop that job, or use another volume"
		}
		if problem != "" {
			return &model.Blocker{
				Reason: model.VolumeUnavailable, Object: m.volume.object(),
				Detail: "CSI volume " + m.volume.source + " " + problem, Remedy: remedy,
			}
		}
	}
	return nil
}
