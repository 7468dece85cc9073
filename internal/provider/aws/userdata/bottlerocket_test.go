package userdata

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
)

// A rule says whether Bottlerocket's settings model takes a value.
type rule func(value any) error

func is[T any](value any) error {
	if _, ok := value.(T); !ok {
		return fmt.Errorf("%#v is not of type %T", value, *new(T))
	}
	return nil
}

func text(pattern string) rule {
	return func(value any) error {
		if s, ok := value.(string); !ok || !regexp.MustCompile("^(?:"+pattern+")$").MatchString(s) {
			return fmt.Errorf("%#v does not match %s", value, pattern)
		}
		return nil
	}
}

func listOf(each rule) rule {
	return func(value any) error {
		err := is[[]any](value)
		items, _ := value.([]any)
		for _, item := range items {
			err = errors.Join(err, each(item))
		}
		return err
	}
}

func tableOf(keys string, each rule) rule {
	return func(value any) error {
		err := is[table](value)
		entries, _ := value.(table)
		for key, entry := range entries {
			err = errors.Join(err, text(keys)(key), each(entry))
		}
		return err
	}
}

// record refuses unknown keys, as Bottlerocket does: one of those fails the boot.
func record(fields map[string]rule) rule {
	return func(value any) error {
		err := is[table](value)
		entries, _ := value.(table)
		for key, entry := range entries {
			if fields[key] == nil {
				err = errors.Join(err, fmt.Errorf("there is no setting %s", key))
			} else if fault := fields[key](entry); fault != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", key, fault))
			}
		}
		return err
	}
}

func address(value any) error {
	_, err := netip.ParseAddr(fmt.Sprint(value))
	return err
}

const (
	labelName = `[[:alnum:]]([[:alnum:]._-]{0,61}[[:alnum:]])?`
	labelKey  = `([[:alnum:].-]{1,253}/)?` + labelName
	quantity  = `[0-9.]+(m|k|[MGTPE]|[KMGTPE]i)?`
	signal    = `memory\.available|(nodefs|imagefs)\.(available|inodesFree)|pid\.available`
	reserved  = `cpu|memory|ephemeral-storage|pid`
)

// bottlerocketSchema follows KubernetesSettingsV1 in Bottlerocket's settings SDK, and BootstrapCommand in its core kit.
var bottlerocketSchema = record(map[string]rule{"settings": record(map[string]rule{
	"kubernetes": record(map[string]rule{
		"cluster-name":                    text(labelName),
		"api-server":                      text(`https://\S+`),
		"cluster-certificate":             text(`[[:alnum:]+/]+=*`),
		"cluster-dns-ip":                  listOf(address),
		"node-labels":                     tableOf(labelKey, text("("+labelName+")?")),
		"node-taints":                     tableOf(labelKey, listOf(text("("+labelName+")?:[[:alnum:]]+"))),
		"max-pods":                        is[int64],
		"kube-reserved":                   tableOf(reserved, text(quantity)),
		"system-reserved":                 tableOf(reserved, text(quantity)),
		"eviction-hard":                   tableOf(signal, text(quantity+`|[0-9.]+%`)),
		"eviction-soft":                   tableOf(signal, text(quantity+`|[0-9.]+%`)),
		"eviction-soft-grace-period":      tableOf(signal, text(`([0-9.]+h)?([0-9.]+m)?([0-9.]+s)?([0-9.]+ms)?`)),
		"eviction-max-pod-grace-period":   is[int64],
		"image-gc-high-threshold-percent": text(`100|[0-9]{1,2}`),
		"image-gc-low-threshold-percent":  text(`100|[0-9]{1,2}`),
		"cpu-cfs-quota-enforced":          is[bool],
	}),
	"bootstrap-commands": tableOf(`[[:alnum:]-]+`, record(map[string]rule{
		"commands":  listOf(listOf(is[string])),
		"mode":      text("off|once|always"),
		"essential": is[bool],
	})),
})})

func parse(t *testing.T, document string) (parsed table) {
	t.Helper()
	must(t, toml.Unmarshal([]byte(document), &parsed))
	return parsed
}

func TestBottlerocketsSettingsAreInItsSchema(t *testing.T) {
	node := nodeOf(t, "bootstrap: Bottlerocket"+everyKubeletField, false, map[string]string{"node-role.kubernetes.io/worker": "", "example.com/empty": ""})
	node.Taints = append(node.Taints, corev1.Taint{Key: "held", Value: "yes", Effect: "NoSchedule"})
	document, err := node.Render()
	must(t, err)
	must(t, bottlerocketSchema(parse(t, document)))
	equal(t, "settings", parse(t, document), parse(t, `
[settings.kubernetes]
cluster-name = "prod"
api-server = "https://prod.example"
cluster-certificate = "Y2E="
cluster-dns-ip = ["169.254.20.10"]
node-labels = {"neap.dev/capacity-type" = "on-demand", "example.com/empty" = ""}
node-taints = {held = [":NoExecute", "yes:NoSchedule"]}
max-pods = 50
kube-reserved = {cpu = "200m", memory = "1536Mi"}
system-reserved = {ephemeral-storage = "1Gi"}
eviction-hard = {"memory.available" = "5%", "nodefs.available" = "2Gi"}
eviction-soft = {"memory.available" = "500Mi"}
eviction-soft-grace-period = {"memory.available" = "1m30s"}
eviction-max-pod-grace-period = 60
image-gc-high-threshold-percent = "70"
image-gc-low-threshold-percent = "0"
cpu-cfs-quota-enforced = false

[settings.bootstrap-commands.000-neap-instance-store]
mode = "always"
essential = true
commands = [
  ["apiclient", "ephemeral-storage", "init"],
  ["apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"],
]`))

	for right, wrong := range map[string]string{"max-pods": "maxPods", "':NoExecute'": "'NoExecute'", "'always'": "true"} {
		if bottlerocketSchema(parse(t, strings.Replace(document, right, wrong, 1))) == nil {
			t.Errorf("the schema takes %s for %s", wrong, right)
		}
	}
}

func TestBottlerocketKeepsTheUsersSettings(t *testing.T) {
	node := nodeOf(t, "bootstrap: Bottlerocket\nkubelet: {kubeReserved: {cpu: 200m}}", false, map[string]string{"team": "shop"})
	node.Taints = nil
	node.Class.UserData = `
[settings]
motd = "line one\n[settings.kubernetes]\n\"quoted\""
[settings.kubernetes]
cluster-name = "stale"
cluster-dns-ip = "10.0.0.2"
kube-api-qps = 30
node-labels = {team = "theirs", rack = "r1"}
kube-reserved = {cpu = "1", memory = "1Gi"}
[[settings.container-registry.mirrors]]
registry = "*"`
	document, err := node.Render()
	must(t, err)
	equal(t, "settings", parse(t, document), parse(t, `
[settings]
motd = "line one\n[settings.kubernetes]\n\"quoted\""
container-registry = {mirrors = [{registry = "*"}]}
[settings.kubernetes]
cluster-name = "prod"
api-server = "https://prod.example"
cluster-certificate = "Y2E="
cluster-dns-ip = "10.0.0.2"
kube-api-qps = 30
node-labels = {team = "shop", rack = "r1", "neap.dev/capacity-type" = "on-demand"}
kube-reserved = {cpu = "200m"}`))
	again, err := node.Render()
	must(t, err)
	equal(t, "the text a second time", again, document)
}

func TestTheDefaultDNSAddress(t *testing.T) {
	for services, want := range map[string]string{"172.20.0.0/16": "172.20.0.10", "fd30:1c53:5f8a::/108": "fd30:1c53:5f8a::a"} {
		node := nodeOf(t, "bootstrap: Bottlerocket", false, nil)
		node.Class.EKS.ServiceCIDR = services
		document, err := node.Render()
		must(t, err)
		equal[any](t, services, kubernetesTable(parse(t, document))["cluster-dns-ip"], []any{want})
	}
}

func FuzzBottlerocket(f *testing.F) {
	f.Add("[settings.kubernetes]\nnode-labels = 1")
	f.Add("[[settings]]\nkubernetes = 2024-01-01")
	f.Fuzz(func(t *testing.T, userData string) {
		node := nodeOf(t, "bootstrap: Bottlerocket", false, nil)
		node.Class.UserData = userData
		if document, err := node.Render(); err == nil {
			equal[any](t, "the cluster", kubernetesTable(parse(t, document))["cluster-name"], "prod")
		}
	})
}
