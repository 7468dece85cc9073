package nomad

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// machineKind is an instance type in a pool or, with no instanceType, the whole pool.
type machineKind struct{ pool, instanceType string }

// template is what the ready clients of a kind say of the next one. It outlasts them, and its
// labels do not change once learn has returned.
type template struct {
	// labels are those of the newest. What all have in common would lack every version during an
	// upgrade, and a driver as soon as it fails on one client.
	labels model.Labels
	// coreMHz is the rate of the slowest, and charge the least that any is charged for a reserved core.
	coreMHz, charge int64
	// withheld is how many of the newest's cores no task may reserve.
	withheld int64
}

// ofImage reports whether a label says something of how a client is set up, and so will hold for the next one.
func ofImage(key string) bool {
	// A volume with an index in its name holds the data of one allocation.
	if hasPrefix(key, volumePrefix) && strings.HasSuffix(key, "]") {
		return false
	}
	return key == LabelClass || key == LabelDatacenter || key == LabelNodePool || key == labelReservedPorts ||
		hasPrefix(key, attrPrefix, driverPrefix, volumePrefix, networkPrefix) && !ofHardware(key) &&
			!hasPrefix(key, "attr.unique.", "attr.platform.", "attr.nomad.advertise.")
}

func ofHardware(key string) bool {
	return hasPrefix(key, "attr.cpu.", "attr.memory.", "attr.numa.", "attr.kernel.arch", labelNUMACores, devicePrefix)
}

// templates has one for each kind of which a client has been seen ready.
type templates map[machineKind]*template

// learn replaces the template of each kind that has a ready client, and reports whether any has changed.
// The clients must have their nodes.
func (t templates) learn(oldestFirst []*client) (changed bool) {
	fresh := templates{}
	for _, client := range slices.Backward(oldestFirst) {
		node := client.node
		if node.State != model.Ready || node.Allocatable[model.CPU] == 0 {
			continue
		}
		fresh.add(machineKind{pool: node.Pool}, client, ofImage)
		if instanceType := node.Labels[model.LabelInstanceType]; instanceType != "" {
			fresh.add(machineKind{node.Pool, instanceType}, client, ofHardware)
		}
	}
	for kind, learned := range fresh {
		changed = changed || !reflect.DeepEqual(t[kind], learned)
		t[kind] = learned
	}
	return changed
}

// add takes the clients of a kind, newest first.
func (t templates) add(kind machineKind, client *client, keep func(key string) bool) {
	labels := client.node.Labels
	coreMHz := client.cpuMHz * 1000 / client.millicores
	known := t[kind]
	if known == nil {
		known = &template{labels: maps.Clone(labels), coreMHz: coreMHz, charge: client.coreMHz, withheld: client.withheld}
		maps.DeleteFunc(known.labels, func(key, _ string) bool { return !keep(key) })
		t[kind] = known
	}
	known.coreMHz = min(known.coreMHz, coreMHz)
	known.charge = min(known.charge, client.coreMHz)
	// A volume that only some have was made for those clients, and not by their image.
	maps.DeleteFunc(known.labels, func(key, value string) bool { return hasPrefix(key, volumePrefix) && labels[key] != value })
}

// of returns what is known of a kind. A pool that says nothing of Nomad and has had no client
// goes by the clients that are in no pool.
func (t templates) of(pool *v1alpha1.NodePool, instanceType string) template {
	known := t[machineKind{pool.Name, instanceType}]
	if known == nil && pool.Spec.Nomad == nil {
		known = t[machineKind{"", instanceType}]
	}
	return orElse(known, template{})
}

func (t templates) coreMHz(pool *v1alpha1.NodePool) int64 {
	spec := pool.Spec.Nomad
	if spec != nil && spec.MHzPerCore > 0 {
		return spec.CoreMHz()
	}
	return cmp.Or(t.of(pool, "").coreMHz, spec.CoreMHz())
}

// charge returns the MHz that a reserved core is expected to take on the next client of a kind.
func (t templates) charge(pool *v1alpha1.NodePool, instanceType string) int64 {
	if seen := t.of(pool, instanceType).charge; seen > 0 && instanceType != "" {
		return seen
	}
	if spec := pool.Spec.Nomad; spec != nil && spec.MHzPerCore > 0 {
		return spec.CoreMHz()
	}
	return cmp.Or(t.of(pool, "").charge, t.coreMHz(pool))
}
