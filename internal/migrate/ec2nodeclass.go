package migrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/provider/aws/awsclass"
	"github.com/neap/neap/internal/provider/aws/userdata"
)

func (n notebook) ec2NodeClass(doc manifest.Document) error {
	from, err := decodeSpec[ec2NodeClass](n, doc.JSON)
	if err != nil {
		return err
	}
	spec := v1alpha1.AWSNodeClassSpec{
		Subnets:              selectors(from.Subnets),
		SecurityGroups:       selectors(from.SecurityGroups),
		CapacityReservations: selectors(from.Reservations),
		PlacementGroup:       from.PlacementGroup,
		Role:                 from.Role,
		InstanceProfile:      from.InstanceProfile,
		UserData:             from.UserData,
		Tags:                 from.Tags,
		InstanceStore:        from.InstanceStore,
		DetailedMonitoring:   from.DetailedMonitoring,
		NestedVirtualization: from.CPU.NestedVirtualization == "enabled",
		PublicIP:             from.PublicIP,
		Network:              v1alpha1.AWSNetwork{PrefixCount: from.PrefixCount, ConnectionTracking: from.ConnectionTracking},
	}
	if len(from.Reservations) > 0 {
		// Karpenter uses whatever kind a term matches.
		spec.CapacityReservationTypes = []v1alpha1.AWSReservationType{v1alpha1.OnDemandReservation, v1alpha1.CapacityBlock, v1alpha1.InterruptibleReservation}
	}
	for _, i := range from.Interfaces {
		spec.Network.Interfaces = append(spec.Network.Interfaces, v1alpha1.AWSInterface(i))
	}
	n.metadata(&spec, from, doc.APIVersion)
	supported := n.images(&spec, from)
	n.disks(&spec, from)
	n.kubelet(&spec, from.Kubelet)
	n.userData(&spec)
	if err := awsclass.Check(&spec, false); err != nil && supported {
		n.refuse("spec", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	n.flag("cloud", "aws")
	return n.addClass(&v1alpha1.AWSNodeClass{TypeMeta: typeMeta("AWSNodeClass"), ObjectMeta: metav1.ObjectMeta{Name: doc.Name}, Spec: spec})
}

func selectors(terms []selectorTerm) (selectors []v1alpha1.AWSSelector) {
	for _, term := range terms {
		selectors = append(selectors, v1alpha1.AWSSelector{
			ID: term.ID, Tags: term.Tags, Name: term.Name, Owner: term.Owner, InstanceMatchCriteria: term.InstanceMatchCriteria,
		})
	}
	return selectors
}

func (n notebook) metadata(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass, apiVersion string) {
	options := from.Metadata
	spec.Metadata = v1alpha1.AWSMetadata{AllowV1: options.Tokens == "optional", HopLimit: options.HopLimit, IPv6: options.IPv6 == "enabled"}
	// The default fell to 1, which is Neap's, with v1.
	if strings.HasSuffix(apiVersion, "/v1beta1") {
		spec.Metadata.HopLimit = cmp.Or(options.HopLimit, 2)
	}
	if options.Endpoint == "disabled" {
		n.refuse("spec.metadataOptions.httpEndpoint", "the metadata service is always on")
	}
}

// bootstraps are by Karpenter's name for a family of images, in lower case. Ubuntu's have the script of AL2.
var bootstraps = map[string]v1alpha1.AWSBootstrap{
	"al2023":       v1alpha1.BootstrapAL2023,
	"al2":          v1alpha1.BootstrapAL2,
	"ubuntu":       v1alpha1.BootstrapAL2,
	"bottlerocket": v1alpha1.BootstrapBottlerocket,
	"custom":       v1alpha1.BootstrapCustom,
}

// images sets the images and their bootstrap, and reports whether Neap supports them. If not, the class is left
// with a Custom bootstrap and no image, so that it launches nothing even once its mark is deleted.
func (n notebook) images(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass) bool {
	spec.Bootstrap = v1alpha1.BootstrapCustom
	family := strings.ToLower(from.AMIFamily)
	var images []v1alpha1.AWSImage
	for _, term := range from.Images {
		image := v1alpha1.AWSImage{ID: term.ID, SSMParameter: term.SSMParameter, Alias: term.Alias, Name: term.Name, Tags: term.Tags, Owner: term.Owner}
		if term.Alias == "" {
			// Of such an image Karpenter knows only the architecture, and so it puts it on every type.
			image.Accelerator = v1alpha1.AnyAccelerator
		}
		aliasFamily, _, _ := strings.Cut(term.Alias, "@")
		family = cmp.Or(family, aliasFamily)
		images = append(images, image)
	}
	windows := func(image v1alpha1.AWSImage) bool { return strings.HasPrefix(image.Alias, "windows") }
	switch {
	case strings.HasPrefix(family, "windows") || slices.ContainsFunc(images, windows):
		n.refuse("spec.amiFamily", "Neap launches no Windows nodes; run them in an Auto Scaling group, and delete this class and its pools")
		return false
	case bootstraps[family] == "":
		n.refuse("spec.amiFamily", fmt.Sprintf("Neap has no bootstrap for the family %q; set spec.bootstrap and spec.images", family))
		return false
	case family == "ubuntu" && len(images) == 0:
		n.refuse("spec.amiFamily", "Neap has no alias for Ubuntu; list its images in spec.images, and set spec.bootstrap to AL2")
		return false
	}
	spec.Bootstrap = bootstraps[family]
	spec.Images = images
	if len(images) > 1 {
		spec.ImageChoice = v1alpha1.NewestImage
	}
	return true
}

// kubelet takes the fields one by one, so that one that cannot be carried over costs no other.
func (n notebook) kubelet(spec *v1alpha1.AWSNodeClassSpec, fields map[string]json.RawMessage) {
	extra := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		setting := "spec.kubelet." + name
		switch known := awsclass.IsKubeletField(name); {
		case name == "podsPerCore" && spec.Bootstrap == v1alpha1.BootstrapBottlerocket:
			n.change(setting, "is left out, as Karpenter ignores it for Bottlerocket; Neap would apply it")
		case !known && spec.Bootstrap == v1alpha1.BootstrapCustom:
			n.change(setting, "is left out, as only the user data configures this kubelet")
		case !known:
			extra[name] = fields[name]
		default:
			one, _ := json.Marshal(map[string]json.RawMessage{name: fields[name]}) // it was decoded from JSON
			// A failed decoding may leave part of a value behind.
			kubelet := spec.Kubelet.DeepCopy()
			if err := json.Unmarshal(one, kubelet); err != nil {
				n.refuse(setting, fmt.Sprintf("Neap takes plain values here and no expression, such as %s; for a limit on pods by type, see spec.network", fields[name]))
			} else {
				spec.Kubelet = *kubelet
			}
		}
	}
	if len(extra) > 0 {
		raw, _ := json.Marshal(extra)
		spec.Kubelet.Extra = &runtime.RawExtension{Raw: raw}
	}
}

// podLimitInNodeConfig matches the two fields of a NodeConfig that Karpenter's own always overrides.
var podLimitInNodeConfig = regexp.MustCompile(`\bmaxPods(Expression)?"?\s*:`)

// dnsInUserData matches the cluster's DNS server in a NodeConfig, or in Bottlerocket's settings.
var dnsInUserData = regexp.MustCompile(`\bclusterDNS"?\s*:|\bcluster-dns-ip"?\s*=`)

func (n notebook) userData(spec *v1alpha1.AWSNodeClassSpec) {
	if strings.Contains(spec.UserData, unregistered) {
		n.refuse("spec.userData", "nothing lifts the taint karpenter.sh/unregistered any more; take it out, and with the Custom bootstrap pass "+
			userdata.TaintsPlaceholder+" to the kubelet in its place")
	}
	if spec.Bootstrap == v1alpha1.BootstrapAL2023 && spec.Kubelet.MaxPods == 0 && podLimitInNodeConfig.MatchString(spec.UserData) {
		n.refuse("spec.userData", "its limit on pods, which Karpenter overrides, would take effect; take it out, or move it to spec.kubelet.maxPods")
	}
	ofEKS := spec.Bootstrap == v1alpha1.BootstrapAL2023 || spec.Bootstrap == v1alpha1.BootstrapBottlerocket
	if ofEKS && len(spec.Kubelet.ClusterDNS) == 0 && dnsInUserData.MatchString(spec.UserData) {
		n.refuse("spec.userData", "its DNS server, which Karpenter overrides, would take effect; take it out, or move it to spec.kubelet.clusterDNS")
	}
	if spec.Bootstrap == v1alpha1.BootstrapAL2023 && strings.Contains(spec.UserData, "--register-with-taints") {
		n.refuse("spec.userData", "Neap's own --register-with-taints would take the place of this one; move its taints to the pool")
	}
}

func (n notebook) disks(spec *v1alpha1.AWSNodeClassSpec, from *ec2NodeClass) {
	for i, disk := range from.Disks {
		ebs := disk.EBS
		if ebs.DeleteOnTermination != nil && !*ebs.DeleteOnTermination {
			n.refuse(fmt.Sprintf("spec.blockDeviceMappings[%d].ebs.deleteOnTermination", i), "disks are always deleted with their instance, and their data with them")
		}
		gib := math.Ceil(ebs.Size.AsApproximateFloat64() / (1 << 30))
		spec.Disks = append(spec.Disks, v1alpha1.AWSDisk{
			Device: disk.Device, SizeGiB: int32(min(max(gib, 0), math.MaxInt32)), Type: ebs.Type, PodStorage: disk.Root,
			IOPS: ebs.IOPS, Throughput: ebs.Throughput, Encrypted: ebs.Encrypted, KMSKeyID: ebs.KMSKeyID,
			SnapshotID: ebs.SnapshotID, InitializationRate: ebs.InitializationRate,
		})
	}
	// Of a Custom class's disks, Karpenter takes the last to be the pods' unless one says that it is.
	named := slices.ContainsFunc(spec.Disks, func(d v1alpha1.AWSDisk) bool { return d.PodStorage })
	if spec.Bootstrap == v1alpha1.BootstrapCustom && len(spec.Disks) > 1 && !named {
		spec.Disks[len(spec.Disks)-1].PodStorage = true
	}
}
