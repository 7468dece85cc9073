package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Resolve finds what a question is about, and returns it as "node/NAME" or "pod/NAMESPACE/NAME". The subject is one of:
//
//   - "node/NAME" or "nodeclaim/NAME", which stands for the claim's node once it has one;
//   - "pod/[NAMESPACE/]NAME";
//   - "alloc/ID" with any unambiguous start of an ID, or "alloc/[NAMESPACE/]NAME";
//   - a workload, as "KIND/[NAMESPACE/]NAME", which stands for one of its pods: a waiting one if there is any;
//   - the name of any of these without its kind, if only one has it.
func (c *Cluster) Resolve(subject string) (string, error) {
	kind, name, _ := strings.Cut(strings.TrimSpace(subject), "/")
	kind = strings.ToLower(kind)
	kind = cmp.Or(shortKinds[kind], strings.TrimSuffix(kind, "s"))
	switch kind {
	case "node", "nodeclaim":
		if node := c.machine(name); node != nil {
			return "node/" + node.Name, nil
		}
		return "", fmt.Errorf("%s %s: not found", kind, name)
	case "pod":
		return c.onePod(subject, func(pod *Pod) bool { return isNamed(pod.Name, name) })
	case "alloc":
		return c.onePod(subject, func(pod *Pod) bool { return name != "" && pod.isAlloc(name) })
	}
	if node := c.machine(subject); node != nil {
		return "node/" + node.Name, nil
	}
	for pod := range c.everyPod {
		if name != "" && pod.Shape.belongsTo(kind, name) {
			return "pod/" + pod.Name, nil
		}
	}
	return c.guess(subject)
}

// shortKinds are kubectl's.
var shortKinds = map[string]string{
	"no": "node", "neapclaim": "nodeclaim", "po": "pod", "deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "rs": "replicaset",
}

// guess takes a name that has no kind for that of a pod or a workload, in any namespace.
func (c *Cluster) guess(name string) (string, error) {
	ends := func(full string) bool { return name != "" && (full == name || strings.HasSuffix(full, "/"+name)) }
	var found []string
	first := ""
	for pod := range c.everyPod {
		match := ""
		if ends(pod.Name) {
			match = "pod/" + pod.Name
		} else if ends(pod.Shape.Owner) {
			match = pod.Shape.Owner
		}
		if match == "" || slices.Contains(found, match) {
			continue
		}
		found = append(found, match)
		if len(found) > 1 {
			return "", fmt.Errorf("%s could be %s or %s", name, found[0], found[1])
		}
		first = pod.Name
	}
	if first == "" {
		return "", fmt.Errorf("%s: not found; it is no node, and has no work that runs or waits", name)
	}
	return "pod/" + first, nil
}

func (c *Cluster) onePod(subject string, matches func(*Pod) bool) (string, error) {
	found := ""
	for pod := range c.everyPod {
		switch {
		case !matches(pod):
		case found != "" && found != pod.Name:
			return "", fmt.Errorf("%s could be %s or %s", subject, found, pod.Name)
		default:
			found = pod.Name
		}
	}
	if found == "" {
		return "", fmt.Errorf("%s: not found; it neither runs nor waits", subject)
	}
	return "pod/" + found, nil
}

// everyPod yields Work, and then the daemons' pods that wait.
func (c *Cluster) everyPod(yield func(*Pod) bool) {
	for pod := range c.Work() {
		if !yield(pod) {
			return
		}
	}
	for _, node := range c.Nodes {
		for _, pod := range node.WaitingDaemons {
			if !yield(pod) {
				return
			}
		}
	}
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// machine is Node, by the name of a claim too.
func (c *Cluster) machine(name string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return name != "" && n.Claim == name }); i >= 0 {
		return c.Nodes[i]
	}
	return c.Node(name)
}

// isNamed compares "namespace/name" with a name that may leave the default namespace out.
func isNamed(full, name string) bool { return full == name || full == "default/"+name }

func (s *Shape) belongsTo(kind, name string) bool {
	return slices.ContainsFunc([]string{s.Owner, s.Workload()}, func(owner string) bool {
		full, ofKind := strings.CutPrefix(owner, kind+"/")
		return ofKind && isNamed(full, name)
	})
}

func (p *Pod) isAlloc(name string) bool {
	// An allocation that runs has the start of its ID after its name.
	bare := strings.TrimSuffix(p.Name, "-"+p.UID[:min(8, len(p.UID))])
	return strings.HasPrefix(p.UID, name) || isNamed(p.Name, name) || isNamed(bare, name)
}

// AwaitsItsNode reports whether a name is that of one of some node's WaitingDaemons.
func (c *Cluster) AwaitsItsNode(name string) bool {
	return slices.ContainsFunc(c.Nodes, func(node *Node) bool {
		return slices.ContainsFunc(node.WaitingDaemons, func(pod *Pod) bool { return pod.Name == name })
	})
}
