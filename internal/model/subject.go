package model

import (
	"fmt"
	"slices"
	"strings"
)

// PodFor names the pod that a question is about. The subject is "pod/NAMESPACE/NAME",
// "alloc/ID" with any unambiguous start of an ID, "alloc/[NAMESPACE/]NAME", or
// "job/[NAMESPACE/]NAME", which stands for one of the job's pods: a waiting one if there is any.
func (c *Cluster) PodFor(subject string) (string, error) {
	kind, name, _ := strings.Cut(subject, "/")
	if name == "" || !slices.Contains([]string{"pod", "alloc", "job"}, kind) {
		return "", fmt.Errorf("%q is not node/NAME, pod/NAMESPACE/NAME, alloc/ID or job/NAME", subject)
	}
	if kind == "pod" {
		return name, nil
	}
	pods := slices.Clone(c.Pending)
	for _, node := range c.Nodes {
		pods = append(pods, node.Pods...)
	}
	pods = slices.DeleteFunc(pods, func(pod *Pod) bool { return !pod.answersTo(kind, name) })
	switch {
	case len(pods) == 0 && kind == "job":
		return "", fmt.Errorf("%s has no work that runs or waits", subject)
	case len(pods) == 0:
		return "", fmt.Errorf("%s neither runs nor waits", subject)
	case len(pods) > 1 && kind == "alloc":
		return "", fmt.Errorf("%s could be %s or %s", subject, pods[0].Name, pods[1].Name)
	default:
		return pods[0].Name, nil
	}
}

func (p *Pod) answersTo(kind, name string) bool {
	if kind == "job" {
		return p.Shape.Owner == "job/"+name || p.Shape.Owner == "job/default/"+name
	}
	// An allocation that runs has the start of its ID after its name.
	bare := strings.TrimSuffix(p.Name, "-"+p.UID[:min(8, len(p.UID))])
	return strings.HasPrefix(p.UID, name) || slices.ContainsFunc([]string{p.Name, bare}, func(known string) bool {
		return known == name || known == "default/"+name
	})
}

// AwaitsItsNode reports whether a name is that of one of some node's WaitingDaemons.
func (c *Cluster) AwaitsItsNode(name string) bool {
	return slices.ContainsFunc(c.Nodes, func(node *Node) bool {
		return slices.ContainsFunc(node.WaitingDaemons, func(pod *Pod) bool { return pod.Name == name })
	})
}
