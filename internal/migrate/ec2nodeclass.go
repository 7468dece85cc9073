package migrate

import (
	"fmt"
	"maps"
	"math"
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
	spec := v1alpha1.AWSNodeClassSpec{
		Subnets:              n.selectors("spec.subnetSelectorTerms", from.Subnets),
		SecurityGroups:       n.selectors("spec.securityGroupSelectorTerms", from.SecurityGroups),
		CapacityReservations: n.selectors("spec.capacityReservationSelectorTerms", from.Reservations),
		InstanceProfile:      from.InstanceProfile,
		UserData:             from.UserData,
		Tags:                 maps.Clone(from.Tags),
		PublicIP:             from.PublicIP,
		Kubelet:              v1alpha1.AWSKubelet{MaxPods: from.Kubelet.MaxPods, KubeReserved: from.Kubelet.KubeReserved, SystemReserved: from.Kubelet.SystemReserved},
		Metadata:             v1alpha1.AWSMetadata{AllowV1: from.Metadata.Tokens == "optional", HopLimit: from.Metadata.HopLimit},
	}
	if spec.InstanceProfile == "" {
		spec.InstanceProfile = from.Role
		n.drop("spec.role", fmt.Sprintf("Neap makes no instance profile; make one named %q for the role, or correct instanceProfile", from.Role))
	}
	if from.Metadata.Endpoint == "disabled" {
		n.drop("spec.metadataOptions.httpEndpoint", "the metadata service is always on")
	}
	if from.Metadata.IPv6 == "enabled" {
		n.drop("spec.metadataOptions.httpProtocolIPv6", noEquivalent)
	}
	n.images(&spec, from)
	n.disks(&spec, from)
	n.flag("cloud", "aws")
	n.Classes = append(n.Classes, &v1alpha1.AWSNodeClass{TypeMeta: typeMeta("AWSNodeClass"), ObjectMeta: metav1.ObjectMeta{Name: doc.Name}, Spec: spec})
	return nil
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

func (n notebook) images(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass) {
	family := from.AMIFamily
	for i, term := range from.Images {
		setting := fmt.Sprintf("spec.amiSelectorTerms[%d]", i)
		switch name, version, _ := strings.Cut(term.Alias, "@"); {
		case term.ID != "" || term.SSMParameter != "":
			spec.Images = append(spec.Images, v1alpha1.AWSImage{ID: term.ID, SSMParameter: term.SSMParameter})
			n.change(setting, "serves instance types with no accelerator; if the image has drivers for one, set its accelerator")
		case term.Alias == "":
			n.drop(setting, "Neap finds an image by id or by SSM parameter only; add it to spec.images")
		case name == "al2023" && version != "latest":
			n.drop(setting, "Neap follows the latest recommended image; to stay on "+version+", list its ids in spec.images")
			fallthrough
		case family == "":
			family = name
		}
	}
	switch strings.ToLower(family) {
	case "al2023":
	case "custom":
		spec.Bootstrap = v1alpha1.BootstrapCustom
		n.change("spec.userData", "must pass {{neap.labels}} and {{neap.taints}} to the kubelet, and not Karpenter's own taint")
	default:
		spec.Bootstrap = v1alpha1.BootstrapCustom
		n.drop("spec.amiFamily", "Neap bootstraps AL2023 only; for "+family+", list spec.images and write all of spec.userData")
	}
}

func (n notebook) disks(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass) {
	for i, disk := range from.Disks {
		setting, ebs := fmt.Sprintf("spec.blockDeviceMappings[%d]", i), disk.EBS
		gib := math.Ceil(ebs.Size.AsApproximateFloat64() / (1 << 30))
		if gib < 1 || gib > math.MaxInt32 {
			n.drop(setting, "a disk needs a volumeSize")
			continue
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
