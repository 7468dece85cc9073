package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/policy"
)

// NomadAutoscaler adds a pool for each cluster policy in a file. The file itself stays in use:
// its checks set a floor under the pool.
func (r *Result) NomadAutoscaler(file string, data []byte) error {
	parsed, err := policy.Parse(file, data)
	if err != nil {
		return err
	}
	for _, skipped := range parsed.Skipped {
		notebook{r, skipped.Object}.drop("all of it", skipped.Why)
	}
	for _, p := range parsed.Policies {
		n := notebook{r, policy.Title(p.Name)}
		if err := n.nomadPolicy(p); err != nil {
			return fmt.Errorf("%s: %s: %w", file, n.object, err)
		}
		r.flag("nomad", "http://127.0.0.1:4646")
		if len(p.Checks) > 0 || p.Target.Order != "" {
			r.flag("policy", file)
		}
		if slices.ContainsFunc(p.Checks, func(c policy.Check) bool { return c.Source == policy.SourcePrometheus }) {
			r.flag("prometheus", "http://"+placeholder+"PROMETHEUS:9090")
		}
	}
	return nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (n notebook) nomadPolicy(p *policy.Policy) error {
	t := p.Target
	pool := newPool(cmp.Or(t.Pool, strings.Trim(notInName.ReplaceAllString(strings.ToLower(p.Name), "-"), "-")))
	spec := &pool.Spec
	spec.Nomad = &v1alpha1.NomadPool{
		Class: t.Class, Datacenter: t.Datacenter, NodePool: t.NodePool, Purge: t.Purge, IgnoreSystemJobs: t.IgnoreSystemJobs,
	}
	spec.Limits.Nodes = new(int32(p.Max))
	if p.Min > 0 {
		spec.Floors = []v1alpha1.Floor{{Nodes: int32(p.Min)}}
	}
	if pattern := n.target(p); t.Group != "" {
		spec.Groups.Match = []string{pattern}
	}
	for _, other := range n.Pools {
		if t.Group != "" && slices.Equal(other.Spec.Groups.Match, spec.Groups.Match) {
			n.refuse("target", "the pool "+other.Name+" has this group too; put the checks of both policies into one")
		}
	}
	n.growAnyGroup(spec)
	if t.DrainDeadline > 0 {
		spec.Disruption.Drain.Deadline = duration(t.DrainDeadline)
	}
	n.change("node_drain_deadline", "at the deadline Neap reopens the client; to stop what is left instead, set disruption.drain.onDeadline: Force")
	if len(p.Checks) > 0 {
		n.change("check", "sets a floor: Neap also buys for queued allocations, and removes no client whose work fits nowhere else")
	}
	if p.EnabledByDefault {
		n.change("enabled", "is not set, so Nomad Autoscaler does not run this policy, but Neap would; set it to false to leave the policy out")
	}
	if t.DryRun {
		n.refuse("dry-run", "--dry-run holds for all pools or for none, so this one would really be scaled")
	}
	for _, check := range p.Checks {
		if !check.Readable() {
			n.refuse(fmt.Sprintf("check %q", check.Name), "Neap cannot read its source, so it holds no client; rewrite it, or state its room as spec.headroom")
		}
	}
	for _, note := range p.Notes {
		n.drop("policy", note)
	}
	return n.addPool(pool)
}

// target sets the flags for a policy's group, and returns a pattern for the name under which Neap lists that.
func (n notebook) target(p *policy.Policy) string {
	t := p.Target
	block := fmt.Sprintf("target %q", t.Plugin)
	// The pool's floor keeps the policy's minimum.
	bounds := fmt.Sprintf("0:%d:", p.Max)
	if t.Group == "" && slices.Contains([]string{"aws-asg", "gce-mig", "azure-vmss"}, t.Plugin) {
		t.Group = placeholder + "GROUP"
		n.drop("the name of the group", "it is not in the target; fill it in for "+t.Group+", and add it to spec.groups.match")
	}
	switch t.Plugin {
	case "aws-asg":
		n.only("cloud", "aws", block)
		n.flag("aws-group", t.Group)
		n.only("aws-region", t.Region, "aws_region = "+t.Region)
	case "gce-mig":
		location := cmp.Or(t.Zone, t.Region)
		n.only("cloud", "gce", block)
		n.required("gce-project", t.Project, "PROJECT", strings.TrimSpace("project "+t.Project))
		n.required("gce-location", googleRegion(location), "REGION", strings.TrimSpace("zone or region "+location))
		if location == "" {
			n.flag("gce-group", bounds+t.Group)
			return "(.*/)?" + regexp.QuoteMeta(t.Group)
		}
		n.flag("gce-group", bounds+location+"/"+t.Group)
		return "(" + regexp.QuoteMeta(location) + "/)?" + regexp.QuoteMeta(t.Group)
	case "azure-vmss":
		n.only("cloud", "azure", block)
		n.required("azure-subscription", t.Subscription, "SUBSCRIPTION", "subscription_id")
		n.required("azure-resource-group", t.ResourceGroup, "RESOURCE-GROUP", strings.TrimSpace("resource_group "+t.ResourceGroup))
		n.flag("azure-group", bounds+t.Group)
		return "(?i)" + regexp.QuoteMeta(strings.ToLower(t.Group))
	default:
		n.drop(block, "Neap has no such provider; serve the group through Cluster Autoscaler's gRPC wrapper, with --cloud externalgrpc")
	}
	return regexp.QuoteMeta(t.Group)
}
