package nomad

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// dynamicVolume is a host volume that was made through the API. Unlike one in a client's configuration, it is
// not among the client's labels: it exists once, so the next client cannot be expected to have it.
type dynamicVolume struct {
	key volumeKey
	// client is its client's id, and clientName the name that Nomad has for that.
	client, clientName string
	ready              bool
	// capabilities are the ways in which it may be asked for.
	capabilities []api.HostVolumeCapability
	// modified is its ModifyIndex.
	modified uint64
}

// isDynamic goes by the id, which a volume in a client's configuration lacks.
func isDynamic(volume *api.HostVolumeInfo) bool { return volume != nil && volume.ID != "" }

// dynamicVolumesOf returns the ids of a client's, by name.
func dynamicVolumesOf(node *api.Node) map[string]string {
	ids := map[string]string{}
	for name, volume := range node.HostVolumes {
		if isDynamic(volume) {
			ids[name] = volume.ID
		}
	}
	return ids
}

// serves reports whether the volume can be had in the way that the request asks for.
func (v dynamicVolume) serves(request *api.VolumeRequest) bool {
	usual := api.HostVolumeAccessModeSingleNodeWriter
	if request.ReadOnly {
		usual = api.HostVolumeAccessModeSingleNodeReader
	}
	asked := api.HostVolumeCapability{
		AccessMode:     cmp.Or(api.HostVolumeAccessMode(request.AccessMode), usual),
		AttachmentMode: cmp.Or(api.HostVolumeAttachmentMode(request.AttachmentMode), api.HostVolumeAttachmentModeFilesystem),
	}
	// These two modes must agree with read_only.
	plain := asked.AccessMode == api.HostVolumeAccessModeSingleNodeWriter || asked.AccessMode == api.HostVolumeAccessModeSingleNodeReader
	return v.ready && slices.Contains(v.capabilities, asked) && (!plain || asked.AccessMode == usual)
}

// stickyClaim binds one of a task group's allocations to a dynamic volume, even once that allocation has ended.
type stickyClaim struct {
	job    jobKey
	group  string
	volume string
}

// hostStorage is what is known of dynamic host volumes.
type hostStorage struct {
	// volumes are sorted by their clients' ids.
	volumes map[volumeKey][]dynamicVolume
	// unread has the names of the volumes that clients show, and that the token may not read.
	unread map[string]bool
}

// hostStorageOf takes volumes and clients by their ids.
func hostStorageOf(volumes map[string]dynamicVolume, clients map[string]*client) hostStorage {
	s := hostStorage{volumes: map[volumeKey][]dynamicVolume{}, unread: map[string]bool{}}
	for _, client := range clients {
		for name, id := range client.dynamicVolumes {
			if volume, read := volumes[id]; read {
				volume.clientName = client.stub.Name
				s.volumes[volume.key] = append(s.volumes[volume.key], volume)
			} else {
				s.unread[name] = true
			}
		}
	}
	for _, named := range s.volumes {
		slices.SortFunc(named, func(a, b dynamicVolume) int { return cmp.Compare(a.client, b.client) })
	}
	return s
}

// add admits the clients that have a static volume of the name, and those whose dynamic one serves the request.
func (s hostStorage) add(shape *model.Shape, m mount, stuckTo string) {
	label := volumePrefix + m.volume.source
	terms := []model.Selector{is(label, model.Exists)}
	if !m.ReadOnly {
		terms[0] = is(label, model.In, writable)
		shape.Guards.LocalStorage = m.name
	}
	stuck := m.Sticky && stuckTo != ""
	var holders, names []string
	for _, volume := range s.volumes[m.volume] {
		if volume.serves(m.VolumeRequest) && (!stuck || stuckTo == volume.client) {
			holders = append(holders, volume.client)
			names = append(names, volume.clientName)
		}
	}
	// A volume that a pool's image makes as it boots is another one than was claimed.
	if stuck {
		terms = nil
	}
	if len(holders) > 0 || stuck {
		terms = append(terms, is(model.LabelHostname, model.In, holders...))
	}
	source := "host volume " + m.name
	if len(holders) > 0 {
		source += ", for which it needs room on " + model.Some(names)
	}
	requireVolume(shape, source, terms...)
	if s.unread[m.volume.source] {
		shape.Unmodelled = "the dynamic host volume " + m.volume.source + " (apply deploy/nomad/policy.hcl again, so that the token may read it)"
	}

	// Nomad lets no other allocation on a client have the volume of a single writer.
	shape.Labels[label] = ""
	if m.AccessMode == string(api.HostVolumeAccessModeSingleNodeSingleWriter) {
		users := model.PodSelector{Labels: is(label, model.Exists), Namespaces: []string{shape.Namespace}}
		shape.AntiAffinity = append(shape.AntiAffinity, model.PodRule{Selector: users, TopologyKey: model.LabelHostname})
	}
}
