package awsclass

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
)

func specOf(t *testing.T, fields string) *v1alpha1.AWSNodeClassSpec {
	t.Helper()
	spec := &v1alpha1.AWSNodeClassSpec{Subnets: []v1alpha1.AWSSelector{{ID: "subnet-1"}}, SecurityGroups: []v1alpha1.AWSSelector{{Name: "nodes"}}, Role: "nodes"}
	if err := yaml.UnmarshalStrict([]byte(fields), spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestBadClasses(t *testing.T) {
	const bottlerocket = "bootstrap: Bottlerocket\n"
	if err := Check(specOf(t, "{}"), false); err != nil {
		t.Fatal(err)
	}
	for fields, want := range map[string]string{
		"instanceProfile: nodes":                                       "either role or instanceProfile",
		"bootstrap: Nomad":                                             "bootstrap must be AL2023, AL2, Bottlerocket or Custom",
		"bootstrap: Custom":                                            "needs images",
		"subnets: [{name: a}]":                                         "a subnet needs either id or tags",
		"securityGroups: [{name: a, id: b}]":                           "one of id, tags and name",
		"capacityReservations: [{owner: '1'}]":                         "a capacity reservation needs",
		"capacityReservationTypes: [Block]":                            `not "Block"`,
		"placementGroup: {}":                                           "either id or name",
		"images: [{}]":                                                 "an image needs one of",
		"images: [{id: ami-1, owner: self}]":                           "owner goes with",
		"images: [{alias: windows2022@latest}]":                        "is not al2023, al2 or bottlerocket",
		"images: [{alias: al2023@../../other}]":                        "is not al2023, al2 or bottlerocket",
		"images: [{alias: al2023@latest}, {alias: al2@latest}]":        "do not take the AL2023 bootstrap",
		"tags: {neap.dev/pool: x}":                                     "reserved",
		"eks: {serviceCIDR: wide}":                                     "eks.serviceCIDR",
		"disks: [{}]":                                                  "sizeGiB",
		"instanceStore: RAID5":                                         "instanceStore must be",
		"network: {interfaces: [{type: efa-only}]}":                    "card 0 and device 0 that is not efa-only",
		"network: {interfaces: [{}, {}]}":                              "two interfaces",
		"network: {efa: true, interfaces: [{}]}":                       "either efa or interfaces",
		"network: {interfaces: [{}, {device: 1}]}\npublicIP: true":     "no publicIP",
		"network: {connectionTracking: {udpTimeout: 5}}":               "from 30 to 60",
		"kubelet: {evictionHard: {memory: 1Gi}}":                       `"memory" is not one of`,
		"kubelet: {evictionHard: {memory.available: 101%}}":            "not a quantity",
		"kubelet: {evictionHard: {memory.available: 1Gi --v=9}}":       "not a quantity",
		"kubelet: {evictionSoft: {memory.available: 1Gi}}":             "the same signals",
		"kubelet: {imageGCHighThresholdPercent: 70}":                   "must rise",
		"kubelet: {clusterDNS: [dns.example]}":                         "not an IP address",
		"kubelet: {extra: {maxPods: 5}}":                               "belongs in kubelet.maxPods",
		"kubelet: {extra: {registerWithTaints: []}}":                   "taints belong in the pool",
		"userData: echo hello":                                         "userData must begin with",
		"bootstrap: AL2\nuserData: 'apiVersion: node.eks.aws/v1'":      "does not read",
		"bootstrap: AL2\nkubelet: {kubeReserved: {'a b': 1}}":          "the kubelet reserves",
		bottlerocket + "kubelet: {extra: {podPidsLimit: 5}}":           "kubelet.extra is for the AL2023 bootstrap",
		bottlerocket + `userData: "#!/bin/sh\necho hello"`:             "must be TOML for Bottlerocket: line 2",
		bottlerocket + "userData: settings = 1":                        "settings must be a table",
		bottlerocket + "userData: motd = 'hi'":                         "outside the table settings",
		bottlerocket + "userData: settings.kubernetes.max-pods = 9":    "belongs in kubelet.maxPods",
		bottlerocket + "userData: '[settings.kubernetes.node-taints]'": "belong in the pool",
	} {
		if err := Check(specOf(t, fields), false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", fields, err, want)
		}
	}
}

func TestWhatIsForKubernetesIsRefusedUnderNomad(t *testing.T) {
	const image = "images: [{id: ami-1}]\n"
	if err := Check(specOf(t, image), true); err != nil {
		t.Fatal(err)
	}
	for _, fields := range []string{
		"images: [{alias: al2023@latest}]", image + "bootstrap: Bottlerocket", image + "kubelet: {podsPerCore: 1}",
		image + "network: {reservedENIs: 1}", image + "instanceStore: RAID0",
	} {
		if Check(specOf(t, fields), true) == nil {
			t.Errorf("%s is accepted", fields)
		}
	}
}

// The parameters are those that the EKS user guide and Bottlerocket's quick start give.
func TestTheParametersOfAnAlias(t *testing.T) {
	for text, want := range map[string]string{
		"al2023@latest":        "/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/arm64/standard/recommended/image_id",
		"al2023@v20250915":     "/aws/service/eks/optimized-ami/1.32/amazon-linux-2023/arm64/standard/amazon-eks-node-al2023-arm64-standard-1.32-v20250915/image_id",
		"al2@v20250915":        "/aws/service/eks/optimized-ami/1.32/amazon-linux-2-arm64/amazon-eks-arm64-node-1.32-v20250915/image_id",
		"bottlerocket@v1.46.0": "/aws/service/bottlerocket/aws-k8s-1.32/arm64/1.46.0/image_id",
		"bottlerocket@latest":  "/aws/service/bottlerocket/aws-k8s-1.32/arm64/latest/image_id",
	} {
		alias, err := ParseAlias(text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(v1alpha1.AWSImage{SSMParameter: want}, alias.Variants("1.32")[1]); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}
