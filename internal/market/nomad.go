package market

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/neap/neap/api/v1alpha1"
)

var (
	nomadNodePool = regexp.MustCompile(`^[a-zA-Z0-9_-]{0,128}$`)
	nomadPorts    = regexp.MustCompile(`^( *[0-9]{1,5}(-[0-9]{1,5})? *(,|$))*$`)
)

// nomad refuses what would keep a new client from joining, or have no effect on it.
func (c *checker) nomad(at *field.Path, spec *v1alpha1.NodePoolSpec) {
	n := spec.Nomad
	if n == nil {
		return
	}
	const noTaints = "Nomad has no taints; keep work off a pool with a node pool of its own"
	c.require(len(spec.Taints) == 0, at.Child("taints"), spec.Taints, noTaints)
	c.require(len(spec.StartupTaints) == 0, at.Child("startupTaints"), spec.StartupTaints, noTaints)

	at = at.Child("nomad")
	c.oneOf(at.Child("match"), n.Match, "All", "Any")
	c.require(!strings.Contains(n.Datacenter, "*"), at.Child("datacenter"), n.Datacenter, "must be one datacenter, with no wildcard")
	c.require(nomadNodePool.MatchString(n.NodePool) && n.NodePool != "all", at.Child("nodePool"), n.NodePool,
		"must be letters, digits, hyphens and underscores, and not all")
	c.require(n.MHzPerCore >= 0, at.Child("mhzPerCore"), n.MHzPerCore, "must not be negative")
	c.require(min(n.Reserved.CPU, n.Reserved.Cores, n.Reserved.Memory, n.Reserved.Disk) >= 0, at.Child("reserved"), n.Reserved, "must not be negative")
	c.require(nomadPorts.MatchString(n.Reserved.Ports), at.Child("reserved", "ports"), n.Reserved.Ports, "must be a list such as 22,8500-8600")
	for _, key := range slices.Sorted(maps.Keys(n.Attributes)) {
		c.require(!strings.HasPrefix(key, "attr.") && !strings.HasPrefix(key, "${"), at.Child("attributes"), key, "must be a bare name such as consul.version")
	}
	for i, volume := range n.HostVolumes {
		c.require(volume.Name != "", at.Child("hostVolumes").Index(i), volume, "needs a name")
	}
}
