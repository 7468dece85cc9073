package awsclass

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/neap/neap/api/v1alpha1"
)

// The signals of eviction that bear on what is allocatable.
const (
	MemorySignal = "memory.available"
	DiskSignal   = "nodefs.available"
)

var signals = []string{MemorySignal, DiskSignal, "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "pid.available"}

var percentage = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)%$`)

// Threshold returns how much of a capacity an eviction threshold keeps free.
func Threshold(text string, capacity int64) (int64, error) {
	if parts := percentage.FindStringSubmatch(text); parts != nil {
		switch percent, _ := strconv.ParseFloat(parts[1], 64); {
		case percent == 100:
			return 0, nil // to the kubelet this switches the signal off
		case percent < 100:
			return int64(float64(capacity) * percent / 100), nil
		}
	}
	amount, err := resource.ParseQuantity(text)
	if err != nil || amount.Sign() < 0 {
		return 0, fmt.Errorf("%q is not a quantity such as 500Mi or a percentage such as 5%%", text)
	}
	return amount.Value(), nil
}

// IsKubeletField reports whether v1alpha1.AWSKubelet has a field of its own for one of the kubelet's.
func IsKubeletField(name string) bool {
	for field := range reflect.TypeFor[v1alpha1.AWSKubelet]().Fields() {
		if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag == name && field.Name != "Extra" {
			return true
		}
	}
	return false
}

func (c *checker) kubelet() {
	k := c.Kubelet
	set, _ := json.Marshal(k) // Extra, which alone could fail, was decoded from JSON
	c.require(!c.nomad || string(set) == "{}", "kubelet is for Kubernetes")
	c.require(k.MaxPods >= 0, "kubelet.maxPods must be positive")
	c.require(k.PodsPerCore >= 0, "kubelet.podsPerCore must be positive")
	c.require(k.EvictionMaxPodGracePeriod == nil || *k.EvictionMaxPodGracePeriod >= 0, "kubelet.evictionMaxPodGracePeriod cannot be negative")
	c.reserved("kubelet.kubeReserved", k.KubeReserved)
	c.reserved("kubelet.systemReserved", k.SystemReserved)
	c.thresholds("kubelet.evictionHard", k.EvictionHard)
	c.thresholds("kubelet.evictionSoft", k.EvictionSoft)
	c.require(slices.Equal(slices.Sorted(maps.Keys(k.EvictionSoft)), slices.Sorted(maps.Keys(k.EvictionSoftGracePeriod))),
		"kubelet.evictionSoft and kubelet.evictionSoftGracePeriod must have the same signals")
	// The kubelet does not start with thresholds that are out of order, its own defaults included.
	high := ptr.Deref(k.ImageGCHighThresholdPercent, 85)
	low := ptr.Deref(k.ImageGCLowThresholdPercent, 80)
	c.require(low >= 0 && low < high && high <= 100, "kubelet.imageGCLowThresholdPercent, %d, and kubelet.imageGCHighThresholdPercent, %d, must rise within 0 to 100", low, high)
	for _, address := range k.ClusterDNS {
		parsed, err := netip.ParseAddr(address)
		c.require(err == nil && parsed.Zone() == "", "kubelet.clusterDNS: %q is not an IP address", address)
	}
	c.extraKubelet()
}

var reservable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, "pid"}

// reserved is for the bootstraps that take only these names. The others leave it to the kubelet.
func (c *checker) reserved(field string, amounts corev1.ResourceList) {
	if c.Bootstrap != v1alpha1.BootstrapAL2 && c.Bootstrap != v1alpha1.BootstrapBottlerocket {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount := amounts[name]
		c.require(slices.Contains(reservable, name), "%s: the kubelet reserves cpu, memory, ephemeral-storage and pid, not %q", field, name)
		c.require(amount.Sign() >= 0, "%s: %s cannot be negative", field, name)
	}
}

func (c *checker) thresholds(field string, bySignal map[string]string) {
	for _, signal := range slices.Sorted(maps.Keys(bySignal)) {
		c.require(slices.Contains(signals, signal), "%s: %q is not one of %s", field, signal, strings.Join(signals, ", "))
		_, err := Threshold(bySignal[signal], 0)
		c.require(err == nil, "%s: %v", field, err)
	}
}

func (c *checker) extraKubelet() {
	if c.Kubelet.Extra == nil {
		return
	}
	c.require(c.Bootstrap == v1alpha1.BootstrapAL2023, "kubelet.extra is for the AL2023 bootstrap; with %s, put those settings in userData", c.Bootstrap)
	var fields map[string]json.RawMessage
	c.require(json.Unmarshal(c.Kubelet.Extra.Raw, &fields) == nil, "kubelet.extra must be an object")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		c.require(!IsKubeletField(name), "kubelet.extra.%s belongs in kubelet.%[1]s, where Neap plans by it", name)
		c.require(name != "registerWithTaints", "kubelet.extra.%s: taints belong in the pool, where Neap plans by them", name)
	}
}
