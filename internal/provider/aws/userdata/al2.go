package userdata

import (
	"fmt"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
)

// bootstrapScript calls the image's /etc/eks/bootstrap.sh, which takes each option and its value as two words.
func (n *Node) bootstrapScript() part {
	cluster := n.Class.EKS
	lines := []string{"exec /etc/eks/bootstrap.sh " + quote(cluster.Name)}
	option := func(name, value string) { lines = append(lines, name+" "+quote(value)) }
	option("--apiserver-endpoint", cluster.Endpoint)
	option("--b64-cluster-ca", cluster.CertificateAuthority)
	if strings.Contains(cluster.ServiceCIDR, ":") {
		option("--ip-family", "ipv6")
		option("--service-ipv6-cidr", cluster.ServiceCIDR)
	} else {
		option("--service-ipv4-cidr", cluster.ServiceCIDR)
	}
	if dns := n.Class.Kubelet.ClusterDNS; len(dns) > 0 {
		option("--dns-cluster-ip", strings.Join(dns, ","))
	}
	if n.MaxPods > 0 {
		option("--use-max-pods", "false")
	}
	if n.Class.InstanceStore == v1alpha1.InstanceStoreRAID0 {
		option("--local-disks", "raid0")
	}
	option("--kubelet-extra-args", strings.Join(n.kubeletFlags(), " "))
	return lastScript("#!/bin/sh\n" + strings.Join(lines, " \\\n  ") + "\n")
}

// kubeletFlags end up in a systemd unit, which splits them at spaces. No value that passes the class's check has one.
func (n *Node) kubeletFlags() []string {
	k := n.Class.Kubelet
	flags := n.markFlags()
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, name+"="+value)
		}
	}
	if n.MaxPods > 0 {
		add("--max-pods", fmt.Sprint(n.MaxPods))
	}
	if k.PodsPerCore > 0 {
		add("--pods-per-core", fmt.Sprint(k.PodsPerCore))
	}
	add("--kube-reserved", pairs(amountTexts(k.KubeReserved), "="))
	add("--system-reserved", pairs(amountTexts(k.SystemReserved), "="))
	add("--eviction-hard", pairs(k.EvictionHard, "<"))
	add("--eviction-soft", pairs(k.EvictionSoft, "<"))
	add("--eviction-soft-grace-period", pairs(durationTexts(k.EvictionSoftGracePeriod), "="))
	add("--eviction-max-pod-grace-period", textOf(k.EvictionMaxPodGracePeriod))
	add("--image-gc-high-threshold", textOf(k.ImageGCHighThresholdPercent))
	add("--image-gc-low-threshold", textOf(k.ImageGCLowThresholdPercent))
	add("--cpu-cfs-quota", textOf(k.CPUCFSQuota))
	return flags
}

// textOf returns "" for a setting that is not set.
func textOf[T int32 | bool](setting *T) string {
	if setting == nil {
		return ""
	}
	return fmt.Sprint(*setting)
}
