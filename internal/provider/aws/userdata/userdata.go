// Package userdata writes what makes an EC2 instance join its cluster, for each bootstrap of an AWSNodeClass.
package userdata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// maxBytes is EC2's limit, before base64.
const maxBytes = 16 << 10

// TaintsPlaceholder is how custom user data asks for the pool's taints.
const TaintsPlaceholder = "{{neap.taints}}"

// Node is what an instance is to become.
type Node struct {
	// Class has been checked, and has its bootstrap and its cluster filled in.
	Class *v1alpha1.AWSNodeClassSpec
	// Nomad says that it joins Nomad and not Kubernetes.
	Nomad  bool
	Labels map[string]string
	Taints []corev1.Taint
	// MaxPods takes the place of the class's. Zero leaves the limit to the image.
	MaxPods int32
	// IntroductionToken, if set, is what a Nomad client shows in order to join.
	IntroductionToken cloud.Secret
}

// Check says whether a class's own user data can go with its bootstrap, which must be filled in.
func Check(class *v1alpha1.AWSNodeClassSpec) error {
	switch class.Bootstrap {
	case v1alpha1.BootstrapCustom:
		return nil
	case v1alpha1.BootstrapBottlerocket:
		_, err := ownSettings(class)
		return err
	}
	parts, err := splitUserData(class.UserData)
	isNodeConfig := func(p part) bool { return strings.HasPrefix(p.header.Get("Content-Type"), typeNodeConfig) }
	if class.Bootstrap == v1alpha1.BootstrapAL2 && slices.ContainsFunc(parts, isNodeConfig) {
		return errors.New("userData has a NodeConfig, which the AL2 bootstrap does not read")
	}
	return err
}

// Render returns the user data. The same node always gives the same text.
func (n *Node) Render() (string, error) {
	text, err := n.render()
	if len(text) > maxBytes {
		return "", fmt.Errorf("the user data comes to %d bytes with its bootstrap, and EC2 takes %d", len(text), maxBytes)
	}
	return text, err
}

func (n *Node) render() (string, error) {
	if n.Class.Bootstrap == v1alpha1.BootstrapNomad {
		return archive(n.Class.UserData, n.nomadScript())
	}
	if n.Nomad {
		return strings.NewReplacer("{{neap.nomad}}", n.nomadConfig(), introductionPlaceholder, string(n.IntroductionToken)).Replace(n.Class.UserData), nil
	}
	if err := n.checkMarks(); err != nil {
		return "", err
	}
	switch n.Class.Bootstrap {
	case v1alpha1.BootstrapCustom:
		return strings.NewReplacer("{{neap.labels}}", n.labelList(), TaintsPlaceholder, n.taintList()).Replace(n.Class.UserData), nil
	case v1alpha1.BootstrapBottlerocket:
		return n.bottlerocketSettings()
	case v1alpha1.BootstrapAL2:
		return archive(n.Class.UserData, n.bootstrapScript())
	}
	config, err := n.nodeConfig()
	if err != nil {
		return "", err
	}
	return archive(n.Class.UserData, config)
}

// checkMarks lets through only labels and taints that no shell takes for code.
func (n *Node) checkMarks() (err error) {
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		err = errors.Join(err, nodegroup.CheckLabel(key, n.Labels[key]))
	}
	for _, taint := range n.Taints {
		_, fault := nodegroup.ParseTaint(taint.ToString())
		err = errors.Join(err, fault)
	}
	return err
}

// kubeletLabels leaves out most labels in the Kubernetes namespaces, with which a kubelet refuses to start. Neap sets those when it joins.
func (n *Node) kubeletLabels() map[string]string {
	labels := map[string]string{}
	for key, value := range n.Labels {
		domain, _, qualified := strings.Cut(key, "/")
		in := func(parent string) bool { return qualified && strings.HasSuffix("."+domain, "."+parent) }
		if restricted := in("kubernetes.io") || in("k8s.io"); !restricted || in("node.kubernetes.io") || in("kubelet.kubernetes.io") {
			labels[key] = value
		}
	}
	return labels
}

// labelList is the value of --node-labels.
func (n *Node) labelList() string { return pairs(n.kubeletLabels(), "=") }

// taintList is the value of --register-with-taints.
func (n *Node) taintList() string {
	var taints []string
	for _, taint := range n.Taints {
		taints = append(taints, taint.ToString())
	}
	return strings.Join(taints, ",")
}

// markFlags are the kubelet's flags for the labels and the taints.
func (n *Node) markFlags() []string {
	flags := []string{"--node-labels=" + n.labelList()}
	if len(n.Taints) > 0 {
		flags = append(flags, "--register-with-taints="+n.taintList())
	}
	return flags
}

// pairs writes a map as the kubelet's flags take one.
func pairs(values map[string]string, separator string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, key+separator+values[key])
	}
	return strings.Join(list, ",")
}

func amountTexts(list corev1.ResourceList) map[string]string {
	texts := map[string]string{}
	for name, amount := range list {
		texts[string(name)] = amount.String()
	}
	return texts
}

func durationTexts(durations map[string]v1alpha1.Duration) map[string]string {
	texts := map[string]string{}
	for name, duration := range durations {
		texts[name] = duration.Duration.Duration.String()
	}
	return texts
}
