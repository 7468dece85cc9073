package migrate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
)

const (
	ec2Head = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: c}
spec:
  role: nodes
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{name: nodes}, {tags: {a: b}}]
`
	classHead   = "role: nodes\nsubnets: [{id: subnet-1}]\nsecurityGroups: [{name: nodes}, {tags: {a: b}}]\n"
	stockImages = "amiSelectorTerms: [{alias: al2023@latest}]\n"
	plainPool   = "\n---\n{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {template: {spec: {nodeClassRef: {name: c}}}}}\n"
)

func ec2Class(fields string) string { return ec2Head + "  " + strings.ReplaceAll(fields, "\n", "\n  ") }

func importKarpenter(t *testing.T, documents string) *Result {
	t.Helper()
	in := read(t, documents)
	var r Result
	if err := r.Karpenter(in.Peers); err != nil {
		t.Fatal(err)
	}
	if err := r.CompleteKarpenter(in.Objects); err != nil {
		t.Fatal(err)
	}
	return &r
}

// wantClass compares after a trip through Write and the file reader, and wants nothing lost.
func wantClass(t *testing.T, r *Result, fields string) {
	t.Helper()
	wantDropped(t, r)
	var got, want v1alpha1.AWSNodeClassSpec
	if err := yaml.UnmarshalStrict([]byte(classHead+fields), &want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(read(t, written(t, r)).Classes[0].Spec, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestImagesKeepTheirMeaning(t *testing.T) {
	for from, want := range map[string]string{
		"amiSelectorTerms: [{alias: al2023@v20250915}]":                       "bootstrap: AL2023\nimages: [{alias: al2023@v20250915}]",
		"amiSelectorTerms: [{alias: bottlerocket@latest}]":                    "bootstrap: Bottlerocket\nimages: [{alias: bottlerocket@latest}]",
		"amiFamily: Bottlerocket":                                             "bootstrap: Bottlerocket",
		"amiFamily: Custom\namiSelectorTerms: [{alias: bottlerocket@v1.2.3}]": "bootstrap: Custom\nimages: [{alias: bottlerocket@v1.2.3}]",
		"amiFamily: AL2023\namiSelectorTerms: [{name: 'hard-*', owner: '1', tags: {a: b}}]": `bootstrap: AL2023
images: [{name: 'hard-*', owner: '1', tags: {a: b}, accelerator: any}]`,
		"amiFamily: AL2\namiSelectorTerms: [{id: ami-1}, {ssmParameter: /p}]": `bootstrap: AL2
imageChoice: Newest
images: [{id: ami-1, accelerator: any}, {ssmParameter: /p, accelerator: any}]`,
	} {
		t.Run(from, func(t *testing.T) { wantClass(t, importKarpenter(t, ec2Class(from)), want) })
	}
}

func TestEveryOtherFieldOfAClassIsCarriedOver(t *testing.T) {
	const kubelet = `maxPods: 50, podsPerCore: 4, kubeReserved: {cpu: 100m}, systemReserved: {memory: 1Gi}, evictionHard: {memory.available: 5%},
  evictionSoft: {nodefs.available: 15%}, evictionSoftGracePeriod: {nodefs.available: 1m}, evictionMaxPodGracePeriod: 30,
  imageGCHighThresholdPercent: 70, imageGCLowThresholdPercent: 50, cpuCFSQuota: false, clusterDNS: [10.0.0.2]`
	r := importKarpenter(t, ec2Class(stockImages+`kubelet: {`+kubelet+`, serializeImagePulls: false}
userData: "#!/bin/sh"
tags: {team: shop}
capacityReservationSelectorTerms: [{tags: {a: b}, ownerID: "1"}, {instanceMatchCriteria: open}]
placementGroupSelector: {name: tight}
instanceStorePolicy: RAID0
detailedMonitoring: true
associatePublicIPAddress: false
ipPrefixCount: 1
connectionTracking: {udpTimeout: 40}
cpuOptions: {nestedVirtualization: enabled}
networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, {networkCardIndex: 1, deviceIndex: 0, interfaceType: efa-only}]
metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: enabled, httpTokens: optional, httpPutResponseHopLimit: 2}
blockDeviceMappings:
- {deviceName: /dev/xvda, ebs: {volumeSize: 100G, volumeType: io2, iops: 3000, encrypted: true, kmsKeyID: k, deleteOnTermination: true}}
- {deviceName: /dev/xvdb, rootVolume: true, ebs: {snapshotID: snap-1, volumeInitializationRate: 200, throughput: 250}}`))
	wantClass(t, r, `bootstrap: AL2023
images: [{alias: al2023@latest}]
kubelet: {`+kubelet+`, extra: {serializeImagePulls: false}}
userData: "#!/bin/sh"
tags: {team: shop}
capacityReservations: [{tags: {a: b}, owner: "1"}, {instanceMatchCriteria: open}]
capacityReservationTypes: [OnDemand, CapacityBlock, Interruptible]
placementGroup: {name: tight}
instanceStore: RAID0
detailedMonitoring: true
publicIP: false
nestedVirtualization: true
network:
  prefixCount: 1
  connectionTracking: {udpTimeout: 40}
  interfaces: [{card: 0, device: 0, type: interface}, {card: 1, device: 0, type: efa-only}]
metadataOptions: {ipv6: true, allowV1: true, hopLimit: 2}
disks:
- {device: /dev/xvda, sizeGiB: 94, type: io2, iops: 3000, encrypted: true, kmsKeyID: k}
- {device: /dev/xvdb, podStorage: true, snapshotID: snap-1, initializationRate: 200, throughput: 250}`)
}

func TestAClassThatWouldMeanSomethingElseIsRefused(t *testing.T) {
	const custom = "amiFamily: Custom\namiSelectorTerms: [{id: ami-1}]\n"
	const bottlerocket = "amiSelectorTerms: [{alias: bottlerocket@latest}]\n"
	for fields, want := range map[string]string{
		"amiSelectorTerms: [{alias: windows2022@latest}]":         "spec.amiFamily",
		"amiFamily: Windows2019\namiSelectorTerms: [{id: ami-1}]": "spec.amiFamily",
		"amiFamily: Ubuntu":               "spec.amiFamily",
		"amiSelectorTerms: [{id: ami-1}]": "spec.amiFamily",
		"amiFamily: AL2023\namiSelectorTerms: [{name: a, futureFilter: b}]":                                        "spec.amiSelectorTerms[0].futureFilter",
		stockImages + "context: reserved":                                                                          "spec.context",
		stockImages + "kubelet: {maxPods: 'vcpus * 8'}":                                                            "spec.kubelet.maxPods",
		stockImages + "kubelet: {kubeReserved: {cpu: 'vcpus * 10'}}":                                               "spec.kubelet.kubeReserved",
		stockImages + "metadataOptions: {httpEndpoint: disabled}":                                                  "spec.metadataOptions.httpEndpoint",
		stockImages + "blockDeviceMappings: [{ebs: {volumeSize: 1Gi, deleteOnTermination: false}}]":                "spec.blockDeviceMappings[0].ebs.deleteOnTermination",
		stockImages + "userData: '{apiVersion: node.eks.aws/v1alpha1, spec: {kubelet: {config: {maxPods: 110}}}}'": "spec.userData",
		stockImages + "userData: echo hello":                                                                       "spec",
		bottlerocket + "userData: settings.kubernetes.max-pods = 110":                                              "spec",
		custom + "userData: kubelet --register-with-taints=karpenter.sh/unregistered:NoExecute":                    "spec.userData",
	} {
		t.Run(fields, func(t *testing.T) { wantRefused(t, importKarpenter(t, ec2Class(fields)), want) })
	}

	tainted := strings.Replace(plainPool, "nodeClassRef:", "taints: [{key: gpu, effect: NoSchedule}], nodeClassRef:", 1)
	wantRefused(t, importKarpenter(t, ec2Class(custom+"userData: join")+plainPool))
	wantRefused(t, importKarpenter(t, ec2Class(custom+"userData: join")+tainted), "spec.userData")
	wantRefused(t, importKarpenter(t, ec2Class(custom+"userData: join {{neap.taints}}")+tainted))
}

func karpenterDeployment(container string) string {
	return ec2Class(stockImages+"capacityReservationSelectorTerms: [{id: cr-1}]") + plainPool + `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: karpenter, uid: stored}, spec: {template: {spec: {containers: [
  {name: controller, image: "example.com/karpenter/controller:1.8.0", ` + container + `}]}}}}`
}

func TestKarpentersOwnSettingsAreCarriedOver(t *testing.T) {
	r := importKarpenter(t, karpenterDeployment(`args: [--reserved-enis, "1"], env: [
  {name: CLUSTER_NAME, value: shop}, {name: INTERRUPTION_QUEUE, value: shop}, {name: RESERVED_ENIS, value: "0"},
  {name: CLUSTER_ENDPOINT, value: "https://shop.example"}, {name: PREFERENCE_POLICY, value: Ignore},
  {name: FEATURE_GATES, value: "ReservedCapacity=false,NodeRepair=true"}]`))
	wantClass(t, r, "bootstrap: AL2023\nimages: [{alias: al2023@latest}]\nnetwork: {reservedENIs: 1}\neks: {endpoint: 'https://shop.example'}")
	if pool := r.Pools[0].Spec; !*pool.Disruption.Repair || pool.Placement.SoftRules != v1alpha1.IgnoreSoftRules {
		t.Errorf("got %+v", pool)
	}
	if got := strings.Join(r.RunFlags, " "); got != "--cloud=aws --cluster-name=shop --aws-interruption-queue=shop" {
		t.Errorf("got %s", got)
	}

	r = importKarpenter(t, karpenterDeployment("env: [{name: RESERVED_ENIS, valueFrom: {configMapKeyRef: {name: a, key: b}}}]"))
	wantRefused(t, r, "RESERVED_ENIS")
}

func TestRepairIsOffUnlessKarpenterHadItOn(t *testing.T) {
	for _, documents := range []string{plainPool, karpenterDeployment("env: [{name: FEATURE_GATES, value: NodeRepair=false}]")} {
		if repair := importKarpenter(t, documents).Pools[0].Spec.Disruption.Repair; repair == nil || *repair {
			t.Errorf("repair is on after importing %s", documents)
		}
	}
}

func TestWhatKarpenterOverridesOrLiftsDoesNotTakeEffect(t *testing.T) {
	documents := func(class, pool string) string {
		return "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c}, spec: {role: r, subnetSelectorTerms: [{id: subnet-1}], " +
			"securityGroupSelectorTerms: [{id: sg-1}], " + class + "}}\n---\n" +
			"{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {template: {spec: {nodeClassRef: {name: c}, " + pool + "}}}}"
	}
	const al2023 = "amiSelectorTerms: [{alias: al2023@latest}], "
	nodeConfig := func(kubelet string) string {
		return al2023 + `userData: "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: ` + kubelet + `}"`
	}
	const envFrom = `
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: k}, spec: {template: {spec: {containers: [{name: c, image: karpenter/controller, envFrom: [{configMapRef: {name: m}}]}]}}}}`
	for input, setting := range map[string]string{
		documents(`amiSelectorTerms: [{alias: bottlerocket@latest}], userData: "settings.kubernetes.cluster-dns-ip = '10.0.0.9'"`, ""): "spec.userData",
		documents(nodeConfig("{config: {clusterDNS: [10.0.0.9]}}"), ""):                                                                "spec.userData",
		documents(nodeConfig("{flags: [--register-with-taints=a=b:NoSchedule]}"), ""):                                                  "spec.userData",
		documents(al2023, "requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [g4ad]}]"):                    requirementsField,
		documents(al2023, "") + envFrom: "envFrom",
	} {
		wantRefused(t, importKarpenter(t, input), setting)
	}

	const disks = "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 4Gi}}, {deviceName: /dev/xvdb, ebs: {volumeSize: 200Gi}}]"
	r := importKarpenter(t, documents("amiFamily: Custom, userData: x, amiSelectorTerms: [{id: ami-1}], "+disks, "startupTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]"))
	wantRefused(t, r)
	if len(r.Pools[0].Spec.StartupTaints) > 0 || !r.Classes[0].Spec.Disks[1].PodStorage {
		t.Errorf("got %+v and %+v", r.Pools[0].Spec, r.Classes[0].Spec)
	}
}
