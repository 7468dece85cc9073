//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

var nomadConstraints = [][3]string{
	{"${node.class}", "=", "web"}, {"${node.class}", "!=", "db"}, {"${node.class}", "is_set", ""},
	{"${node.datacenter}", "is", "dc1"}, {"${node.pool}", "not", "batch"}, {"${node.unique.name}", "regexp", "^[ac]-"},
	{"${attr.kernel.name}", "==", "linux"}, {"${attr.nothing}", "!=", "x"}, {"${attr.nothing}", "<", "x"},
	{"${meta.rack}", "is_set", ""}, {"${meta.rack}", "is_not_set", ""}, {"${meta.rack}", "!=", "r1"},
	{"${meta.rank}", ">", "9"}, {"${meta.rank}", ">=", "9"}, {"${meta.rank}", "<", "10"}, {"${meta.rank}", "<=", "2.50"},
	{"${meta.rank}", ">", "a"}, {"3", "<", "${meta.rank}"},
	{"${meta.release}", "version", ">= 1.2"}, {"${meta.release}", "version", "~> 1.2"}, {"${meta.release}", "version", ">= 1.3.0-alpha"},
	{"${meta.release}", "semver", ">= 1.2.4"}, {"${meta.release}", "semver", "> 1.0.0, < 1.3.0"}, {"${attr.nomad.version}", "semver", ">= 1.0.0"},
	{"${meta.tags}", "set_contains", "ssd"}, {"${meta.tags}", "set_contains_all", "arm,ssd"}, {"${meta.tags}", "set_contains_any", "arm, gpu"},
	{"web,db", "set_contains", "${node.class}"}, {"gpu,ssd", "set_contains", "${meta.tags}"}, {"r2,r3", "set_contains_any", "${meta.rack}"},
	{"${meta.home}", "=", "${node.datacenter}"}, {"${meta.home}", "!=", "${meta.rack}"}, {"${meta.x}", "!=", "${meta.y}"},
	{"${unknown}", "is_not_set", ""}, {"a", "=", "a"}, {"a", "=", "b"},
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// staticPort is on a host network with one address. The newest release gives a port once for each address,
// of which loopback has two, where Neap counts on only one.
func staticPort(release nomadRelease, label string, number int) api.Port {
	if release == oldestNomad {
		return api.Port{Label: label, Value: number}
	}
	return api.Port{Label: label, Value: number, HostNetwork: "ipv4"}
}

func randomNomadJob(r *rand.Rand, release nomadRelease, nodes []*model.Node) *api.Job {
	job := nomadJob("case", oneOf(r, 1, 3, 12, 24), oneOf(r, 100, 400, 800, 1600, 2500, 4300), oneOf(r, 64, 300, 674, 1348, 3096))
	group := job.TaskGroups[0]
	sometimes := func() bool { return r.IntN(5) == 0 }
	job.Datacenters = oneOf(r, nil, nil, []string{"*"}, []string{"dc1"}, []string{"eu-*"}, []string{"*-west", "dc1"}, []string{"e.-west", "d*1"})
	job.NodePool = new(oneOf(r, "all", "all", "all", "default", "default", "batch"))
	for i := range oneOf(r, 0, 0, 1, 3) {
		task := nomadJob("", 1, oneOf(r, 100, 900, 2000), oneOf(r, 64, 900)).TaskGroups[0].Tasks[0]
		task.Name = fmt.Sprint("extra", i)
		task.Lifecycle = oneOf(r, nil, &api.TaskLifecycle{Hook: "prestart"}, &api.TaskLifecycle{Hook: "prestart", Sidecar: true}, &api.TaskLifecycle{Hook: "poststop"})
		// Neap counts poststart tasks, which the oldest release does not.
		if release != oldestNomad && sometimes() {
			task.Lifecycle = &api.TaskLifecycle{Hook: "poststart"}
		}
		group.AddTask(task)
	}
	for range oneOf(r, 0, 1, 1, 1, 2) {
		c := oneOf(r, nomadConstraints...)
		if c[0] == "${unknown}" && release != oldestNomad {
			// Such a job is refused there.
			continue
		}
		level := oneOf(r, &job.Constraints, &group.Constraints, &group.Tasks[0].Constraints)
		*level = append(*level, api.NewConstraint(c[0], c[1], c[2]))
	}
	if level := oneOf(r, &job.Constraints, &group.Constraints); sometimes() {
		*level = append(*level, oneOf(r,
			api.NewConstraint("", "distinct_hosts", ""), api.NewConstraint("", "distinct_hosts", "true"),
			api.NewConstraint("${meta.rack}", "distinct_property", ""), api.NewConstraint("${node.datacenter}", "distinct_property", "2"),
			api.NewConstraint("${node.unique.name}", "distinct_property", "3")))
	}
	if sometimes() {
		group.Networks = []*api.NetworkResource{oneOf(r,
			&api.NetworkResource{ReservedPorts: []api.Port{staticPort(release, "p", oneOf(r, 22, 8005, 8080, 8080, 9000))}},
			&api.NetworkResource{ReservedPorts: []api.Port{staticPort(release, "p", 8080), staticPort(release, "q", 8010)}},
			&api.NetworkResource{Mode: oneOf(r, "bridge", "cni/mesh", "none", "host")},
			&api.NetworkResource{DynamicPorts: []api.Port{{Label: "p", HostNetwork: oneOf(r, "", "back")}}})}
	}
	if sometimes() {
		group.Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "host", Source: oneOf(r, "data", "data", "data", "other"), ReadOnly: r.IntN(2) == 0}}
	}
	if sometimes() {
		disk := int(oneOf(r, nodes...).Allocatable[model.EphemeralStorage] >> 20)
		group.EphemeralDisk = &api.EphemeralDisk{SizeMB: new(disk / oneOf(r, 1, 2, 3))}
	}
	switch main := group.Tasks[0]; r.IntN(30) {
	case 0:
		main.Driver = "docker"
		main.Config = map[string]any{"image": "none"}
	case 1:
		main.Resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(1))}}
	case 2, 3:
		if release != oldestNomad {
			main.Secrets = []*api.Secret{{Name: "s", Provider: oneOf(r, "nomad", "aws"), Path: "nomad/jobs/case"}}
		}
	}
	return job
}

// volumeCases are requests for the volumes that addAgreementVolumes makes, by the kind of case that each is.
func volumeCases(release nomadRelease) map[string][]api.VolumeRequest {
	csi := func(source string, perAlloc bool) api.VolumeRequest {
		return api.VolumeRequest{Type: "csi", Source: source, PerAlloc: perAlloc, AccessMode: "multi-node-multi-writer", AttachmentMode: "file-system"}
	}
	cases := map[string][]api.VolumeRequest{
		"CSI volumes": {csi("anywhere", false), csi("in-r1", false), csi("in-r1-exactly", false), csi("in-r2-or-r3", false), csi("in-r3", false), csi("none", false)},
		"per_alloc":   {csi("each", true), {Type: "host", Source: "each", PerAlloc: true}, {Type: "host", Source: "data", PerAlloc: true}},
	}
	if release == oldestNomad {
		return cases
	}
	host := func(source, mode string, readOnly bool) api.VolumeRequest {
		return api.VolumeRequest{Type: "host", Source: source, AccessMode: mode, ReadOnly: readOnly}
	}
	cases["dynamic host volumes"] = []api.VolumeRequest{
		host("scratch", "", false), host("scratch", "", true), host("scratch", "single-node-writer", false),
		host("scratch", "single-node-single-writer", false), host("scratch", "single-node-multi-writer", false),
		host("shared", "single-node-single-writer", false), host("shared", "single-node-multi-writer", false), host("foreign", "", false),
		{Type: "host", Source: "scratch", Sticky: true}, {Type: "host", Source: "scratch", AttachmentMode: "block-device"},
	}
	return cases
}

// statefulNomadJob has few other needs, so that its volume decides where it has room.
func statefulNomadJob(r *rand.Rand, requests []api.VolumeRequest) *api.Job {
	job := nomadJob("case", oneOf(r, 1, 3, 12, 12), oneOf(r, 100, 1600), 64)
	job.NodePool = new(api.NodePoolAll)
	request := oneOf(r, requests...)
	request.Name = "v"
	group := job.TaskGroups[0]
	group.Volumes = map[string]*api.VolumeRequest{"v": &request}
	if request.PerAlloc {
		// Nomad gives up on a group at the first allocation that it cannot place. So that is the last here, or they all are.
		group.Count = new(oneOf(r, 1, 2, 3, 4))
		group.Tasks[0].Resources.CPU = new(100)
	} else if r.IntN(2) == 0 {
		job.Constrain(api.NewConstraint("${node.unique.name}", "regexp", oneOf(r, "^a-", "^b-", "^[cd]-")))
	}
	return job
}

// coresNomadJob is for one client, as they charge for a core at different rates, and Neap reckons with the dearest that a job admits.
func coresNomadJob(r *rand.Rand) *api.Job {
	job := nomadJob("case", oneOf(r, 1, 2, 3), 0, 64)
	job.NodePool = new(api.NodePoolAll)
	group := job.TaskGroups[0]
	group.Tasks[0].Resources = &api.Resources{Cores: new(oneOf(r, 1, 1, 2, 3)), MemoryMB: new(64)}
	if r.IntN(2) == 0 {
		beside := nomadJob("", 1, oneOf(r, 100, 1500, 2300, 4500), 64).TaskGroups[0].Tasks[0]
		beside.Name = "beside"
		beside.Lifecycle = oneOf(r, nil, &api.TaskLifecycle{Hook: "prestart"})
		group.AddTask(beside)
	}
	return job.Constrain(api.NewConstraint("${node.unique.name}", "regexp", oneOf(r, "^a-", "^b-", "^c-", "^d-")))
}
