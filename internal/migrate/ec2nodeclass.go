package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
)

// ec2NodeClass holds what is carried over of an EC2NodeClass.
type ec2NodeClass struct {
	Subnets         []selectorTerm `json:"subnetSelectorTerms"`
	SecurityGroups  []selectorTerm `json:"securityGroupSelectorTerms"`
	Reservations    []selectorTerm `json:"capacityReservationSelectorTerms"`
	Role            string         `json:"role"`
	InstanceProfile string         `json:"instanceProfile"`
	AMIFamily       string         `json:"amiFamily"`
	Images          []struct {
		Alias        string `json:"alias"`
		ID           string `json:"id"`
		SSMParameter string `json:"ssmParameter"`
	} `json:"amiSelectorTerms"`
	UserData string            `json:"userData"`
	Tags     map[string]string `json:"tags"`
	PublicIP *bool             `json:"associatePublicIPAddress"`
	Kubelet  struct {
		MaxPods        int32               `json:"maxPods"`
		KubeReserved   corev1.ResourceList `json:"kubeReserved"`
		SystemReserved corev1.ResourceList `json:"systemReserved"`
	} `json:"kubelet"`
	Metadata struct {
		Endpoint string `json:"httpEndpoint"`
		IPv6     string `json:"httpProtocolIPv6"`
		Tokens   string `json:"httpTokens"`
		HopLimit int32  `json:"httpPutResponseHopLimit"`
	} `json:"metadataOptions"`
	Disks []struct {
		Device string `json:"deviceName"`
		Root   bool   `json:"rootVolume"`
		EBS    struct {
			Size                resource.Quantity `json:"volumeSize"`
			Type                string            `json:"volumeType"`
			IOPS                *int32            `json:"iops"`
			Throughput          *int32            `json:"throughput"`
			Encrypted           *bool             `json:"encrypted"`
			KMSKeyID            string            `json:"kmsKeyID"`
			DeleteOnTermination *bool             `json:"deleteOnTermination"`
		} `json:"ebs"`
	} `json:"blockDeviceMappings"`
}

// ec2Status is what Karpenter made of a class that was read from a cluster. It stands in for the
// settings that Neap cannot resolve itself.
type ec2Status struct {
	InstanceProfile string         `json:"instanceProfile"`
	SecurityGroups  []selectorTerm `json:"securityGroups"`
	Images          []struct {
		ID           string                 `json:"id"`
		Requirements []v1alpha1.Requirement `json:"requirements"`
	} `json:"amis"`
}

type selectorTerm struct {
	ID   string            `json:"id"`
	Name string            `json:"name"`
	Tags map[string]string `json:"tags"`
}

func (n notebook) ec2NodeClass(doc manifest.Document) error {
	from, err := decodeSpec[ec2NodeClass](n, doc.JSON)
	if err != nil {
		return err
	}
	var live struct {
		Status ec2Status `json:"status"`
	}
	if err := json.Unmarshal(doc.JSON, &live); err != nil {
		return err
	}
	status := &live.Status
	if len(status.SecurityGroups) > 0 && slices.ContainsFunc(from.SecurityGroups, func(term selectorTerm) bool { return term.Name != "" }) {
		from.SecurityGroups = status.SecurityGroups
		n.change("spec.securityGroupSelectorTerms", "become the ids that they match now, as Neap does not select by name")
	}
	spec := v1alpha1.AWSNodeClassSpec{
		Subnets:              n.selectors("spec.subnetSelectorTerms", from.Subnets),
		SecurityGroups:       n.selectors("spec.securityGroupSelectorTerms", from.SecurityGroups),
		CapacityReservations: n.selectors("spec.capacityReservationSelectorTerms", from.Reservations),
		InstanceProfile:      cmp.Or(from.InstanceProfile, status.InstanceProfile, from.Role),
		UserData:             from.UserData,
		Tags:                 from.Tags,
		PublicIP:             from.PublicIP,
		Kubelet:              v1alpha1.AWSKubelet{MaxPods: from.Kubelet.MaxPods, KubeReserved: from.Kubelet.KubeReserved, SystemReserved: from.Kubelet.SystemReserved},
		Metadata:             v1alpha1.AWSMetadata{AllowV1: from.Metadata.Tokens == "optional", HopLimit: from.Metadata.HopLimit},
	}
	switch {
	case from.InstanceProfile != "":
	case status.InstanceProfile != "":
		n.change("spec.role", "becomes the instance profile that Karpenter made for it; Karpenter deletes that with the EC2NodeClass")
	default:
		n.drop("spec.role", fmt.Sprintf("Neap makes no instance profile; make one named %q for the role, or correct instanceProfile", from.Role))
	}
	if from.Metadata.Endpoint == "disabled" {
		n.drop("spec.metadataOptions.httpEndpoint", "the metadata service is always on")
	}
	if from.Metadata.IPv6 == "enabled" {
		n.drop("spec.metadataOptions.httpProtocolIPv6", noEquivalent)
	}
	n.images(&spec, from, status)
	n.disks(&spec, from)
	n.flag("cloud", "aws")
	return n.addClass(&v1alpha1.AWSNodeClass{TypeMeta: typeMeta("AWSNodeClass"), ObjectMeta: metav1.ObjectMeta{Name: doc.Name}, Spec: spec})
}

func (n notebook) selectors(field string, terms []selectorTerm) []v1alpha1.AWSSelector {
	var selectors []v1alpha1.AWSSelector
	for i, term := range terms {
		switch {
		case term.ID != "":
			selectors = append(selectors, v1alpha1.AWSSelector{ID: term.ID})
		case len(term.Tags) > 0:
			selectors = append(selectors, v1alpha1.AWSSelector{Tags: term.Tags})
		default:
			n.drop(fmt.Sprintf("%s[%d]", field, i), "Neap selects by id or by tags only")
		}
	}
	return selectors
}

// accelerators are told by the label that Karpenter requires of an image's instance types.
var accelerators = map[string]string{"karpenter.k8s.aws/instance-" + "gpu-count": "nvidia", "karpenter.k8s.aws/instance-" + "accelerator-count": "neuron"}

func (n notebook) images(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass, status *ec2Status) {
	family := from.AMIFamily
	for i, term := range from.Images {
		setting := fmt.Sprintf("spec.amiSelectorTerms[%d]", i)
		alias, _, _ := strings.Cut(term.Alias, "@")
		family = cmp.Or(family, alias)
		switch {
		case term.Alias == "al2023@latest":
		case term.ID != "" || term.SSMParameter != "":
			spec.Images = append(spec.Images, v1alpha1.AWSImage{ID: term.ID, SSMParameter: term.SSMParameter})
			n.change(setting, "serves instance types with no accelerator; if the image has drivers for one, set its accelerator")
		case len(status.Images) == 0:
			n.drop(setting, "Neap finds an image by id or by SSM parameter only; list it in spec.images, or import the class from the cluster, with its status")
		default:
			n.change(setting, "becomes the ids that it matches now; change spec.images to upgrade")
			for _, found := range status.Images {
				image := v1alpha1.AWSImage{ID: found.ID}
				for _, r := range found.Requirements {
					if r.Operator == corev1.NodeSelectorOpExists {
						image.Accelerator = cmp.Or(image.Accelerator, accelerators[r.Key])
					}
				}
				if !slices.Contains(spec.Images, image) {
					spec.Images = append(spec.Images, image)
				}
			}
		}
	}
	switch strings.ToLower(family) {
	case "al2023":
	case "custom":
		spec.Bootstrap = v1alpha1.BootstrapCustom
		n.change("spec.userData", "must pass {{neap.labels}} and {{neap.taints}} to the kubelet, and not Karpenter's own taint")
	default:
		spec.Bootstrap = v1alpha1.BootstrapCustom
		n.drop("spec.amiFamily", "Neap bootstraps AL2023 only; for "+family+", write all of spec.userData")
	}
}

func (n notebook) disks(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass) {
	for i, disk := range from.Disks {
		setting := fmt.Sprintf("spec.blockDeviceMappings[%d]", i)
		ebs := disk.EBS
		gib := math.Ceil(ebs.Size.AsApproximateFloat64() / (1 << 30))
		if gib < 1 || gib > math.MaxInt32 {
			n.drop(setting, "a disk needs a volumeSize")
			continue
		}
		if disk.Root && disk.Device != "/dev/xvda" {
			n.drop(setting+".rootVolume", "Neap takes pods' ephemeral storage to be on the image's root device")
		}
		if ebs.DeleteOnTermination != nil && !*ebs.DeleteOnTermination {
			n.drop(setting+".ebs.deleteOnTermination", "disks are always deleted with their instance")
		}
		spec.Disks = append(spec.Disks, v1alpha1.AWSDisk{
			Device: disk.Device, SizeGiB: int32(gib), Type: ebs.Type,
			IOPS: ebs.IOPS, Throughput: ebs.Throughput, Encrypted: ebs.Encrypted, KMSKeyID: ebs.KMSKeyID,
		})
	}
}
