// Package nomad makes a Nomad region an adapter.Cluster, and its Variables an adapter.Store.
//
// A client becomes a model.Node, an allocation a model.Pod and a task group a model.Shape. All
// that the scheduler filters clients by becomes a label, and every filter a rule on labels.
package nomad

import (
	"strings"

	"github.com/neap/neap/internal/model"
)

// These labels are named as a constraint names them. In a launch they are client settings, and
// every other label is client metadata.
const (
	LabelClass      = "node.class"
	LabelDatacenter = "node.datacenter"
	LabelNodePool   = "node.pool"
)

// Client metadata that goes before what Nomad's fingerprints say.
const (
	// MetaProviderID is the cloud's id for the client's machine.
	MetaProviderID = "neap.dev/provider-id"
	// MetaCores is the machine's number of cores, where the client's size is configured and not measured.
	MetaCores = "neap.dev/cores"
)

// metaDoNotDisrupt, set to "true" on a client, a job or a group, keeps a client from being removed by choice.
const metaDoNotDisrupt = "neap.dev/do-not-disrupt"

// Metadata that can be set on a running client, where Nomad takes no key with a slash.
const (
	metaDoNotDisruptDotted = "neap.dev.do-not-disrupt"
	// metaRetire, set to "true", asks that the client be replaced.
	metaRetire = "neap.dev.retire"
)

const (
	labelName          = "node.unique.name"
	labelReservedPorts = "node.reserved-ports"
	// labelNUMACores is how many cores the widest NUMA node has.
	labelNUMACores = "node.numa-cores"

	attrPrefix    = "attr."
	metaPrefix    = "meta."
	driverPrefix  = "driver."
	volumePrefix  = "volume."
	networkPrefix = "network."
	devicePrefix  = "device."
	csiPrefix     = "csi/"

	// A host volume's label has one of these values.
	readOnly = "read-only"
	writable = "writable"

	// The labels of a shape.
	labelJob   = "job"
	labelGroup = "group"
)

const mebibyte = 1 << 20

func hasPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

// setMeta records metadata under the name that constraints use and, so that a pool's labels and
// requirements mean what they do on Kubernetes, under its own.
func setMeta(labels model.Labels, key, value string) {
	labels[metaPrefix+key] = value
	if !hasPrefix(key, "node.", attrPrefix, metaPrefix, driverPrefix, volumePrefix, networkPrefix, devicePrefix) {
		labels[key] = value
	}
}

// labelOf returns the label that one side of a constraint refers to, or false if it is plain text.
func labelOf(target string) (string, bool) {
	inner, interpolated := strings.CutPrefix(target, "${")
	switch key := strings.TrimSuffix(inner, "}"); {
	case !interpolated:
		return "", false
	case key == "node.unique.id":
		return model.LabelHostname, true
	case key == LabelClass, key == LabelDatacenter, key == LabelNodePool, key == labelName, hasPrefix(key, attrPrefix, metaPrefix):
		return key, true
	default:
		// Nomad takes what it cannot resolve as not set, and no label is spelled like this.
		return target, true
	}
}

// orElse reads one of the API's optional fields.
func orElse[T any](field *T, fallback T) T {
	if field == nil {
		return fallback
	}
	return *field
}
