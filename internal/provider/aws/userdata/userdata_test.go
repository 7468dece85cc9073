package userdata

import (
	"encoding/base64"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// everyKubeletField is for the tests that hold a bootstrap to its image's schema.
const everyKubeletField = `
instanceStore: RAID0
kubelet:
  maxPods: 50
  podsPerCore: 10
  kubeReserved: {cpu: 200m, memory: 1.5Gi}
  systemReserved: {ephemeral-storage: 1Gi}
  evictionHard: {memory.available: 5%, nodefs.available: 2Gi}
  evictionSoft: {memory.available: 500Mi}
  evictionSoftGracePeriod: {memory.available: 90s}
  evictionMaxPodGracePeriod: 60
  imageGCHighThresholdPercent: 70
  imageGCLowThresholdPercent: 0
  cpuCFSQuota: false
  clusterDNS: [169.254.20.10]
`

func nodeOf(t *testing.T, spec string, nomad bool, labels map[string]string) *Node {
	t.Helper()
	class := &v1alpha1.AWSNodeClassSpec{
		Bootstrap: v1alpha1.BootstrapAL2023,
		EKS:       v1alpha1.AWSCluster{Name: "prod", Endpoint: "https://prod.example", CertificateAuthority: "Y2E=", ServiceCIDR: "10.100.0.0/16"},
	}
	if nomad {
		class.Bootstrap = v1alpha1.BootstrapNomad
	}
	must(t, yaml.UnmarshalStrict([]byte(spec), class))
	node := &Node{
		Class: class, Nomad: nomad, MaxPods: class.Kubelet.MaxPods,
		Labels: map[string]string{"neap.dev/capacity-type": "on-demand"}, Taints: []corev1.Taint{{Key: "held", Effect: "NoExecute"}},
	}
	maps.Copy(node.Labels, labels)
	return node
}

func userDataOf(t *testing.T, spec string, nomad bool, labels map[string]string) (string, error) {
	t.Helper()
	return nodeOf(t, spec, nomad, labels).Render()
}

func lastPart(t *testing.T, node *Node) string {
	t.Helper()
	text, err := node.Render()
	must(t, err)
	parts, err := splitArchive(text)
	must(t, err)
	return parts[len(parts)-1].body
}

func TestAL2023Bootstrap(t *testing.T) {
	labels := map[string]string{"team": "shop", "node-role.kubernetes.io/worker": "", "node.kubernetes.io/lifecycle": "x"}
	for spec, wantTypes := range map[string][]string{
		"":                                       {typeNodeConfig},
		`userData: "\r\n#!/bin/sh\r\necho hi"`:   {typeScript, typeNodeConfig},
		`userData: "#cloud-config\nruncmd: []"`:  {"text/cloud-config", typeNodeConfig},
		`userData: "apiVersion: node.eks.aws/v"`: {typeNodeConfig, typeNodeConfig},
		`userData: "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\nContent-Type: a/b\n\none\n--//\nContent-Type: c/d\n\ntwo\n--//--"`: {"a/b", "c/d", typeNodeConfig},
		// Archives are often ended with a plain boundary, which cloud-init and nodeadm both let pass.
		`userData: "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: a/b\n\none\n--b\n"`: {"a/b", typeNodeConfig},
	} {
		text, err := userDataOf(t, spec+"\nkubelet: {maxPods: 50}", false, labels)
		must(t, err)
		parts, err := splitArchive(text)
		must(t, err)
		var types []string
		for _, p := range parts {
			types = append(types, p.header.Get("Content-Type"))
			equal(t, "a carriage return in a part", strings.Contains(p.body, "\r"), false)
		}
		equal(t, spec, types, wantTypes)
		equal(t, "the NodeConfig", parts[len(parts)-1].body, `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    apiServerEndpoint: https://prod.example
    certificateAuthority: Y2E=
    cidr: 10.100.0.0/16
    name: prod
  kubelet:
    config:
      maxPods: 50
    flags:
    - --node-labels=neap.dev/capacity-type=on-demand,node.kubernetes.io/lifecycle=x,team=shop
    - --register-with-taints=held:NoExecute
`)
	}
	if _, err := userDataOf(t, "userData: '#!"+strings.Repeat("x", maxBytes-100)+"'", false, nil); err == nil {
		t.Error("user data beyond EC2's limit is accepted")
	}
}

func TestCustomBootstrap(t *testing.T) {
	const spec = "bootstrap: Custom\nimages: [{id: ami-1}]\nuserData: join {{neap.labels}} {{neap.taints}}"
	text, err := userDataOf(t, spec, false, map[string]string{"team": "shop"})
	must(t, err)
	equal(t, "user data", text, "join neap.dev/capacity-type=on-demand,team=shop held:NoExecute")
	if _, err := userDataOf(t, spec, false, map[string]string{"team": "a b; c"}); err == nil {
		t.Error("a label that a shell would split is accepted")
	}
}

func TestNomadBootstrap(t *testing.T) {
	labels := map[string]string{"node.class": "batch", "node.datacenter": "dc2", "owner": `it's "$HOME"`}
	for _, spec := range []string{"", "bootstrap: Custom\nuserData: echo {{neap.nomad}} | base64 -d"} {
		text, err := userDataOf(t, "images: [{id: ami-1}]\nnomad: {servers: [10.0.0.1]}\n"+spec, true, labels)
		must(t, err)
		config, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`echo (\S+) \|`).FindStringSubmatch(text)[1])
		must(t, err)
		equal(t, "the agent's configuration", string(config), `{"datacenter":"dc2","client":{"enabled":true,"node_class":"batch",`+
			`"meta":{"neap.dev/capacity-type":"on-demand","owner":"it's \"$HOME\""},"server_join":{"retry_join":["10.0.0.1"]}}}`)
	}
}

func TestCloudInitGetsScriptsIntactAndInOrder(t *testing.T) {
	text, err := userDataOf(t, `images: [{id: ami-1}]`+"\n"+`userData: "#cloud-config\nruncmd: [echo café]"`, true, nil)
	must(t, err)
	parts, err := splitArchive(text)
	must(t, err)
	equal(t, "encoding", parts[0].header.Get("Content-Transfer-Encoding"), "base64")
	equal(t, "the cloud-config", parts[0].body, base64.StdEncoding.EncodeToString([]byte("#cloud-config\nruncmd: [echo café]")))
	equal(t, "the bootstrap's name", parts[1].header.Get("Content-Disposition"), `attachment; filename="zz-neap"`)
}

func FuzzArchive(f *testing.F) {
	f.Add("#!/bin/sh\n--neap-\n")
	f.Add("Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: a/b\n\nx\n--b--\n")
	f.Fuzz(func(t *testing.T, userData string) {
		text, err := archive(userData, newPart(typeScript, "last"))
		if err != nil {
			return
		}
		if parts, err := splitArchive(text); err != nil || parts[len(parts)-1].body != "last" {
			t.Errorf("the bootstrap is lost: %v", err)
		}
	})
}
