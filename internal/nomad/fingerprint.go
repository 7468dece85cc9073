package nomad

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// wellKnown lists the attributes from which a well-known label is taken; the first that is set counts.
var wellKnown = map[string][]string{
	model.LabelArch:         {"cpu.arch"},
	model.LabelOS:           {"kernel.name"},
	model.LabelZone:         {"platform.aws.placement.availability-zone", "platform.gce.zone"},
	model.LabelInstanceType: {"platform.aws.instance-type", "platform.gce.machine-type", "platform.azure.vm-size"},
	model.LabelCapacityType: {"platform.aws.instance-life-cycle"},
}

func clientLabels(node *api.Node) model.Labels {
	labels := make(model.Labels, len(node.Attributes)+2*len(node.Meta)+16)
	for key, value := range node.Meta {
		setMeta(labels, key, value)
	}
	for key, value := range node.Attributes {
		labels[attrPrefix+key] = value
	}
	for label, attributes := range wellKnown {
		for _, attribute := range attributes {
			if value := node.Attributes[attribute]; value != "" && labels[label] == "" {
				labels[label] = value
			}
		}
	}
	// Off the clouds that Nomad fingerprints, only metadata can tell the type.
	if stated := node.Meta[model.LabelInstanceType]; stated != "" {
		fill(labels, model.Labels{model.LabelInstanceType: stated})
	}
	// Azure numbers its zones anew in each location.
	if zone := node.Attributes["platform.azure.zone"]; zone != "" && labels[model.LabelZone] == "" {
		labels[model.LabelZone] = strings.ToLower(node.Attributes["platform.azure.location"]) + "-" + zone
	}
	for name, driver := range node.Drivers {
		if driver != nil && driver.Detected && driver.Healthy {
			labels[driverPrefix+name] = "1"
		}
	}
	for name, volume := range node.HostVolumes {
		if !isDynamic(volume) {
			labels[volumePrefix+name] = access(volume == nil || volume.ReadOnly)
		}
	}
	for name, network := range node.HostNetworks {
		labels[networkPrefix+name] = orElse(network, api.HostNetworkInfo{}).ReservedPorts
	}
	if widest := widestNUMANode(node.Attributes); widest > 0 {
		labels[labelNUMACores] = strconv.Itoa(widest)
	}
	labels[LabelClass] = node.NodeClass
	labels[LabelDatacenter] = node.Datacenter
	labels[LabelNodePool] = cmp.Or(node.NodePool, api.NodePoolDefault)
	labels[labelName] = node.Name
	labels[model.LabelNodeName] = node.Name
	// Nomad lets clients share a name, so their ids tell hosts apart.
	labels[model.LabelHostname] = node.ID
	return labels
}

func access(isReadOnly bool) string {
	if isReadOnly {
		return readOnly
	}
	return writable
}

// providerID spells a client's machine as its cloud's provider does, or returns "".
func providerID(node *api.Node) string {
	if id := node.Meta[MetaProviderID]; id != "" {
		return id
	}
	attributes := node.Attributes
	if id := attributes["unique.platform.aws.instance-id"]; id != "" {
		return fmt.Sprintf("aws:///%s/%s", attributes["platform.aws.placement.availability-zone"], id)
	}
	if host := googleHostname.FindStringSubmatch(attributes["unique.platform.gce.hostname"]); host != nil {
		project := host[2]
		// The project example.com:shop is spelled shop.example.com there.
		if name, domain, scoped := strings.Cut(project, "."); scoped {
			project = domain + ":" + name
		}
		return fmt.Sprintf("gce://%s/%s/%s", project, attributes["platform.gce.zone"], host[1])
	}
	// Azure's own id has the subscription, which a client does not report.
	if name := attributes["unique.platform.azure.name"]; name != "" {
		return fmt.Sprintf("azure:///%s/%s", attributes["platform.azure.resource-group"], name)
	}
	return ""
}

// googleHostname is NAME.c.PROJECT.internal, with the zone after the name if the project uses zonal DNS.
var googleHostname = regexp.MustCompile(`^([^.]+)\.(?:[^.]+\.)?c\.(.+)\.internal$`)
