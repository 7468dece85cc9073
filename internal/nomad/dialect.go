package nomad

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// machineKind is an instance type in a pool or, with no instanceType, the whole pool.
type machineKind struct{ pool, instanceType string }

// likeness is what the ready clients of a kind say of the next one. It outlasts them.
type likeness struct {
	// labels are those of the newest. What all have in common would lack every version during an
	// upgrade, and a driver as soon as it fails on one client.
	labels model.Labels
	// coreMHz is the rate of the slowest.
	coreMHz int64
}

// ofImage reports whether a label says something of how a client is set up, and so will hold for the next one.
func ofImage(key string) bool {
	return key == LabelClass || key == LabelDatacenter || key == LabelNodePool || key == labelReservedPorts ||
		hasPrefix(key, attrPrefix, driverPrefix, volumePrefix, networkPrefix) && !ofHardware(key) &&
			!hasPrefix(key, "attr.unique.", "attr.platform.", "attr.nomad.advertise.")
}

func ofHardware(key string) bool {
	return hasPrefix(key, "attr.cpu.", "attr.memory.", "attr.numa.", "attr.kernel.arch", devicePrefix)
}

func (c *Cluster) learn() {
	fresh := map[machineKind]*likeness{}
	for _, client := range slices.Backward(c.oldestFirst()) {
		node := client.node
		if node.State != model.Ready || node.Allocatable[model.CPU] == 0 {
			continue
		}
		rate := client.cpuMHz * 1000 / node.Allocatable[model.CPU]
		note := func(kind machineKind, keep func(string) bool) {
			like := fresh[kind]
			if like == nil {
				like = &likeness{labels: maps.Clone(node.Labels), coreMHz: rate}
				maps.DeleteFunc(like.labels, func(key, _ string) bool { return !keep(key) })
				fresh[kind] = like
			}
			like.coreMHz = min(like.coreMHz, rate)
			// A volume that only some have was made for those clients, and not by their image.
			maps.DeleteFunc(like.labels, func(key, value string) bool { return hasPrefix(key, volumePrefix) && node.Labels[key] != value })
		}
		note(machineKind{pool: node.Pool}, ofImage)
		if instanceType := node.Labels[model.LabelInstanceType]; instanceType != "" {
			note(machineKind{node.Pool, instanceType}, ofHardware)
		}
	}
	maps.Copy(c.likeness, fresh)
}

// like returns what is known of a kind. A pool that says nothing of Nomad and has had no client
// goes by the clients that are in no pool.
func (c *Cluster) like(pool *v1alpha1.NodePool, instanceType string) likeness {
	like := c.likeness[machineKind{pool.Name, instanceType}]
	if like == nil && pool.Spec.Nomad == nil {
		like = c.likeness[machineKind{"", instanceType}]
	}
	return orElse(like, likeness{})
}

func (c *Cluster) coreMHz(pool *v1alpha1.NodePool) int64 {
	spec := pool.Spec.Nomad
	if spec != nil && spec.MHzPerCore > 0 {
		return spec.CoreMHz()
	}
	return cmp.Or(c.like(pool, "").coreMHz, spec.CoreMHz())
}

// linuxSignals is what a Linux client reports. Nomad constrains by it every job that names a signal.
const linuxSignals = "SIGABRT,SIGALRM,SIGBUS,SIGCONT,SIGFPE,SIGHUP,SIGILL,SIGINT,SIGIO,SIGIOT,SIGKILL,SIGNULL,SIGPIPE,SIGPROF," +
	"SIGQUIT,SIGSEGV,SIGSTOP,SIGSYS,SIGTERM,SIGTRAP,SIGTSTP,SIGTTIN,SIGTTOU,SIGUSR1,SIGUSR2,SIGWINCH,SIGXCPU,SIGXFSZ"

// recent stands for a version that is not known yet. It meets every least version that Nomad itself asks for.
const recent = "99.0.0"

// usualImage is presumed until a client has shown otherwise, so a wrong guess costs one purchase.
// Without it an empty pool could not grow for a job with a service, a secret or a bridge network.
func usualImage(drivers []string) model.Labels {
	labels := model.Labels{"attr.consul.version": recent, "attr.consul.grpc": "8502", "attr.vault.version": recent, networkPrefix + "bridge": ""}
	for _, plugin := range []string{"bridge", "firewall", "host-local", "loopback", "portmap", "consul-cni"} {
		labels["attr.plugins.cni.version."+plugin] = recent
	}
	if len(drivers) == 0 {
		drivers = []string{"docker", "exec"}
	}
	addDrivers(labels, drivers)
	return labels
}

func addDrivers(labels model.Labels, names []string) {
	for _, name := range names {
		labels[driverPrefix+name], labels[attrPrefix+driverPrefix+name] = "1", "1"
	}
}

// fill adds the labels that are not there yet.
func fill(labels model.Labels, layers ...model.Labels) {
	for _, layer := range layers {
		for key, value := range layer {
			if _, known := labels[key]; !known {
				labels[key] = value
			}
		}
	}
}

// Describe rewrites a machine of the catalog as the client that it will become. What the pool
// says goes before what its clients have shown, and that before what is true of most clients.
func (c *Cluster) Describe(pool *v1alpha1.NodePool, machine *model.Machine) {
	config := c.pools.Config()
	c.mu.Lock()
	c.build(config)
	image := c.like(pool, "")
	rate := c.coreMHz(pool)
	var hardware likeness
	if machine.InstanceType != "" {
		hardware = c.like(pool, machine.InstanceType)
	}
	c.mu.Unlock()

	spec := orElse(pool.Spec.Nomad, v1alpha1.NomadPool{})
	labels := machine.Labels
	maps.DeleteFunc(labels, func(key, _ string) bool { return hasPrefix(key, "node.unique.", "attr.unique.") })
	fill(labels, hardware.labels, image.labels, presumed(machine))
	// A group's own clients, or the cloud, may have told of the image: then it has a driver.
	if image.labels == nil && !slices.ContainsFunc(slices.Collect(maps.Keys(labels)), func(key string) bool { return hasPrefix(key, driverPrefix) }) {
		fill(labels, usualImage(spec.Drivers))
	}
	for key, value := range c.LaunchLabels(pool) {
		if key == LabelClass || key == LabelDatacenter || key == LabelNodePool {
			labels[key] = value
		} else {
			setMeta(labels, key, value)
		}
	}
	declare(labels, spec)

	size := machine.Allocatable
	size[model.MHz] = max(0, size[model.CPU]*rate/1000-int64(spec.Reserved.CPU))
	size[model.Cores] = size[model.CPU] / 1000
	size[model.Memory] = max(0, size[model.Memory]-int64(spec.Reserved.Memory)*mebibyte)
	if disk, limited := size[model.EphemeralStorage]; limited {
		size[model.EphemeralStorage] = max(0, disk-int64(spec.Reserved.Disk)*mebibyte)
	}
	// Nomad has neither taints nor, unless it is configured, a limit on allocations.
	delete(size, model.Pods)
	machine.Taints = nil
}

// presumed returns the labels that follow from the catalog and from Nomad's defaults.
func presumed(machine *model.Machine) model.Labels {
	labels := model.Labels{
		LabelClass: "", LabelDatacenter: "dc1", LabelNodePool: api.NodePoolDefault,
		"attr.kernel.name":             machine.Labels[model.LabelOS],
		"attr.cpu.numcores":            strconv.FormatInt((machine.Allocatable[model.CPU]+999)/1000, 10),
		"attr.nomad.service_discovery": "true",
		"attr.nomad.version":           recent,
		"attr.os.signals":              linuxSignals,
	}
	for label, attributes := range wellKnown {
		if value := machine.Labels[label]; value != "" {
			labels[attrPrefix+attributes[0]] = value
		}
	}
	if machine.Allocatable[model.GPU] > 0 {
		labels[deviceLabel("gpu", "vendor")] = "nvidia"
	}
	return labels
}

// declare adds what the pool says of its image.
func declare(labels model.Labels, spec v1alpha1.NomadPool) {
	addDrivers(labels, spec.Drivers)
	for key, value := range spec.Attributes {
		if strings.HasPrefix(key, devicePrefix) {
			labels[key] = inBaseUnit(value)
		} else {
			labels[attrPrefix+key] = value
		}
	}
	for _, volume := range spec.HostVolumes {
		labels[volumePrefix+volume.Name] = access(volume.ReadOnly)
	}
	for _, name := range spec.HostNetworks {
		fill(labels, model.Labels{networkPrefix + name: ""})
	}
	if spec.Reserved.Ports != "" {
		labels[labelReservedPorts] = spec.Reserved.Ports
	}
}

// LaunchLabels returns the settings and the metadata of a new client of the pool.
func (c *Cluster) LaunchLabels(pool *v1alpha1.NodePool) model.Labels {
	spec := orElse(pool.Spec.Nomad, v1alpha1.NomadPool{})
	labels := model.Labels{}
	maps.Copy(labels, pool.Spec.Labels)
	maps.Copy(labels, spec.Meta)
	labels[model.LabelPool] = pool.Name
	for key, value := range map[string]string{LabelClass: spec.Class, LabelDatacenter: spec.Datacenter, LabelNodePool: spec.NodePool} {
		if value != "" {
			labels[key] = value
		}
	}
	if spec.Class == "autoscaler-default-pool" {
		labels[LabelClass] = ""
	}
	return labels
}
