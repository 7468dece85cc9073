//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/nodegroup"
	"github.com/neap/neap/internal/provider/simcloud"
)

const karpenterBottlerocket = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: shop}
spec:
  disruption: {consolidateAfter: 1s, budgets: [{nodes: "100%"}]}
  template:
    metadata: {labels: {team: shop}}
    spec:
      nodeClassRef: {kind: EC2NodeClass, name: rocket}
      taints: [{key: dedicated, value: shop, effect: PreferNoSchedule}]
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: rocket}
spec:
  role: nodes
  amiFamily: Bottlerocket
  amiSelectorTerms: [{name: "rocket-*", owner: self}]
  subnetSelectorTerms: [{tags: {discovery: prod}}]
  securityGroupSelectorTerms: [{name: nodes}]
  kubelet: {evictionHard: {memory.available: 5%}}
  userData: |
    [settings.kubernetes]
    kube-api-qps = 30
`

// bottlerocketKubelet is what the stand-in kubelet reads of Bottlerocket's settings.
type bottlerocketKubelet struct {
	Cluster string              `toml:"cluster-name"`
	QPS     int                 `toml:"kube-api-qps"`
	MaxPods int                 `toml:"max-pods"`
	Labels  map[string]string   `toml:"node-labels"`
	Taints  map[string][]string `toml:"node-taints"`
}

func (m *moto) bottlerocketKubelet(id string) (bottlerocketKubelet, error) {
	var doc struct {
		Settings struct{ Kubernetes bottlerocketKubelet }
	}
	userData, err := m.userData(id)
	if err == nil {
		err = toml.Unmarshal([]byte(userData), &doc)
	}
	return doc.Settings.Kubernetes, err
}

func (m *moto) bootBottlerocket(instance motoInstance) (simcloud.Node, error) {
	node := instance.node()
	kubelet, err := m.bottlerocketKubelet(instance.ID)
	maps.Copy(node.Labels, kubelet.Labels)
	for key, values := range kubelet.Taints {
		for _, value := range values {
			taint, err := nodegroup.ParseTaint(key + "=" + value)
			if err != nil {
				return node, err
			}
			node.Taints = append(node.Taints, taint)
		}
	}
	return node, err
}

func runImport(t *testing.T, documents string) (string, error) {
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	command := exec.CommandContext(t.Context(), binary, "import", "-f", testbed.File(t, "karpenter.yaml", documents))
	out, err := command.Output()
	return string(out), err
}

func TestAWSBottlerocketWithARole(t *testing.T) {
	t.Parallel()
	m := startMoto(t)
	c := testbed.Start(t, testbed.Options{})
	m.json("eks", "/clusters", "", `{"name": "prod", "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}}`)
	m.call("iam", "CreateRole", "RoleName=nodes", "AssumeRolePolicyDocument={}")
	builder := xmlText(m.call("ec2", "RunInstances", "ImageId="+m.image, "MinCount=1", "MaxCount=1"), "instanceId")
	image := xmlText(m.call("ec2", "CreateImage", "InstanceId="+builder, "Name=rocket-1"), "imageId")
	m.bootInstances(c, m.bootBottlerocket, builder)

	// With no validation the API server drops unknown fields, and must refuse the document all the same.
	marked, err := runImport(t, karpenterBottlerocket+"  context: reserved\n")
	testbed.Must(t, testbed.Equal(err != nil, true))
	class := marked[strings.LastIndex(marked, "---\n"):]
	if _, err := c.Kubectl(class, "apply", "--validate=false", "-f", "-"); err == nil || !strings.Contains(err.Error(), "UNRESOLVED spec.context") {
		t.Fatalf("applying a class that is marked gave %v", err)
	}

	pools, err := runImport(t, karpenterBottlerocket)
	testbed.Must(t, err)
	c.Apply(pools)
	m.neap(nil, "run", "--kubeconfig", c.Kubeconfig, "--listen=127.0.0.1:0", "--cluster-name=prod", testbed.QuickTimers)
	shop := testbed.Deployment("shop", 1, "1500m", "1Gi")
	shop.Spec.Template.Spec.NodeSelector = map[string]string{"team": "shop", "karpenter.k8s.aws/ec2nodeclass": "rocket"}
	c.Create(shop)
	c.WaitReady("shop", 1)

	kubelet, err := m.bottlerocketKubelet(m.waitRunning(1, "neap.dev/pool=shop")[0].ID)
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal(fmt.Sprintln(kubelet.Cluster, kubelet.QPS, kubelet.MaxPods, kubelet.Taints["dedicated"]), "prod 30 29 [shop:PreferNoSchedule]\n"))
	profiles := m.call("iam", "ListInstanceProfilesForRole", "RoleName=nodes")
	if !strings.Contains(profiles, "<Path>/neap/us-east-1/prod/</Path>") {
		t.Errorf("the role has no profile under the cluster's path: %s", profiles)
	}
	template := m.call("ec2", "DescribeLaunchTemplateVersions", "LaunchTemplateId="+xmlText(m.call("ec2", "DescribeLaunchTemplates"), "launchTemplateId"))
	for _, want := range []string{image, xmlText(profiles, "InstanceProfileName"), "/dev/xvdb"} {
		if !strings.Contains(template, ">"+want+"<") {
			t.Errorf("the launch template lacks %q: %s", want, template)
		}
	}

	c.Scale("shop", 0)
	c.WaitNodes(0)
	testbed.Must(t, testbed.Equal(m.waitRunning(1)[0].ID, builder))
}

func TestAWSNodeClassSchema(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Options{})
	apply := func(fields string) error {
		_, err := c.Kubectl(`---
{apiVersion: neap.dev/v1alpha1, kind: AWSNodeClass, metadata: {name: c}, spec: {subnets: [{id: s}], securityGroups: [{name: g}], `+fields+"}}",
			"apply", "--dry-run=server", "-f", "-")
		return err
	}
	testbed.Must(t, apply(`role: r, images: [{name: a, tags: {a: b}, owner: self}, {alias: al2023@v20250915}], disks: [{snapshotID: s}],
  capacityReservations: [{instanceMatchCriteria: open}], network: {efa: true}, kubelet: {extra: {podPidsLimit: 5}}`))
	for fields, want := range map[string]string{
		"role: r, instanceProfile: p":                            "either role or instanceProfile",
		"role: r, images: [{id: a, alias: al2@latest}]":          "give one of id",
		"role: r, images: [{alias: windows2022@latest}]":         "should match",
		"role: r, capacityReservations: [{id: a, tags: {a: b}}]": "give either id",
		"role: r, disks: [{type: gp3}]":                          "sizeGiB or snapshotID",
	} {
		if err := apply(fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", fields, err, want)
		}
	}
}
