package catalog

import (
	"maps"
	"math"
	"regexp"
	"strconv"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws/awslabels"
)

var awsTypeName = regexp.MustCompile(`^(([a-z]+)(?:-[0-9]+tb)?([0-9]+)[-a-z0-9]*)\.([-a-z0-9]+)$`)

// LabelByName gives each type that is named as on AWS those labels of Karpenter's that follow from its name and size,
// unless it has them. Pools and pods choose machines by them, and few catalogs have columns for them.
func LabelByName(types []cloud.MachineType) {
	for i, t := range types {
		name := awsTypeName.FindStringSubmatch(t.Name)
		if name == nil {
			continue
		}
		labels := map[string]string{
			awslabels.Family: name[1], awslabels.Category: name[2], awslabels.Generation: name[3], awslabels.Size: name[4],
		}
		// The kubelet keeps 70 millicores of two cores and 2.5 of each further one.
		cores := t.Allocatable.Cpu().AsApproximateFloat64()
		labels[awslabels.CPU] = strconv.Itoa(int(math.Round((cores + 0.07) / 0.9975)))
		if gpus, ok := t.Allocatable[gpu]; ok {
			labels[awslabels.GPUCount] = gpus.String()
			labels[awslabels.GPUManufacturer] = "nvidia"
		}
		maps.Copy(labels, t.Labels)
		types[i].Labels = labels
	}
}

// NamedAsOnAWS reports whether an instance type's name has the form of m7g.large.
func NamedAsOnAWS(instanceType string) bool { return awsTypeName.MatchString(instanceType) }
