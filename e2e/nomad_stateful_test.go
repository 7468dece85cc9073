//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/e2e/testbed"
)

// zonedNomadCatalog makes zone-a the cheaper, so that only a volume leads to zone-b.
const zonedNomadCatalog = `name,arch,cpu,memory_mib,max_pods,zone,price
small,amd64,1,1024,100,zone-a,0.02
small,amd64,1,1024,100,zone-b,0.03
`

func TestNomadCSIVolumes(t *testing.T) { onEachNomad(t, testNomadCSIVolumes) }

func testNomadCSIVolumes(t *testing.T, release nomadRelease) {
	n := release.start(t)
	// The catalog is read once, so Neap must notice the plugin's job by itself.
	neap := n.run(testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {class: general, purge: true, drivers: [raw_exec, docker]}", nomadShrinks)),
		"--catalog", testbed.File(t, "zones.csv", zonedNomadCatalog), "--timer=catalog=1h",
		"--local-config", testbed.File(t, "docker.hcl", n.pretendDocker()))
	testbed.Eventually(t, "Neap leads", func() error { return nomadSays(neap.Log(), "leading") })

	const key = "topology.disk.example/zone"
	unmounting := make(chan struct{}, 8)
	unmounted := make(chan struct{})
	n.serveCSI("zone-a", &csiPlugin{segments: map[string]string{key: "zone-a"}})
	n.serveCSI("zone-b", &csiPlugin{segments: map[string]string{key: "zone-b"}, unmounting: func() {
		unmounting <- struct{}{}
		select {
		case <-unmounted:
		case <-t.Context().Done():
		}
	}})
	// Nomad takes a while to report a plugin, so a client is ready well before it can take a volume.
	n.register(n.csiPluginJob(`$(grep -o 'zone-[ab]' $NOMAD_ALLOC_DIR/../../../../client.hcl)`))
	n.registerCSIVolume("db[0]", api.CSIVolumeAccessModeSingleNodeWriter, map[string]string{key: "zone-b"})
	n.registerCSIVolume("db[1]", api.CSIVolumeAccessModeSingleNodeWriter, map[string]string{key: "zone-a"})
	db := withCSIVolume(nomadJob("db", 2, 100, 64), "db")
	db.TaskGroups[0].Migrate = &api.MigrateStrategy{MinHealthyTime: new(time.Second)}
	n.register(db)
	n.waitHealthy(db, 2)
	// Both would fit on one client, and zone-a is the cheaper.
	testbed.Consistently(t, 3*time.Second, "each stays in its zone", func() error { return testbed.Equal(n.zones(), "[zone-a zone-b]") })

	allocs := n.running(db)
	inZoneB := allocs[slices.IndexFunc(allocs, func(a *api.AllocationListStub) bool { return a.Name == "db.app[0]" })]
	n.command("retire", "node/"+inZoneB.NodeName)
	testbed.Eventually(t, "the volume is being unmounted", func() error { return testbed.Equal(len(unmounting) > 0, true) })
	testbed.Consistently(t, 3*time.Second, "the old client and its plugin wait for that, beside a new one in the zone", func() error {
		return errors.Join(testbed.Equal(n.zones(), "[zone-a zone-b zone-b]"), testbed.Equal(len(n.running(&api.Job{ID: new("plugin")})), 3))
	})
	close(unmounted)
	n.waitGone(&api.NodeListStub{ID: inZoneB.NodeID})
	n.waitRunning(db, 2)

	db.TaskGroups[0].Count = new(3)
	n.register(db)
	testbed.Eventually(t, "a missing volume is named", func() error { return nomadSays(neap.Log(), "CSI volume db[2] does not exist") })
	testbed.Must(t, testbed.Equal(n.zones(), "[zone-a zone-b]"))
}

// zones lists those of the running machines, sorted.
func (n *nomadServer) zones() string {
	var zones []string
	for _, instance := range n.instances() {
		zones = append(zones, instance.Zone)
	}
	slices.Sort(zones)
	return fmt.Sprint(zones)
}

func TestNomadDynamicHostVolume(t *testing.T) {
	t.Parallel()
	n := newestNomad.start(t)
	pools := testbed.File(t, "pools.yaml", nomadPool("general", nomadGeneral, nomadShrinks))
	neap := n.run(pools)
	n.register(nomadJob("web", 1, 100, 32))
	n.waitClients(1)
	holder := n.nodes()[0]
	const single = api.HostVolumeAccessModeSingleNodeSingleWriter
	volume := n.createHostVolume("default", "db", holder, single)
	n.waitHostVolumes()
	n.register(nomadJob("web", 0, 100, 32))

	db := nomadJob("db", 2, 100, 32)
	db.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"data": {Name: "data", Type: "host", Source: "db", AccessMode: string(single), Sticky: true}}
	flushed := n.dir + ".flushed"
	testbed.Must(t, errors.Join(os.WriteFile(flushed, nil, 0o666), os.Chmod(flushed, 0o666)))
	task := db.TaskGroups[0].Tasks[0]
	task.KillTimeout = new(15 * time.Second)
	task.Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", "trap 'sleep 13; echo yes >" + flushed + "; exit' INT; while :; do sleep 1; done"}}
	n.register(db)
	n.waitRunning(db, 1)
	testbed.Eventually(t, "the second writer is found to have no place", func() error { return nomadSays(neap.Log(), "host volume data") })
	// This release deletes the allocations of a purged job before their tasks have stopped, and sends no event about them.
	_, _, err := n.Jobs().Deregister(*db.ID, true, nil)
	testbed.Must(t, err)
	testbed.Consistently(t, 2*time.Second, "nothing is bought, and the data stays", func() error {
		return errors.Join(testbed.Equal(n.fleet(), "[general/small]"), n.untouched(holder))
	})

	testbed.Eventually(t, "the volume is deleted", func() error {
		_, _, err := n.HostVolumes().Delete(&api.HostVolumeDeleteRequest{ID: volume}, nil)
		return err
	})
	n.waitGone(holder)
	text, err := os.ReadFile(flushed)
	testbed.Must(t, errors.Join(err, testbed.Equal(string(text), "yes\n")))
}
