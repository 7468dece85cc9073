//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/nomad/api"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/neap/neap/e2e/testbed"
)

// csiPlugin stands in for the node plugin "disk". It mounts nothing.
type csiPlugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer
	segments map[string]string
	// unmounting, if set, is called in the place of each unmount.
	unmounting func()
}

func (*csiPlugin) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: "disk", VendorVersion: "1"}, nil
}

func (*csiPlugin) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	service := &csi.PluginCapability_Service{Type: csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS}
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{Type: &csi.PluginCapability_Service_{Service: service}}}}, nil
}

func (*csiPlugin) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

func (p *csiPlugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: "node", AccessibleTopology: &csi.Topology{Segments: p.segments}}, nil
}

func (*csiPlugin) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (*csiPlugin) NodePublishVolume(context.Context, *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	return &csi.NodePublishVolumeResponse{}, nil
}

func (p *csiPlugin) NodeUnpublishVolume(context.Context, *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if p.unmounting != nil {
		p.unmounting()
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

// listenAt opens a socket beside the clients' folder, which their user may use.
func (n *nomadServer) listenAt(name string) net.Listener {
	listener, err := net.Listen("unix", n.dir+"."+name)
	testbed.Must(n.t, err)
	testbed.Must(n.t, os.Chmod(n.dir+"."+name, 0o777))
	return listener
}

// serveCSI answers for the clients of a place.
func (n *nomadServer) serveCSI(place string, plugin *csiPlugin) {
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, plugin)
	csi.RegisterNodeServer(server, plugin)
	listener := n.listenAt(place)
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	n.t.Cleanup(server.Stop)
}

// csiPluginJob leads each client to the plugin of its place, which is a word of the shell.
func (n *nomadServer) csiPluginJob(place string) *api.Job {
	job := nomadSystemJob()
	job.ID = new("plugin")
	job.NodePool = new(api.NodePoolAll)
	task := job.TaskGroups[0].Tasks[0]
	task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: "disk", Type: api.CSIPluginTypeNode, MountDir: "/csi"}
	script := fmt.Sprintf(`ln -sf %s.%s "$(echo $CSI_ENDPOINT | cut -d/ -f3-)"; exec sleep 600`, n.dir, place)
	task.Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", script}}
	return job
}

func (n *nomadServer) waitCSIPlugins(count int) {
	n.t.Helper()
	testbed.Eventually(n.t, "the plugin is healthy", func() error {
		plugin, _, err := n.CSIPlugins().Info("disk", nil)
		if err != nil {
			return err
		}
		return testbed.Equal(plugin.NodesHealthy, count)
	})
}

func (n *nomadServer) registerCSIVolume(id string, mode api.CSIVolumeAccessMode, topologies ...map[string]string) {
	volume := &api.CSIVolume{
		ID: id, Name: id, ExternalID: id, PluginID: "disk", RequestedTopologies: &api.CSITopologyRequest{},
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: mode, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem}},
	}
	for _, segments := range topologies {
		volume.RequestedTopologies.Required = append(volume.RequestedTopologies.Required, &api.CSITopology{Segments: segments})
	}
	// The library's own call wants an answer, which the oldest release does not give.
	_, err := n.Raw().Write("/v1/volume/csi/"+id, api.CSIVolumeRegisterRequest{Volumes: []*api.CSIVolume{volume}}, nil, nil)
	testbed.Must(n.t, err)
}

// pretendDocker returns client configuration for a Docker that is healthy and runs nothing. Nomad mounts a
// CSI volume only for a group with a task whose driver could use it, and raw_exec cannot.
func (n *nomadServer) pretendDocker() string {
	server := &httptest.Server{Listener: n.listenAt("docker"), Config: &http.Server{Handler: http.HandlerFunc(answerAsDocker)}}
	server.Start()
	n.t.Cleanup(server.Close)
	return fmt.Sprintf(`client { options { "driver.allowlist" = "raw_exec,docker" } }
		plugin "docker" { config { endpoint = "unix://%s.docker" } }`, n.dir)
}

func answerAsDocker(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/networks"), strings.HasSuffix(path, "/containers/json"):
		fmt.Fprint(w, "[]")
	case strings.Contains(path, "/images/"):
		http.Error(w, "image not found", http.StatusNotFound)
	default:
		fmt.Fprint(w, `{"Version": "27.0.0", "ApiVersion": "1.43"}`)
	}
}

// withCSIVolume gives each of a job's allocations a volume of its own.
func withCSIVolume(job *api.Job, source string) *api.Job {
	group := job.TaskGroups[0]
	group.Volumes = map[string]*api.VolumeRequest{
		"data": {Name: "data", Type: "csi", Source: source, PerAlloc: true, AccessMode: "single-node-writer", AttachmentMode: "file-system"},
	}
	// This task would start only once the allocation has stopped.
	never := api.NewTask("mounter", "docker").SetConfig("image", "none")
	never.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPoststop}
	never.Resources = &api.Resources{CPU: new(10), MemoryMB: new(10)}
	never.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	group.AddTask(never)
	return job
}

// client returns the one that launch has started under a name.
func (n *nomadServer) client(name string) *api.NodeListStub {
	nodes := n.nodes()
	return nodes[slices.IndexFunc(nodes, func(node *api.NodeListStub) bool { return strings.HasPrefix(node.Name, name+"-") })]
}

// createHostVolume makes a dynamic one, and returns its id.
func (n *nomadServer) createHostVolume(namespace, name string, on *api.NodeListStub, modes ...api.HostVolumeAccessMode) string {
	volume := &api.HostVolume{Namespace: namespace, Name: name, PluginID: "mkdir", NodeID: on.ID}
	for _, mode := range modes {
		volume.RequestedCapabilities = append(volume.RequestedCapabilities,
			&api.HostVolumeCapability{AccessMode: mode, AttachmentMode: api.HostVolumeAttachmentModeFilesystem})
	}
	created, _, err := n.HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: volume}, &api.WriteOptions{Namespace: namespace})
	testbed.Must(n.t, err)
	return created.Volume.ID
}

func (n *nomadServer) waitHostVolumes() {
	n.t.Helper()
	testbed.Eventually(n.t, "the host volumes are ready", func() error {
		volumes, _, err := n.HostVolumes().List(nil, &api.QueryOptions{Namespace: api.AllNamespacesNamespace})
		pending := slices.DeleteFunc(volumes, func(volume *api.HostVolumeStub) bool { return volume.State == api.HostVolumeStateReady })
		return errors.Join(err, testbed.Equal(len(pending), 0))
	})
}
