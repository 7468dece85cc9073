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

// dialect translates between a catalog's machines and Nomad's clients.
type dialect struct{ mirror *mirror }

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

func secretsAttribute(provider string) string { return "plugins.secrets." + provider + ".version" }

func addDrivers(labels model.Labels, names []string) {
	for _, name := range names {
		labels[driverPrefix+name] = "1"
		labels[attrPrefix+driverPrefix+name] = "1"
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
func (d dialect) Describe(pool *v1alpha1.NodePool, machine *model.Machine) {
	next := d.mirror.expect(pool, machine.InstanceType)
	spec := orElse(pool.Spec.Nomad, v1alpha1.NomadPool{})
	labels := machine.Labels
	maps.DeleteFunc(labels, func(key, _ string) bool { return hasPrefix(key, "node.unique.", "attr.unique.", csiPrefix) })
	fill(labels, next.hardware, next.image.labels)
	// Nomad constrains a job with a secret block by these. Clients before 1.11 lack them, so they are presumed only until one has shown its release.
	if labels["attr.nomad.version"] == "" {
		fill(labels, model.Labels{attrPrefix + secretsAttribute("nomad"): recent, attrPrefix + secretsAttribute("vault"): recent})
	}
	fill(labels, presumed(machine))
	// A group's own clients, or the cloud, may have told of the image: then it has a driver.
	if next.image.labels == nil && !slices.ContainsFunc(slices.Collect(maps.Keys(labels)), func(key string) bool { return hasPrefix(key, driverPrefix) }) {
		fill(labels, usualImage(spec.Drivers))
	}
	for key, value := range d.LaunchLabels(pool) {
		if key == LabelClass || key == LabelDatacenter || key == LabelNodePool {
			labels[key] = value
		} else {
			setMeta(labels, key, value)
		}
	}
	declare(labels, spec)

	machine.CoreMHz = next.charge
	size := machine.Allocatable
	size[model.MHz] = max(0, size[model.CPU]*next.coreMHz/1000-int64(spec.Reserved.CPU))
	size[model.Cores] = max(0, size[model.CPU]/1000-cmp.Or(int64(spec.Reserved.Cores), next.image.withheld))
	size[model.Memory] = max(0, size[model.Memory]-int64(spec.Reserved.Memory)*mebibyte)
	if disk, limited := size[model.EphemeralStorage]; limited {
		size[model.EphemeralStorage] = max(0, disk-int64(spec.Reserved.Disk)*mebibyte)
	}
	// Nomad has neither taints nor, unless it is configured, a limit on allocations.
	delete(size, model.Pods)
	machine.Taints = nil
	expectPlugins(machine, next.plugins)
}

// presumed returns the labels that follow from the catalog and from Nomad's defaults.
func presumed(machine *model.Machine) model.Labels {
	cores := strconv.FormatInt((machine.Allocatable[model.CPU]+999)/1000, 10)
	labels := model.Labels{
		LabelClass: "", LabelDatacenter: "dc1", LabelNodePool: api.NodePoolDefault,
		"attr.kernel.name":             machine.Labels[model.LabelOS],
		"attr.cpu.numcores":            cores,
		labelNUMACores:                 cores,
		"attr.nomad.service_discovery": "true",
		"attr.nomad.version":           recent,
		"attr.os.signals":              linuxSignals,
	}
	// Google and Azure give their machines' attributes themselves.
	elsewhere := machine.Labels["attr.platform.gce.machine-type"]+machine.Labels["attr.platform.azure.vm-size"] != ""
	for label, attributes := range wellKnown {
		if value := machine.Labels[label]; value != "" && (!elsewhere || !hasPrefix(attributes[0], "platform.aws.")) {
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
func (dialect) LaunchLabels(pool *v1alpha1.NodePool) model.Labels {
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
