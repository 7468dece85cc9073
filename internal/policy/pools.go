package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
)

// poolOf finds the one pool that a policy is for, by the first of these that picks any: the
// target's pool key, its class, datacenter and node pool, its group, and the policy's own name.
func (p *Policy) poolOf(pools []*v1alpha1.NodePool) (string, error) {
	t := p.Target
	ways := []func(*v1alpha1.NodePool) bool{
		func(pool *v1alpha1.NodePool) bool {
			n := pool.Spec.Nomad
			return n != nil && t.Class+t.Datacenter+t.NodePool != "" && n.Class == t.Class && n.Datacenter == t.Datacenter && n.NodePool == t.NodePool
		},
		func(pool *v1alpha1.NodePool) bool {
			return t.Group != "" && slices.ContainsFunc(pool.Spec.Groups.Match, func(pattern string) bool {
				matches, _ := regexp.MatchString("^(?:"+pattern+")$", t.Group)
				return matches
			})
		},
		func(pool *v1alpha1.NodePool) bool { return pool.Name == p.Name },
	}
	if t.Pool != "" {
		ways = []func(*v1alpha1.NodePool) bool{func(pool *v1alpha1.NodePool) bool { return pool.Name == t.Pool }}
	}
	for _, picks := range ways {
		var names []string
		fixed := false
		for _, pool := range pools {
			if picks(pool) {
				names = append(names, pool.Name)
				fixed = pool.Spec.Replicas != nil
			}
		}
		if len(names) == 1 && fixed {
			return "", fmt.Errorf("scaling %q is for the pool %s, whose size is fixed by its replicas", p.Name, names[0])
		}
		if len(names) == 1 {
			return names[0], nil
		}
		if len(names) > 1 {
			return "", fmt.Errorf("scaling %q fits the pools %s; name one with pool = in its target", p.Name, strings.Join(names, " and "))
		}
	}
	return "", fmt.Errorf("scaling %q fits no NodePool; name one with pool = in its target", p.Name)
}

// applyTo returns the pool with the policy's cap, and with the target's settings for removal where it has none of its own.
func (p *Policy) applyTo(pool *v1alpha1.NodePool) *v1alpha1.NodePool {
	t := p.Target
	pool = pool.DeepCopy()
	if limits := &pool.Spec.Limits; limits.Nodes == nil || int(*limits.Nodes) > p.Max {
		limits.Nodes = new(int32(p.Max))
	}
	if drain := &pool.Spec.Disruption.Drain; drain.Deadline == nil && t.DrainDeadline > 0 {
		drain.Deadline = &v1alpha1.Duration{Duration: metav1.Duration{Duration: t.DrainDeadline}}
	}
	// A pool with taints is on Kubernetes, and a nomad block would make it invalid.
	if (t.Purge || t.IgnoreSystemJobs) && len(pool.Spec.Taints)+len(pool.Spec.StartupTaints) == 0 {
		if pool.Spec.Nomad == nil {
			pool.Spec.Nomad = &v1alpha1.NomadPool{}
		}
		pool.Spec.Nomad.Purge = pool.Spec.Nomad.Purge || t.Purge
		pool.Spec.Nomad.IgnoreSystemJobs = pool.Spec.Nomad.IgnoreSystemJobs || t.IgnoreSystemJobs
	}
	return pool
}
