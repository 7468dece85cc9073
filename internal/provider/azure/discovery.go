package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/jsonapi"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// Tags that Neap sets or reads. The name of a tag cannot have a slash.
const (
	tagPool      = "neap.dev_pool"
	tagGroup     = "neap.dev_group"
	tagMax       = "neap.dev_max"
	tagAgentPool = "aks-managed-poolName"
)

// tagRule finds the scale sets that have all of its tags. Its bounds are for those that have no tags min and max.
type tagRule struct {
	wanted   tags
	min, max string
}

func parseTagRule(text string) (tagRule, error) {
	rule := tagRule{wanted: tags{}}
	for term := range strings.SplitSeq(strings.TrimPrefix(text, "label:"), ",") {
		key, value, _ := strings.Cut(term, "=")
		key = strings.TrimSpace(key)
		value = strings.TrimSpace(value)
		switch {
		case key == "" || value == "":
			return rule, fmt.Errorf("the discovery %q is not KEY=VALUE,KEY=VALUE", text)
		case strings.EqualFold(key, "min"):
			rule.min = value
		case strings.EqualFold(key, "max"):
			rule.max = value
		default:
			rule.wanted[key] = value
		}
	}
	if _, err := nodegroup.ParseBounds(rule.min, cmp.Or(rule.max, rule.min, "0")); err != nil {
		return rule, fmt.Errorf("the sizes of the discovery %q %w", text, err)
	}
	if len(rule.wanted) == 0 {
		return rule, fmt.Errorf("the discovery %q names no tag, and would take every scale set", text)
	}
	return rule, nil
}

func (r tagRule) matches(has tags) bool {
	for key, value := range r.wanted {
		if has.get(key) != value {
			return false
		}
	}
	return true
}

// scaleSets finds the cluster's groups. It is the groupcloud.Cloud.
type scaleSets struct {
	*subscription
	resourceGroup   string
	named           map[string]*nodegroup.Bounds
	rules           []tagRule
	nomad, readOnly bool
	log             *slog.Logger
	catalog         *catalog
	// pools is nil outside AKS.
	pools *agentPools

	// growths has, by group, the operation of the latest growth. missed has the names that were lately reported as not found.
	growths memo.Recent[*growth]
	missed  *memo.Once
}

func newScaleSets(in *subscription, opts Options, cat *catalog) (*scaleSets, error) {
	named, err := nodegroup.ParseNamed(opts.Groups)
	if err != nil {
		return nil, err
	}
	ss := &scaleSets{
		subscription: in, resourceGroup: opts.ResourceGroup, named: named, nomad: opts.Nomad, readOnly: opts.ReadOnly, log: opts.Log, catalog: cat,
		growths: memo.Recent[*growth]{TTL: 30 * time.Minute}, missed: memo.NewOnce(time.Hour),
	}
	for _, text := range opts.Discovery {
		rule, err := parseTagRule(text)
		if err != nil {
			return nil, err
		}
		ss.rules = append(ss.rules, rule)
	}
	if len(ss.rules)+len(named) == 0 && opts.Cluster != "" {
		ss.rules = []tagRule{{wanted: tags{"cluster-autoscaler-enabled": "true", "cluster-autoscaler-name": opts.Cluster}}}
	}
	switch resourceGroup, cluster, _ := strings.Cut(opts.AKSCluster, "/"); {
	case opts.AKSCluster == "" && opts.ResourceGroup == "" && (opts.Location == "" || !opts.ReadOnly || len(ss.rules)+len(named) > 0):
		return nil, errors.New("set --azure-resource-group or --aks-cluster, or for the catalog alone --azure-location")
	case opts.AKSCluster == "" && len(ss.rules)+len(named) == 0 && !opts.ReadOnly:
		return nil, errors.New("no groups: set --azure-group, --azure-discovery or --cluster-name")
	case opts.AKSCluster == "":
	case resourceGroup == "" || cluster == "" || strings.Contains(cluster, "/"):
		return nil, fmt.Errorf("--aks-cluster must be RESOURCE-GROUP/NAME; got %q", opts.AKSCluster)
	case opts.Nomad:
		return nil, errors.New("the machines of --aks-cluster join Kubernetes, not Nomad")
	case opts.ResourceGroup != "" || opts.Location != "":
		return nil, errors.New("--aks-cluster says where its nodes are, so --azure-resource-group and --azure-location cannot go with it")
	default:
		ss.pools = newAgentPools(in, resourceGroup, cluster, cat, opts.Log)
	}
	return ss, nil
}

// List implements groupcloud.Cloud.
func (ss *scaleSets) List(ctx context.Context) (groups []groupcloud.Group, err error) {
	cluster := managedCluster{nodeResourceGroup: ss.resourceGroup}
	var pools []*agentPool
	if ss.pools != nil {
		cluster, pools, err = ss.pools.list(ctx)
	}
	if err != nil || cluster.nodeResourceGroup == "" {
		return nil, err
	}
	sets, err := ss.scaleSets(ctx, cluster.nodeResourceGroup)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, set := range sets {
		g := &group{sets: ss, scaleSet: set, resourceGroup: cluster.nodeResourceGroup, lockedDown: cluster.lockedDown}
		if i := slices.IndexFunc(pools, func(pool *agentPool) bool { return pool.Name == set.agentPool() }); i >= 0 {
			g.pool = pools[i]
			g.pool.hasSet = true
		}
		if ss.admit(g, found) {
			groups = append(groups, g)
		}
	}
	groups = append(groups, groupcloud.Upcoming(pools, (*agentPool).created)...)
	for name := range ss.named {
		if !found[name] && ss.missed.Due(name) {
			ss.log.Warn("--azure-group names no scale set of the cluster", "group", name, "resourceGroup", cluster.nodeResourceGroup)
		}
	}
	return groups, nil
}

func (s *subscription) scaleSets(ctx context.Context, resourceGroup string) ([]*scaleSet, error) {
	return list[*scaleSet](ctx, s.arm, s.in(resourceGroup, "Microsoft.Compute", "virtualMachineScaleSets"), version(computeVersion))
}

// admit fills in the state of a group that is the cluster's, and notes under which of the operator's names it was found.
func (ss *scaleSets) admit(g *group, found map[string]bool) bool {
	if g.Properties.ProvisioningState == deleting || ss.pools != nil && (g.pool == nil || g.pool.Properties.ProvisioningState == deleting) {
		return false
	}
	state, created := g.pool.created()
	if created {
		g.setState(state)
		return !state.Upcoming
	}
	var given *nodegroup.Bounds
	isNamed := false
	for name, bounds := range ss.named {
		if strings.EqualFold(name, g.Name) || strings.EqualFold(name, g.agentPool()) {
			found[name] = true
			isNamed = true
			given = cmp.Or(given, bounds)
		}
	}
	var rule tagRule
	if i := slices.IndexFunc(ss.rules, func(r tagRule) bool { return r.matches(g.Tags) }); i >= 0 {
		rule = ss.rules[i]
	} else if !isNamed {
		return false
	}
	bounds, err := nodegroup.ParseBounds(cmp.Or(g.Tags.get("min"), rule.min), cmp.Or(g.Tags.get("max"), rule.max))
	if given != nil {
		bounds = *given
	} else if err != nil {
		state.Held = "its tags min and max " + err.Error()
	}
	state.Group = cloud.Group{Name: g.Name, Pool: g.Tags.get(tagPool), Min: bounds.Min, Max: bounds.Max}
	g.setState(state)
	return true
}

var (
	kubernetesID = regexp.MustCompile(`(?i)^azure:///subscriptions/([^/]+)/resourceGroups/([^/]+)/providers/Microsoft\.Compute/(?:virtualMachineScaleSets/([^/]+)/)?virtualMachines/([^/]+)$`)
	// A Nomad client knows its resource group and its name, and not its subscription. The name of a
	// Uniform member ends in its number, and that of a Flexible one in eight hexadecimal digits.
	nomadID = regexp.MustCompile(`^azure:///([^/]+)/(([^/]+)_([0-9]{1,7})|[^/]+)$`)
)

// Look implements groupcloud.Cloud.
func (ss *scaleSets) Look(ctx context.Context, id string) error {
	var path string
	onKubernetes := kubernetesID.FindStringSubmatch(id)
	switch onNomad := nomadID.FindStringSubmatch(id); {
	case onKubernetes != nil && strings.EqualFold(onKubernetes[1], ss.id):
		path = ss.machinePath(onKubernetes[2], onKubernetes[3], onKubernetes[4])
	case onNomad == nil || !strings.EqualFold(onNomad[1], ss.resourceGroup):
		return fmt.Errorf("%q is not a machine of the subscription %s: %w", id, ss.id, errors.ErrUnsupported)
	default:
		path = ss.machinePath(onNomad[1], onNomad[3], cmp.Or(onNomad[4], onNomad[2]))
	}
	_, err := jsonapi.Get[struct{}](ctx, ss.arm, path, version(computeVersion))
	return err
}

// machinePath takes a set only for a Uniform member.
func (ss *scaleSets) machinePath(resourceGroup, set, name string) string {
	if set == "" {
		return ss.in(resourceGroup, "Microsoft.Compute", "virtualMachines", name)
	}
	return ss.in(resourceGroup, "Microsoft.Compute", "virtualMachineScaleSets", set, "virtualMachines", name)
}
