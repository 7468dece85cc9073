package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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

// discovery says which groups are the cluster's, and gives their bounds, of which Compute Engine keeps none.
type discovery struct {
	named    map[string]*nodegroup.Bounds
	prefixes []prefixRule
}

type prefixRule struct {
	name *regexp.Regexp
	nodegroup.Bounds
}

func parseDiscovery(opts Options) (d discovery, err error) {
	if regionOf(opts.Location) == "" {
		return d, fmt.Errorf("--gce-location must be a zone or a region, such as us-central1; got %q", opts.Location)
	}
	if opts.GKECluster != "" && opts.Nomad {
		return d, errors.New("the machines of --gke-cluster join Kubernetes, not Nomad")
	}
	d.named, err = nodegroup.ParseNamed(opts.Groups)
	if err != nil {
		return d, err
	}
	for _, name := range slices.Sorted(maps.Keys(d.named)) {
		location, _, located := strings.Cut(name, "/")
		if d.named[name] == nil || located && regionOf(location) != regionOf(opts.Location) {
			return d, fmt.Errorf("the group %q must be MIN:MAX:NAME or MIN:MAX:LOCATION/NAME, in %s", name, regionOf(opts.Location))
		}
	}
	for _, text := range opts.Discovery {
		rule, err := parsePrefixRule(text)
		if err != nil {
			return d, fmt.Errorf("the discovery %q is not namePrefix=PREFIX,min=N,max=N: %w", text, err)
		}
		d.prefixes = append(d.prefixes, rule)
	}
	if len(d.named)+len(d.prefixes) == 0 && opts.GKECluster == "" && !opts.ReadOnly {
		return d, errors.New("no groups: set --gce-group, --gce-discovery or --gke-cluster")
	}
	return d, nil
}

// parsePrefixRule takes the prefix for a regular expression, as Cluster Autoscaler does.
func parsePrefixRule(text string) (rule prefixRule, err error) {
	terms := map[string]string{}
	for term := range strings.SplitSeq(strings.TrimPrefix(text, "mig:"), ",") {
		key, value, _ := strings.Cut(term, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if !slices.Contains([]string{"nameprefix", "min", "max"}, key) {
			return rule, fmt.Errorf("it has %q", term)
		}
		terms[key] = strings.TrimSpace(value)
	}
	if terms["nameprefix"] == "" {
		return rule, errors.New("it has no prefix")
	}
	rule.Bounds, err = nodegroup.ParseBounds(terms["min"], terms["max"])
	if err != nil {
		return rule, fmt.Errorf("its sizes %w", err)
	}
	rule.name, err = regexp.Compile("^(?:" + terms["nameprefix"] + ").+")
	return rule, err
}

// managedGroups finds the cluster's groups. It is the groupcloud.Cloud.
type managedGroups struct {
	*project
	discovery
	location string
	readOnly bool
	log      *slog.Logger
	// pools is nil outside GKE.
	pools     *nodePools
	templates *templates

	// growths has, by group, a growth whose outcome is not known, so that a retry is the very same request.
	growths memo.Recent[growth]
	// spot has the groups that were lately seen to buy spot, and missed the names that were lately reported as not found.
	spot   memo.Recent[struct{}]
	missed *memo.Once
}

func newManagedGroups(in *project, opts Options, found discovery, cat *catalog) *managedGroups {
	gs := &managedGroups{
		project: in, discovery: found, location: opts.Location, readOnly: opts.ReadOnly, log: opts.Log, templates: newTemplates(in, opts, cat),
		growths: memo.Recent[growth]{TTL: 10 * time.Minute}, spot: memo.Recent[struct{}]{TTL: time.Hour}, missed: memo.NewOnce(time.Hour),
	}
	if opts.GKECluster != "" {
		gs.pools = &nodePools{project: in, catalog: cat, cluster: jsonapi.Path("projects", in.id, "locations", opts.Location, "clusters", opts.GKECluster)}
	}
	return gs
}

// List implements groupcloud.Cloud.
func (gs *managedGroups) List(ctx context.Context) (groups []groupcloud.Group, err error) {
	var pools []*nodePool
	if gs.pools != nil {
		pools, err = gs.pools.list(ctx)
		if err != nil {
			return nil, err
		}
	}
	managers, err := gs.managers(ctx)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, m := range managers {
		g := &group{groups: gs, manager: m}
		if i := slices.IndexFunc(pools, func(pool *nodePool) bool { return pool.has(m) }); i >= 0 {
			g.pool = pools[i]
		}
		if gs.admit(g, found) {
			groups = append(groups, g)
		}
	}
	groups = append(groups, groupcloud.Upcoming(pools, (*nodePool).created)...)
	for name := range gs.named {
		if !found[name] && gs.missed.Due(name) {
			gs.log.Warn("--gce-group names no group of the cluster", "group", name, "location", gs.location)
		}
	}
	return groups, nil
}

// managers lists the groups of the region, zonal and regional alike, the oldest first.
func (p *project) managers(ctx context.Context) (managers []*manager, err error) {
	type scope struct {
		Managers []*manager `json:"instanceGroupManagers"`
	}
	list := jsonapi.Request{Path: jsonapi.Path("projects", p.id, "aggregated", "instanceGroupManagers")}
	err = eachPage(ctx, p.compute, list, func(some page[map[link]scope]) {
		for where, in := range some.Items {
			if regionOf(where.name()) == p.region {
				managers = append(managers, in.Managers...)
			}
		}
	})
	slices.SortFunc(managers, func(a, b *manager) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.SelfLink, b.SelfLink))
	})
	return managers, err
}

// admit fills in the state of a group that is the cluster's, and notes under which of the operator's names it was found.
func (gs *managedGroups) admit(g *group, found map[string]bool) bool {
	if gs.pools != nil && (g.pool == nil || g.pool.Status == poolStopping) {
		return false
	}
	state, created := g.pool.created()
	switch {
	case created && found[state.Name]:
		// Another zone or a blue-green upgrade has given the node pool a further group. Only the oldest has the name that Neap gave.
		state.Name = g.location() + "/" + g.Name
		state.Created = false
	case created:
		found[state.Name] = true
	default:
		bounds := gs.boundsOf(g, found)
		if bounds == nil {
			return false
		}
		state.Group = cloud.Group{Name: g.location() + "/" + g.Name, Min: bounds.Min, Max: bounds.Max}
	}
	g.setState(state)
	if asked, ok := gs.growths.Get(state.Name); ok && asked.from != g.TargetSize {
		gs.growths.Forget(state.Name)
	}
	return !state.Upcoming
}

func (gs *managedGroups) boundsOf(g *group, found map[string]bool) *nodegroup.Bounds {
	// A zonal cluster of GKE may have nodes in the other zones of its region.
	nearby := g.pool != nil || gs.location == gs.region || gs.location == g.location()
	names := []string{g.location() + "/" + g.Name}
	if nearby {
		names = append(names, g.Name)
	}
	if g.pool != nil {
		names = append(names, g.location()+"/"+g.pool.Name, g.pool.Name)
	}
	var bounds *nodegroup.Bounds
	for _, name := range names {
		found[name] = true
		bounds = cmp.Or(bounds, gs.named[name])
	}
	for _, rule := range gs.prefixes {
		if bounds == nil && nearby && rule.name.MatchString(g.Name) {
			bounds = &rule.Bounds
		}
	}
	return bounds
}

// Look implements groupcloud.Cloud.
func (gs *managedGroups) Look(ctx context.Context, id string) error {
	rest, ours := strings.CutPrefix(strings.ToLower(id), "gce://"+gs.id+"/")
	zone, name, _ := strings.Cut(rest, "/")
	if !ours || regionOf(zone) == "" || name == "" {
		return fmt.Errorf("%q is not an instance of the project %s: %w", id, gs.id, errors.ErrUnsupported)
	}
	_, err := jsonapi.Get[struct{}](ctx, gs.compute, gs.at(zone, "instances", name), nil)
	return err
}
