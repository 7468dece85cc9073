package userdata

import (
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// nodeadmSchema has the names and types that nodeadm's API reference and the reference of
// KubeletConfiguration v1beta1 give to the fields that Neap writes.
type nodeadmSchema struct {
	metav1.TypeMeta
	Spec struct {
		Cluster struct {
			Name                 string `json:"name"`
			APIServerEndpoint    string `json:"apiServerEndpoint"`
			CertificateAuthority []byte `json:"certificateAuthority"`
			CIDR                 string `json:"cidr"`
		} `json:"cluster"`
		Instance struct {
			LocalStorage struct {
				Strategy string `json:"strategy"`
			} `json:"localStorage"`
		} `json:"instance"`
		Kubelet struct {
			Flags  []string      `json:"flags"`
			Config kubeletSchema `json:"config"`
		} `json:"kubelet"`
	} `json:"spec"`
}

type kubeletSchema struct {
	MaxPods                     int32             `json:"maxPods"`
	PodsPerCore                 int32             `json:"podsPerCore"`
	KubeReserved                map[string]string `json:"kubeReserved"`
	SystemReserved              map[string]string `json:"systemReserved"`
	EvictionHard                map[string]string `json:"evictionHard"`
	EvictionSoft                map[string]string `json:"evictionSoft"`
	EvictionSoftGracePeriod     map[string]string `json:"evictionSoftGracePeriod"`
	EvictionMaxPodGracePeriod   int32             `json:"evictionMaxPodGracePeriod"`
	ImageGCHighThresholdPercent *int32            `json:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  *int32            `json:"imageGCLowThresholdPercent"`
	CPUCFSQuota                 *bool             `json:"cpuCFSQuota"`
	ClusterDNS                  []string          `json:"clusterDNS"`
	SerializeImagePulls         *bool             `json:"serializeImagePulls"`
}

func TestTheNodeConfigIsInNodeadmsSchema(t *testing.T) {
	text, err := yaml.YAMLToJSON([]byte(lastPart(t, nodeOf(t, everyKubeletField+"  extra: {serializeImagePulls: false}", false, nil))))
	must(t, err)
	var doc nodeadmSchema
	unknown, err := strictjson.UnmarshalStrict(text, &doc)
	must(t, err)
	equal(t, "unknown fields", unknown, nil)
	equal(t, "the authority", string(doc.Spec.Cluster.CertificateAuthority), "ca")
	equal(t, "local storage", doc.Spec.Instance.LocalStorage.Strategy, "RAID0")
	equal(t, "the kubelet", doc.Spec.Kubelet.Config, kubeletSchema{
		MaxPods:                     50,
		PodsPerCore:                 10,
		KubeReserved:                map[string]string{"cpu": "200m", "memory": "1536Mi"},
		SystemReserved:              map[string]string{"ephemeral-storage": "1Gi"},
		EvictionHard:                map[string]string{"memory.available": "5%", "nodefs.available": "2Gi"},
		EvictionSoft:                map[string]string{"memory.available": "500Mi"},
		EvictionSoftGracePeriod:     map[string]string{"memory.available": "1m30s"},
		EvictionMaxPodGracePeriod:   60,
		ImageGCHighThresholdPercent: new(int32(70)),
		ImageGCLowThresholdPercent:  new(int32(0)),
		CPUCFSQuota:                 new(false),
		ClusterDNS:                  []string{"169.254.20.10"},
		SerializeImagePulls:         new(false),
	})
}

// bootstrapArguments has a real shell run the script, with printf in the place of the image's own.
func bootstrapArguments(t *testing.T, node *Node) []string {
	t.Helper()
	script := strings.Replace(lastPart(t, node), "exec /etc/eks/bootstrap.sh", `printf '%s\n'`, 1)
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
	must(t, err)
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// The options are those of the usage text of /etc/eks/bootstrap.sh, and of the kubelet's reference.
func TestAL2CallsTheImagesScript(t *testing.T) {
	equal(t, "with every setting", bootstrapArguments(t, nodeOf(t, "bootstrap: AL2"+everyKubeletField, false, nil)), []string{
		"prod", "--apiserver-endpoint", "https://prod.example", "--b64-cluster-ca", "Y2E=", "--service-ipv4-cidr", "10.100.0.0/16",
		"--dns-cluster-ip", "169.254.20.10", "--use-max-pods", "false", "--local-disks", "raid0",
		"--kubelet-extra-args", "--node-labels=neap.dev/capacity-type=on-demand --register-with-taints=held:NoExecute --max-pods=50 --pods-per-core=10 " +
			"--kube-reserved=cpu=200m,memory=1536Mi --system-reserved=ephemeral-storage=1Gi --eviction-hard=memory.available<5%,nodefs.available<2Gi " +
			"--eviction-soft=memory.available<500Mi --eviction-soft-grace-period=memory.available=1m30s --eviction-max-pod-grace-period=60 " +
			"--image-gc-high-threshold=70 --image-gc-low-threshold=0 --cpu-cfs-quota=false",
	})

	odd := nodeOf(t, "bootstrap: AL2", false, nil)
	odd.Class.EKS.Name = `it's $(echo code)`
	odd.Class.EKS.ServiceCIDR = "fd00::/108"
	odd.Taints = nil
	equal(t, "with IPv6 and an odd name", bootstrapArguments(t, odd), []string{
		`it's $(echo code)`, "--apiserver-endpoint", "https://prod.example", "--b64-cluster-ca", "Y2E=", "--ip-family", "ipv6", "--service-ipv6-cidr", "fd00::/108",
		"--kubelet-extra-args", "--node-labels=neap.dev/capacity-type=on-demand",
	})
}
