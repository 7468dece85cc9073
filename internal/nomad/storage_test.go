package nomad

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// storageBed is a mirror with one pool, which owns every client.
type storageBed struct {
	*mirror
	t    *testing.T
	pool *v1alpha1.NodePool
}

func newStorageBed(t *testing.T) storageBed {
	pool := testPool("all", v1alpha1.NomadPool{Datacenter: "dc1"})
	return storageBed{newMirror(Options{Pools: FixedPools{pool}}), t, pool}
}

// queue has so many of a job's allocations wait.
func (b storageBed) queue(text string, count int) {
	job := decode[api.Job](b.t, text)
	b.putJob(keyOf(job), demand{spec: job, queued: map[string]int{"app": count}}, rollout{})
}

// expectHomes takes, for each pod that waits, the clients that could run it and the zones in which a new one could.
func (b storageBed) expectHomes(when string, want ...string) {
	b.t.Helper()
	snap := &model.Snapshot{Cluster: b.View().Cluster}
	for _, zone := range []string{"zone-a", "zone-b"} {
		next := model.Machine{
			Labels: model.Labels{model.LabelZone: zone}, Allocatable: model.Resources{model.CPU: 4000, model.Memory: 1 << 32},
		}
		dialect{b.mirror}.Describe(b.pool, &next)
		snap.Nodes = append(snap.Nodes, &model.Node{Machine: next, Name: "new:" + zone, State: model.Ready})
	}
	state := fit.New(snap)
	var got []string
	for _, pod := range snap.Pending {
		var homes []string
		for _, node := range snap.Nodes {
			if state.Fits(state.Class(pod.Shape), state.Node(node.Name)) {
				homes = append(homes, node.Name)
			}
		}
		switch {
		case pod.Refused != nil:
			homes = []string{pod.Refused.Detail}
		case pod.Shape.Unmodelled != "":
			homes = []string{pod.Shape.Unmodelled}
		}
		got = append(got, strings.Join(homes, " "))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		b.t.Errorf("%s: got %q, want %q", when, got, want)
	}
}

// roomy are the fields of a client that has a disk.
const roomy = `, "NodeResources": {"Disk": {"DiskMB": 10000}}`

// addPluginClient adds a client whose plugin disk has reported these segments.
func (b storageBed) addPluginClient(id, zone, segments string, allocs ...*api.Allocation) {
	addClient(b.t, b.mirror, id, roomy+fmt.Sprintf(`, "Meta": {"topology.kubernetes.io/zone": %q},
		"CSINodePlugins": {"disk": {"Healthy": true, "NodeInfo": {"MaxVolumes": 1, "AccessibleTopology": {"Segments": {%s}}}}}`, zone, segments), allocs...)
}

func (b storageBed) runPlugin(kind, fields string) {
	b.queue(fmt.Sprintf(`{"ID": "plugin", "Type": "system" %s,
		"TaskGroups": [{"Name": "app", "Tasks": [{"Driver": "docker", "CSIPluginConfig": {"ID": "disk", "Type": %q}}]}]}`, fields, kind), 0)
}

func (b storageBed) haveCSI(byID map[string]csiVolume) {
	found := map[volumeKey]csiVolume{}
	for id, volume := range byID {
		volume.plugin = "disk"
		found[volumeKey{"default", id}] = volume
	}
	b.putVolumes(volumes{csi: found})
}

func at(key, value string) csiVolume { return csiVolume{topologies: []topology{{key: value}}} }

const csiRequest = `, "Count": 2, "Volumes": {"data": {"Type": "csi", "Source": "db"%s}}`

func TestEachAllocationGoesToTheZoneOfItsVolume(t *testing.T) {
	b := newStorageBed(t)
	const key = "topology.ebs.csi.aws.com/zone"
	b.queue(jobJSON(fmt.Sprintf(csiRequest, `, "PerAlloc": true`), ""), 2)
	const unknown = "the CSI volume db[%d], which Neap could not look up"
	b.expectHomes("before a listing", fmt.Sprintf(unknown, 0), fmt.Sprintf(unknown, 1))
	b.haveCSI(map[string]csiVolume{"db[1]": at(key, "zone-b")})
	b.expectHomes("with the first missing", "CSI volume db[0] does not exist", "")
	if pending := b.View().Pending; pending[0].Behind != "" || pending[1].Behind != pending[0].Name {
		t.Errorf("they wait behind %q and %q, want the second behind the first", pending[0].Behind, pending[1].Behind)
	}
	b.haveCSI(map[string]csiVolume{"db[0]": at(key, "zone-b")})
	b.expectHomes("with no plugin", "", "CSI volume db[1] does not exist")
	b.haveCSI(map[string]csiVolume{"db[0]": at(key, "zone-b"), "db[1]": at(key, "zone-a")})
	b.runPlugin("node", `, "Datacenters": ["elsewhere"]`)
	b.expectHomes("with a plugin that runs elsewhere", "", "")
	before := b.View().DialectRevision
	b.runPlugin("node", `, "Version": 1`)
	b.expectHomes("with no client", "new:zone-b", "new:zone-a")
	if b.View().DialectRevision == before {
		t.Error("the engine is not told that new clients have the plugin")
	}

	b.addPluginClient("exact", "zone-a", `"`+key+`": "zone-a"`)
	b.addPluginClient("with-more", "zone-b", `"`+key+`": "zone-b", "os": "linux"`)
	addClient(t, b.mirror, "without", roomy+`, "Meta": {"topology.kubernetes.io/zone": "zone-a"}`)
	b.expectHomes("with clients", "with-more new:zone-b", "exact new:zone-a")
	b.putScheduler(scheduler{before194: true})
	b.expectHomes("with older servers", "new:zone-b", "exact new:zone-a")
}

func TestOtherSegmentsAreLearnedFromSeveralClients(t *testing.T) {
	b := newStorageBed(t)
	b.runPlugin("node", "")
	b.haveCSI(map[string]csiVolume{"db": at("cell", "7")})
	b.queue(jobJSON(fmt.Sprintf(csiRequest, ""), ""), 1)
	b.expectHomes("with no client", "")
	b.addPluginClient("a", "zone-a", `"cell": "7"`)
	b.expectHomes("with one", "a")
	b.addPluginClient("b", "zone-a", `"cell": "7"`)
	b.expectHomes("with two that agree", "a b new:zone-a")
	b.addPluginClient("c", "zone-a", `"cell": "8"`)
	b.expectHomes("with a third that differs", "a b")
	b.pool.Spec.Nomad.Meta = map[string]string{"csi/disk/cell": "7"}
	b.expectHomes("once the pool says", "a b new:zone-a new:zone-b")
}

func TestAVolumeThatCannotBeHadBuysNothing(t *testing.T) {
	b := newStorageBed(t)
	b.runPlugin("node", "")
	web := jobJSON(fmt.Sprintf(csiRequest, ""), "")
	b.queue(web, 1)
	const anywhere = "new:zone-a new:zone-b"
	b.haveCSI(map[string]csiVolume{"db": {lacksController: true}})
	b.expectHomes("with no controller", "CSI volume db has no healthy controller")
	b.runPlugin("monolith", `, "Version": 1`)
	b.expectHomes("when each client brings one", anywhere)
	b.haveCSI(map[string]csiVolume{"db": {mode: api.CSIVolumeAccessModeMultiNodeReader}})
	b.expectHomes("with readers", "CSI volume db is claimed for reading only")

	b.haveCSI(map[string]csiVolume{"db": {mode: api.CSIVolumeAccessModeSingleNodeWriter}})
	b.addPluginClient("full", "zone-a", "", allocWith(t, web, 0, ""))
	b.expectHomes("with a writer of its own", anywhere)
	b.addPluginClient("full", "zone-a", "", allocWith(t, strings.Replace(web, "web", "backup", 1), 0, ""))
	b.expectHomes("with another's writer", "CSI volume db takes one writer, and job default/backup has it")
}

func TestARunningAllocationFollowsItsVolume(t *testing.T) {
	b := newStorageBed(t)
	b.haveCSI(map[string]csiVolume{"db": at("zone", "zone-a")})
	b.addPluginClient("a", "zone-a", `"zone": "zone-a"`, allocWith(t, jobJSON(fmt.Sprintf(csiRequest, ""), ""), 0, ""))
	b.addPluginClient("b", "zone-b", `"zone": "zone-b"`)
	admitted := func() string {
		nodes := b.View().Nodes
		shape := nodes[0].Pods[0].Shape
		return fmt.Sprint(fit.BrokenRule(shape, &nodes[0].Machine) == nil, fit.BrokenRule(shape, &nodes[1].Machine) == nil)
	}
	if got := admitted(); got != "true false" {
		t.Errorf("its own zone and another admit it: %s", got)
	}
	b.haveCSI(map[string]csiVolume{"db": {lacksController: true}})
	if got := admitted(); got != "false false" {
		t.Errorf("with no controller, they admit it: %s", got)
	}
}

func TestAPluginThatIsAServiceStaysWithItsVolumes(t *testing.T) {
	b := newStorageBed(t)
	plugin := allocWith(t, `{"ID": "plugin", "TaskGroups": [{"Name": "app", "Tasks": [{"CSIPluginConfig": {"ID": "disk", "Type": "monolith"}}]}]}`, 0, "")
	b.addPluginClient("a", "zone-a", "", plugin)
	b.addPluginClient("b", "zone-a", "", plugin, allocWith(t, jobJSON(fmt.Sprintf(csiRequest, ""), ""), 1, ""))
	nodes := b.View().Nodes
	if alone, needed := reasonOf(nodes[0].Pods[0].Pinned), reasonOf(nodes[1].Pods[0].Pinned); alone != "" || needed != model.VolumeAttached {
		t.Errorf("alone it is pinned by %q, and beside a volume by %q", alone, needed)
	}
}

func TestAClientStaysUntilItsVolumesAreDetached(t *testing.T) {
	job := jobJSON(fmt.Sprintf(csiRequest, `, "PerAlloc": true`), "")
	c, m := mockCluster(t, map[string]string{"node/a/allocations": "[" + webAlloc(`, "ClientStatus": "complete", "Job": `+job) + "]"})
	for volume, want := range map[string]int{`{"WriteAllocs": {"x": null}}`: 1, `{"ReadAllocs": {"x": null}}`: 1, `{"WriteAllocs": {"y": null}}`: 0, "": 0} {
		m.answer("volume/csi/db[0]", volume)
		if blockers, err := c.Lingering(t.Context(), nodeA); err != nil || len(blockers) != want {
			t.Errorf("%s: got %v, %v", volume, blockers, err)
		}
	}
}

// addHolder adds a client with the dynamic volume db, whose id is the client's.
func (b storageBed) addHolder(id string, allocs ...*api.Allocation) {
	addClient(b.t, b.mirror, id, roomy+fmt.Sprintf(`, "HostVolumes": {"db": {"ID": %q}}`, id), allocs...)
}

func dynamicAt(client, namespace string, modes ...api.HostVolumeAccessMode) dynamicVolume {
	volume := dynamicVolume{key: volumeKey{namespace, "db"}, client: client, ready: true}
	for _, mode := range modes {
		volume.capabilities = append(volume.capabilities, api.HostVolumeCapability{AccessMode: mode, AttachmentMode: "file-system"})
	}
	return volume
}

func hostRequest(fields string) string {
	return `, "Count": 3, "Volumes": {"data": {"Type": "host", "Source": "db"` + fields + `}}`
}

func TestDynamicVolumesServeWhatTheyAreCapableOf(t *testing.T) {
	const single = `, "AccessMode": "single-node-single-writer"`
	pending := dynamicAt("pending", "default", "single-node-writer")
	pending.ready = false
	all := map[string]dynamicVolume{
		"writer": dynamicAt("writer", "default", "single-node-writer"), "reader": dynamicAt("reader", "default", "single-node-reader-only"),
		"single": dynamicAt("single", "default", "single-node-single-writer"), "taken": dynamicAt("taken", "default", "single-node-single-writer"),
		"foreign": dynamicAt("foreign", "shop", "single-node-writer"), "pending": pending,
	}
	for fields, want := range map[string]string{
		"": "writer", `, "ReadOnly": true`: "reader", single: "single",
		`, "AttachmentMode": "block-device"`: "", `, "ReadOnly": true, "AccessMode": "single-node-writer"`: "",
	} {
		b := newStorageBed(t)
		for id := range all {
			b.addHolder(id)
		}
		b.addHolder("taken", allocWith(t, strings.Replace(jobJSON(hostRequest(single), ""), "web", "other", 1), 0, ""))
		b.queue(jobJSON(hostRequest(fields), ""), 1)
		b.expectHomes("while they cannot be read", "the dynamic host volume db (apply deploy/nomad/policy.hcl again, so that the token may read it)")
		b.putVolumes(volumes{dynamic: all})
		b.expectHomes(fields, want)
	}
}

func TestStickyVolumesAreFilledFirst(t *testing.T) {
	b := newStorageBed(t)
	web := jobJSON(hostRequest(`, "Sticky": true`), "")
	found := volumes{dynamic: map[string]dynamicVolume{}}
	for _, id := range []string{"a", "b", "c"} {
		b.addHolder(id)
		found.dynamic[id] = dynamicAt(id, "default", "single-node-writer")
	}
	b.addHolder("a", allocWith(t, web, 0, ""))
	job := jobKey{"default", "web"}
	found.claims = []stickyClaim{{job, "app", "a"}, {job, "app", "c"}, {job, "other", "b"}, {job, "app", "deleted"}}
	b.putVolumes(found)
	b.queue(web, 2)
	b.expectHomes("with one claim unmet", "c", "a b c")
	b.pool.Spec.Nomad.HostVolumes = []v1alpha1.NomadHostVolume{{Name: "db"}}
	b.expectHomes("where new clients make such a volume", "c", "a b c new:zone-a new:zone-b")
}

func TestAVolumeOfOneAllocationIsNotExpectedOfTheNextClient(t *testing.T) {
	b := newStorageBed(t)
	addClient(t, b.mirror, "a", roomy+`, "HostVolumes": {"db[0]": {}}`)
	b.queue(jobJSON(hostRequest(`, "PerAlloc": true`), ""), 2)
	b.expectHomes("with a static volume", "a", "")
}

func TestVolumesAreListedOnceAClientOrAJobHasOne(t *testing.T) {
	c, m := mockCluster(t, map[string]string{
		"volumes":        `[{"ID": "db", "Namespace": "default", "PluginID": "disk", "Topologies": [null, {"Segments": {"zone": "a"}}]}]`,
		"volumes/host":   `[{"ID": "v", "ModifyIndex": 3}]`,
		"volume/host/v":  `{"ID": "v", "Namespace": "default", "Name": "db", "NodeID": "a", "State": "ready", "ModifyIndex": 3}`,
		"volumes/claims": `[{"Namespace": "default", "JobID": "web", "TaskGroupName": "app", "VolumeID": "v"}]`,
	})
	list := func(when, want string) {
		t.Helper()
		must(t, c.watcher.list(t.Context()))
		if got := strings.Join(m.takeReads("volume"), " "); got != want {
			t.Errorf("%s: it read %q, want %q", when, got, want)
		}
	}
	list("with no dynamic volume", "volumes?stale")
	m.serveA(`, "HostVolumes": {"db": {"ID": "v"}}`)
	list("with a new one", "volumes volumes/host volume/host/v volumes/claims")
	list("with no change", "volumes?stale volumes/host?stale volumes/claims?stale")
	got := c.mirror.volumes
	if len(got.csi[volumeKey{"default", "db"}].topologies) != 1 || !got.dynamic["v"].ready || len(got.claims) != 1 {
		t.Errorf("it found %+v", got)
	}
}
