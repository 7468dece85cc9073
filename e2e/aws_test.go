//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/nodegroup"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// moto has no Pricing API, so the prices come from --catalog.
const motoPrices = "name,arch,cpu,memory_mib,max_pods,zone,price\nm5.large,amd64,2,8192,29,us-east-1a,0.096\n"

// moto is a stand-in for AWS on loopback, with a subnet, an image and an EKS cluster named prod.
type moto struct {
	t                  *testing.T
	url, subnet, image string
}

func startMoto(t *testing.T) *moto {
	port, err := testbed.FreePort()
	testbed.Must(t, err)
	m := &moto{t: t, url: fmt.Sprint("http://127.0.0.1:", port)}
	testbed.Run(t, m.env(), "moto_server", "-H", "127.0.0.1", "-p", fmt.Sprint(port))
	testbed.Eventually(t, "moto answers", func() error {
		_, err := m.query("ec2", "DescribeRegions")
		return err
	})
	m.subnet = xmlText(m.call("ec2", "DescribeSubnets", "Filter.1.Name=availability-zone", "Filter.1.Value.1=us-east-1a"), "subnetId")
	m.image = xmlText(m.call("ec2", "DescribeImages", "Filter.1.Name=architecture", "Filter.1.Value.1=x86_64",
		"Filter.2.Name=name", "Filter.2.Value.1=amzn*"), "imageId")
	group := xmlText(m.call("ec2", "CreateSecurityGroup", "GroupName=nodes", "GroupDescription=nodes"), "groupId")
	m.call("ec2", "CreateTags", "ResourceId.1="+m.subnet, "ResourceId.2="+group, "Tag.1.Key=discovery", "Tag.1.Value=prod")
	m.call("iam", "CreateInstanceProfile", "InstanceProfileName=nodes")
	m.json("ssm", "/", "AmazonSSM.PutParameter", fmt.Sprintf(`{"Name": "/images/node", "Type": "String", "Value": %q}`, m.image))
	return m
}

// env keeps an SDK on loopback, and away from the credentials of whoever runs the test.
func (m *moto) env() []string {
	env := []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_SESSION_TOKEN=", "AWS_PROFILE=default",
		"AWS_CONFIG_FILE=" + testbed.File(m.t, "config", "[default]\n"), "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_REGION=us-east-1",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
	}
	for _, service := range []string{"", "_EC2", "_AUTO_SCALING", "_EKS", "_IAM", "_PRICING", "_SQS", "_SSM"} {
		env = append(env, "AWS_ENDPOINT_URL"+service+"="+m.url)
	}
	return env
}

func (m *moto) neap(env []string, args ...string) *testbed.Process {
	binary, err := testbed.Binary()
	testbed.Must(m.t, err)
	return testbed.Run(m.t, append(m.env(), env...), binary, append(args, "--cloud=aws", "--catalog", testbed.File(m.t, "prices.csv", motoPrices))...)
}

func (m *moto) post(service, path, body string, header http.Header) (string, error) {
	request, err := http.NewRequest(http.MethodPost, m.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	return m.send(service, request)
}

func (m *moto) send(service string, request *http.Request) (string, error) {
	// moto picks the service by the signature's scope, and does not check the signature.
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: %s: %s", service, request.URL.Path, reply.Status, text)
	}
	return string(text), err
}

func (m *moto) query(service, action string, parameters ...string) (string, error) {
	form := url.Values{"Action": {action}}
	for _, parameter := range parameters {
		key, value, _ := strings.Cut(parameter, "=")
		form.Set(key, value)
	}
	return m.post(service, "/", form.Encode(), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}})
}

func (m *moto) call(service, action string, parameters ...string) string {
	m.t.Helper()
	reply, err := m.query(service, action, parameters...)
	testbed.Must(m.t, err)
	return reply
}

func (m *moto) json(service, path, target, body string) string {
	m.t.Helper()
	header := http.Header{"Content-Type": {"application/json"}}
	if target != "" {
		header = http.Header{"Content-Type": {"application/x-amz-json-1.0"}, "X-Amz-Target": {target}}
	}
	reply, err := m.post(service, path, body, header)
	testbed.Must(m.t, err)
	return reply
}

// createGroup makes an empty Auto Scaling group with Cluster Autoscaler's two tags and others, each given as KEY=VALUE.
func (m *moto) createGroup(name, launchTemplate string, maxSize int, tags ...string) {
	group := []string{
		"AutoScalingGroupName=" + name, "LaunchTemplate.LaunchTemplateName=" + launchTemplate, "LaunchTemplate.Version=1",
		"MinSize=0", fmt.Sprint("MaxSize=", maxSize), "DesiredCapacity=0", "VPCZoneIdentifier=" + m.subnet,
	}
	for i, tag := range append(tags, "k8s.io/cluster-autoscaler/enabled=true", "k8s.io/cluster-autoscaler/prod=owned") {
		key, value, _ := strings.Cut(tag, "=")
		member := fmt.Sprintf("Tags.member.%d.", i+1)
		group = append(group, member+"Key="+key, member+"Value="+value, member+"PropagateAtLaunch=false")
	}
	m.call("autoscaling", "CreateAutoScalingGroup", group...)
}

func xmlText(document, element string) string {
	_, rest, _ := strings.Cut(document, "<"+element+">")
	text, _, _ := strings.Cut(rest, "<")
	return text
}

type motoInstance struct {
	ID   string `xml:"instanceId"`
	Type string `xml:"instanceType"`
	Zone string `xml:"placement>availabilityZone"`
}

// node is what the instance becomes before its user data is applied.
func (i motoInstance) node() simcloud.Node {
	node := standInNode(i.ID, "aws:///"+i.Zone+"/"+i.ID)
	node.Labels[corev1.LabelInstanceTypeStable] = i.Type
	node.Labels[corev1.LabelTopologyZone] = i.Zone
	return node
}

// running lists the instances that have all of the tags, each given as KEY=VALUE.
func (m *moto) running(tags ...string) ([]motoInstance, error) {
	filters := []string{"Filter.1.Name=instance-state-name", "Filter.1.Value.1=running"}
	for i, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		filters = append(filters, fmt.Sprintf("Filter.%d.Name=tag:%s", i+2, key), fmt.Sprintf("Filter.%d.Value.1=%s", i+2, value))
	}
	reply, err := m.query("ec2", "DescribeInstances", filters...)
	if err != nil {
		return nil, err
	}
	var found struct {
		Instances []motoInstance `xml:"reservationSet>item>instancesSet>item"`
	}
	err = xml.Unmarshal([]byte(reply), &found)
	return found.Instances, err
}

func (m *moto) waitRunning(n int, tags ...string) (instances []motoInstance) {
	m.t.Helper()
	testbed.Eventually(m.t, fmt.Sprintf("%d instances with the tags %v", n, tags), func() (err error) {
		instances, err = m.running(tags...)
		if err != nil {
			return err
		}
		return testbed.Equal(len(instances), n)
	})
	return instances
}

func (m *moto) userData(id string) (string, error) {
	reply, err := m.query("ec2", "DescribeInstanceAttribute", "InstanceId="+id, "Attribute=userData")
	if err != nil {
		return "", err
	}
	text, err := base64.StdEncoding.DecodeString(xmlText(reply, "value"))
	return string(text), err
}

// boot returns the node that an instance becomes, with the kubelet flags that its user data holds.
func (m *moto) boot(instance motoInstance) (simcloud.Node, error) {
	node := instance.node()
	userData, err := m.userData(instance.ID)
	for _, flag := range regexp.MustCompile(`--(node-labels|register-with-taints)=(\S+)`).FindAllStringSubmatch(userData, -1) {
		for item := range strings.SplitSeq(flag[2], ",") {
			if key, value, _ := strings.Cut(item, "="); flag[1] == "node-labels" {
				node.Labels[key] = value
			} else if taint, err := nodegroup.ParseTaint(item); err == nil {
				node.Taints = append(node.Taints, taint)
			} else {
				return node, err
			}
		}
	}
	return node, err
}

// bootInstances makes a node of every running instance but the bystanders, until the test ends.
func (m *moto) bootInstances(c *testbed.Cluster, boot func(motoInstance) (simcloud.Node, error), bystanders ...string) {
	booted := map[string]simcloud.Node{}
	runStandInKubelet(m.t, c, func(context.Context) (nodes []simcloud.Node, err error) {
		instances, err := m.running()
		for _, instance := range slices.DeleteFunc(instances, func(i motoInstance) bool { return slices.Contains(bystanders, i.ID) }) {
			if _, known := booted[instance.ID]; !known {
				node, err := boot(instance)
				if err != nil {
					return nil, err
				}
				booted[instance.ID] = node
			}
			nodes = append(nodes, booted[instance.ID])
		}
		return nodes, err
	})
}

// standInNode has room for one pod of 1500m.
func standInNode(name, providerID string) simcloud.Node {
	return simcloud.Node{
		Name: name, ProviderID: providerID,
		Labels:      map[string]string{corev1.LabelHostname: name, corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux"},
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1930m"), corev1.ResourceMemory: resource.MustParse("7Gi")},
	}
}

// runStandInKubelet plays the kubelets of the listed machines until the test ends.
func runStandInKubelet(t *testing.T, c *testbed.Cluster, machines func(context.Context) ([]simcloud.Node, error)) {
	// The kubelet asks from several goroutines, and a listing may also play a controller.
	var turn sync.Mutex
	inTurn := func(ctx context.Context) ([]simcloud.Node, error) {
		turn.Lock()
		defer turn.Unlock()
		return machines(ctx)
	}
	var running sync.WaitGroup
	running.Go(func() { simkube.RunKubelet(t.Context(), c.Client, inTurn, slog.Default()) })
	t.Cleanup(running.Wait)
}

// cloudPool is a pool that gives empty nodes back at once. Its spec begins with the given fields.
func cloudPool(name, fields string) string {
	return fmt.Sprintf(`---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: %s}
spec: {%s, disruption: {consolidation: WhenEmpty, consolidateAfter: 1s, budgets: [{nodes: "100%%"}], drain: {loadBalancerDelay: 0s}}}
`, name, fields)
}

const (
	motoClass = `---
apiVersion: neap.dev/v1alpha1
kind: AWSNodeClass
metadata: {name: default}
spec:
  subnets: [{tags: {discovery: prod}}]
  securityGroups: [{tags: {discovery: prod}}]
  instanceProfile: nodes
  images: [{ssmParameter: /images/node}]
`
	motoFleet = "nodeClassRef: {kind: AWSNodeClass, name: default}, requirements: [{key: neap.dev/capacity-type, operator: In, values: [on-demand]}]"
)

func TestAWSFleetAndGroup(t *testing.T) {
	t.Parallel()
	m := startMoto(t)
	c := testbed.Start(t, testbed.Options{})
	m.json("eks", "/clusters", "", `{"name": "prod", "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}}`)
	stack, err := os.ReadFile(testbed.Root("deploy", "aws", "queue.yaml"))
	testbed.Must(t, err)
	m.call("cloudformation", "CreateStack", "StackName=neap", "TemplateBody="+string(stack), "Parameters.member.1.ParameterKey=Cluster", "Parameters.member.1.ParameterValue=prod")
	m.call("ec2", "CreateLaunchTemplate", "LaunchTemplateName=batch", "LaunchTemplateData.InstanceType=m5.large", "LaunchTemplateData.ImageId="+m.image,
		"LaunchTemplateData.UserData="+base64.StdEncoding.EncodeToString([]byte("kubelet --node-labels=team=batch")))
	m.createGroup("batch", "batch", 5, "k8s.io/cluster-autoscaler/node-template/label/team=batch")
	bystander := xmlText(m.call("ec2", "RunInstances", "ImageId="+m.image, "MinCount=1", "MaxCount=1"), "instanceId")

	m.bootInstances(c, m.boot, bystander)
	c.Apply(motoClass + cloudPool("shop", "labels: {team: shop}, "+motoFleet) + cloudPool("batch", "groups: {match: [batch]}"))
	m.neap(nil, "run", "--kubeconfig", c.Kubeconfig, "--listen=127.0.0.1:0", "--cluster-name=prod", "--aws-interruption-queue=neap-prod", testbed.QuickTimers)

	shop := testbed.Deployment("shop", 2, "1500m", "1Gi")
	batch := testbed.Deployment("batch", 2, "1500m", "1Gi")
	shop.Spec.Template.Spec.NodeSelector = map[string]string{"team": "shop", "karpenter.k8s.aws/instance-family": "m5"}
	batch.Spec.Template.Spec.NodeSelector = map[string]string{"team": "batch"}
	c.Create(shop, batch)
	c.WaitReady("shop", 2)
	c.WaitReady("batch", 2)
	owned := []string{"neap.dev/cluster=prod", "neap.dev/pool=shop", "kubernetes.io/cluster/prod=owned"}
	warned := m.waitRunning(2, owned...)[0].ID
	m.waitRunning(2, "aws:autoscaling:groupName=batch")

	m.json("sqs", "/", "AmazonSQS.SendMessage", fmt.Sprintf(`{"QueueUrl": "%s/123456789012/neap-prod", "MessageBody": %q}`, m.url,
		fmt.Sprintf(`{"detail-type": "EC2 Instance State-change Notification", "time": "2026-01-01T00:00:00Z", "detail": {"instance-id": %q, "state": "stopping"}}`, warned)))
	testbed.Eventually(t, "the instance with a notice is terminated", func() error {
		instances, err := m.running(owned...)
		if err != nil {
			return err
		}
		return testbed.Equal(slices.ContainsFunc(instances, func(i motoInstance) bool { return i.ID == warned }), false)
	})

	c.Scale("shop", 0)
	c.Scale("batch", 0)
	c.WaitNodes(0)
	testbed.Must(t, testbed.Equal(m.waitRunning(1)[0].ID, bystander))
	testbed.Must(t, testbed.Equal(xmlText(m.call("autoscaling", "DescribeAutoScalingGroups"), "DesiredCapacity"), "0"))
}

func TestAWSCatalogAndNomadClient(t *testing.T) {
	t.Parallel()
	m := startMoto(t)
	catalog := m.neap(nil, "catalog")
	testbed.Must(t, catalog.Wait(testbed.Patience))
	if !regexp.MustCompile(`(?m)^m5\.large,amd64,1\.93,6903,0,29,us-east-1b,on-demand,0\.096\b`).MatchString(catalog.Log()) {
		t.Errorf("the catalog lacks m5.large:\n%s", catalog.Log())
	}

	n := newestNomad.start(t)
	pools := motoClass + "  nomad: {servers: [127.0.0.1]}\n" + cloudPool("batch", "nomad: {class: batch, datacenter: dc1, drivers: [raw_exec]}, "+motoFleet)
	m.neap([]string{"NOMAD_TOKEN=" + n.token}, "run", "--nomad", n.address, "-f", testbed.File(t, "pools.yaml", pools), "--listen=127.0.0.1:0", "--cluster-name=prod", testbed.QuickTimers)
	n.register(nomadJob("report", 1, 500, 256))
	userData, err := m.userData(m.waitRunning(1, "neap.dev/pool=batch")[0].ID)
	testbed.Must(t, err)
	config, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`echo (\S+) \| base64`).FindStringSubmatch(userData)[1])
	testbed.Must(t, err)
	if !strings.Contains(string(config), `"node_class":"batch"`) || !strings.Contains(string(config), `"neap.dev/pool":"batch"`) {
		t.Errorf("the client would not join its pool: %s", config)
	}
	// This only parses the files: no agent starts.
	_, err = testbed.Output("", n.release.program(), "config", "validate", testbed.File(t, "image.hcl", `data_dir = "/var/lib/nomad"`), testbed.File(t, "zz-neap.json", string(config)))
	testbed.Must(t, err)
}
