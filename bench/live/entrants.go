package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// entrant is an autoscaler with one pool that has default settings.
type entrant struct {
	name  string
	start func(context.Context, *trial) (*testbed.Process, error)
}

func enter(names []string, source string) ([]entrant, error) {
	build := sync.OnceValue(func() error { return buildKarpenter(source) })
	var entrants []entrant
	for _, name := range names {
		family, size, capped := strings.Cut(name, "-")
		cpus, err := strconv.Atoi(size)
		switch {
		case name == "neap":
			entrants = append(entrants, entrant{name, startNeap})
		case family == "karpenter" && (!capped || err == nil && cpus > 0):
			if err := build(); err != nil {
				return nil, fmt.Errorf("build Karpenter: %w", err)
			}
			entrants = append(entrants, entrant{name, (&karpenter{source, int64(cpus)}).start})
		default:
			return nil, fmt.Errorf("%q is not neap, karpenter or karpenter-N", name)
		}
	}
	return entrants, nil
}

func startNeap(_ context.Context, t *trial) (*testbed.Process, error) {
	binary, err := testbed.Binary()
	if err != nil {
		return nil, err
	}
	var csv bytes.Buffer
	if err := catalog.Write(&csv, t.catalog); err != nil {
		return nil, err
	}
	path := filepath.Join(t.Dir, "catalog.csv")
	if err := os.WriteFile(path, csv.Bytes(), 0o600); err != nil {
		return nil, err
	}
	// Karpenter's pool takes any architecture without being told to.
	const pool = "{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: general}, spec: {requirements: [{key: kubernetes.io/arch, operator: Exists}]}}"
	if _, err := t.Kubectl(pool, "apply", "-f", "-"); err != nil {
		return nil, err
	}
	return testbed.Spawn(t.Dir, nil, binary, "run", "--cloud=sim", "--kubeconfig", t.Kubeconfig, "--catalog", path,
		"--sim-boot", bootTime.String(), "--listen=", "--lease-duration=2m")
}

const karpenterModule = "sigs.k8s.io/karpenter@v1.14.1"

// buildKarpenter builds the kwok binary of Karpenter's release in a copy of its source. The one
// change is that its metrics and health ports, which have no option for it, bind to loopback.
func buildKarpenter(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "karpenter")); err == nil {
		return nil
	}
	out, err := testbed.Output("", "go", "mod", "download", "-json", karpenterModule)
	if err != nil {
		return err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(out), &module); err != nil {
		return err
	}
	if err := os.CopyFS(dir, os.DirFS(module.Dir)); err != nil {
		return err
	}
	path := filepath.Join(dir, "pkg", "operator", "operator.go")
	code, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if n := bytes.Count(code, []byte(`":%d"`)); n != 2 {
		return fmt.Errorf("%s has %d listening addresses, not 2", path, n)
	}
	if err := os.WriteFile(path, bytes.ReplaceAll(code, []byte(`":%d"`), []byte(`"127.0.0.1:%d"`)), 0o600); err != nil {
		return err
	}
	_, err = testbed.Output("", "go", "build", "-C", dir, "-o", "karpenter", "./kwok")
	return err
}

type karpenter struct {
	source string
	// mostCPUs, if not 0, caps the size of its machines.
	mostCPUs int64
}

const karpenterPool = `
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
spec: {nodeRegistrationDelay: %s}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
`

func (k *karpenter) start(ctx context.Context, t *trial) (*testbed.Process, error) {
	for _, crds := range []string{"pkg/apis/crds", "kwok/apis/crds"} {
		if _, err := t.Kubectl("", "apply", "--server-side", "-f", filepath.Join(k.source, crds)); err != nil {
			return nil, err
		}
	}
	if err := testbed.Poll(ctx, testbed.Patience, "Karpenter's pool is accepted", func() error {
		_, err := t.Kubectl(fmt.Sprintf(karpenterPool, bootTime), "apply", "-f", "-")
		return err
	}); err != nil {
		return nil, err
	}
	types, err := json.Marshal(k.instanceTypes(t))
	if err != nil {
		return nil, err
	}
	path := filepath.Join(t.Dir, "instance-types.json")
	if err := os.WriteFile(path, types, 0o600); err != nil {
		return nil, err
	}
	// Karpenter makes the Nodes. They get the same stand-in kubelet as Neap's, which never registers them itself.
	go simkube.RunKubelet(ctx, t.Client, func(context.Context) ([]simcloud.Node, error) {
		var machines []simcloud.Node
		for _, node := range t.nodes() {
			machines = append(machines, simcloud.Node{
				Name: node.Name, ProviderID: node.Spec.ProviderID, Allocatable: node.Status.Allocatable, ReadyAt: time.Now().Add(time.Hour),
			})
		}
		return machines, nil
	}, slog.Default())
	return testbed.Spawn(t.Dir, []string{"KUBECONFIG=" + t.Kubeconfig}, filepath.Join(k.source, "karpenter"),
		"--instance-types-file-path", path, "--disable-leader-election", "--metrics-port=0", "--health-probe-port=0")
}

type kwokType struct {
	Name             string              `json:"name"`
	Architecture     string              `json:"architecture"`
	OperatingSystems []string            `json:"operatingSystems"`
	Resources        corev1.ResourceList `json:"resources"`
	Offerings        []kwokOffering      `json:"offerings"`
}

type kwokOffering struct {
	Price        float64
	Requirements []corev1.NodeSelectorRequirement
}

func (k *karpenter) instanceTypes(t *trial) []kwokType {
	var types []kwokType
	for _, machine := range t.catalog {
		if k.mostCPUs > 0 && machine.Allocatable.Cpu().MilliValue() > 1000*k.mostCPUs {
			continue
		}
		// kwok reserves this much of every machine, and the catalog gives what is left.
		capacity := machine.Allocatable.DeepCopy()
		for name, reserved := range map[corev1.ResourceName]string{corev1.ResourceCPU: "100m", corev1.ResourceMemory: "10Mi"} {
			amount := capacity[name]
			amount.Add(resource.MustParse(reserved))
			capacity[name] = amount
		}
		kwok := kwokType{Name: machine.Name, Architecture: machine.Labels[corev1.LabelArchStable], OperatingSystems: []string{"linux"}, Resources: capacity}
		for _, o := range machine.Offerings {
			kwok.Offerings = append(kwok.Offerings, kwokOffering{o.Price, []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{o.Zone}},
				{Key: "karpenter.sh/capacity-type", Operator: corev1.NodeSelectorOpIn, Values: []string{string(o.CapacityType)}},
			}})
		}
		types = append(types, kwok)
	}
	return types
}
