package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
)

type gauge struct {
	desc   *prometheus.Desc
	labels int
}

func describe(name, help string, labels ...string) gauge {
	return gauge{prometheus.NewDesc(name, help, labels, nil), len(labels)}
}

var (
	buildInfo = describe("neap_build_info", "Always 1.", "version")
	leader    = describe("neap_leader", "1 on the replica that runs the loop.")
	dryRun    = describe("neap_dry_run", "1 in shadow mode.")
	stale     = describe("neap_stale", "1 while the loop does not trust what it sees, and so removes nothing.")
	lastTick  = describe("neap_last_tick_timestamp_seconds", "When the loop last ran.")

	nodes         = describe("neap_nodes", "Nodes, those on their way included. The pool is empty for nodes that Neap does not own.", "pool", "state", "capacity_type")
	claims        = describe("neap_claims", "Claims.", "phase")
	pending       = describe("neap_pending_pods", "Pods that wait for a node.")
	unschedulable = describe("neap_unschedulable_pods", "Waiting pods for which nothing can be bought.", "reason")
	kept          = describe("neap_kept_nodes", "Nodes that stay.", "reason")
	unneeded      = describe("neap_unneeded_nodes", "Nodes that the latest plan removes.")
	avoided       = describe("neap_avoided_offerings", "Offerings and groups that are backed off.")

	cost           = describe("neap_hourly_cost", "The bill, with fees and discounts.", "pool")
	plannedCost    = describe("neap_planned_hourly_cost", "The bill once the latest plan is carried out.")
	plannedSaving  = describe("neap_moves_planned_hourly_saving", "What all of a pool's moves so far were planned to save.", "pool")
	realisedSaving = describe("neap_moves_realised_hourly_saving", "What they did save.", "pool")
	lowerBound     = describe("neap_lower_bound_hourly_cost", "A bill under which no fleet can run the same work.")

	allocatable = describe("neap_pool_allocatable", "What a pool's nodes offer, in cores, bytes or units.", "pool", "resource")
	requested   = describe("neap_pool_requested", "What the pods on a pool's nodes request.", "pool", "resource")
	limit       = describe("neap_pool_limit", "A pool's limits. The resource may also be nodes or hourly_cost.", "pool", "resource")
	condition   = describe("neap_pool_condition", "1 if a pool's condition holds.", "pool", "condition")

	groupSize      = describe("neap_group_nodes", "A group's nodes, those on their way included.", "group")
	groupMin       = describe("neap_group_min_nodes", "A group's minimum size.", "group")
	groupMax       = describe("neap_group_max_nodes", "A group's maximum size.", "group")
	groupUpcoming  = describe("neap_group_upcoming", "1 while a group is being created.", "group")
	groupBackedOff = describe("neap_group_backed_off", "1 while a group is passed over after a failure.", "group")
)

// gauges works every gauge out at the scrape, so that no series outlives its pool or group.
type gauges struct {
	version string
	state   State
}

// Describe sends nothing, which tells the registry that the series vary.
func (gauges) Describe(chan<- *prometheus.Desc) {}

// series is a gauge with its label values.
type series struct {
	gauge
	values [3]string
}

type sums map[series]float64

func (s sums) add(g gauge, value float64, labels ...string) {
	key := series{gauge: g}
	copy(key.values[:], labels)
	s[key] += value
}

func (s sums) flag(g gauge, on bool, labels ...string) {
	s.add(g, 0, labels...)
	if on {
		s.add(g, 1, labels...)
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	s := sums{}
	status, snapshot := g.state()
	s.add(buildInfo, 1, g.version)
	s.flag(leader, status != nil)
	if status != nil {
		s.loop(status)
		s.fleet(status)
		s.groups(status)
	}
	if snapshot != nil {
		s.limits(snapshot.Pools)
	}
	for key, value := range s {
		out <- prometheus.MustNewConstMetric(key.desc, prometheus.GaugeValue, value, key.values[:key.labels]...)
	}
}

func (s sums) loop(status *engine.Status) {
	s.flag(dryRun, status.DryRun)
	s.flag(stale, status.Stale != "")
	s.add(lastTick, float64(status.At.UnixMilli())/1000)
	s.add(pending, float64(len(status.Pending)))
	s.add(avoided, float64(len(status.Avoided)))
	for phase, n := range status.Claims {
		s.add(claims, float64(n), string(phase))
	}
	for _, pod := range status.Unschedulable {
		s.add(unschedulable, 1, string(pod.Reason))
	}
	for pool, account := range status.Savings {
		s.add(plannedSaving, account.Planned, pool)
		s.add(realisedSaving, account.Realised, pool)
	}
	if plan := status.Plan; plan != nil {
		s.add(plannedCost, plan.Cost.After)
		s.add(lowerBound, status.LowerBound)
		s.add(unneeded, float64(len(plan.Remove)))
		for _, keep := range plan.Keep {
			s.add(kept, 1, string(keep.Reason))
		}
	}
}

var reported = []model.Resource{model.CPU, model.MHz, model.Memory, model.GPU}

func (s sums) fleet(status *engine.Status) {
	for name, pool := range status.Pools {
		s.add(cost, 0, name)
		for _, c := range pool.Conditions {
			s.flag(condition, c.Status == metav1.ConditionTrue, name, c.Type)
		}
	}
	for _, node := range status.Nodes {
		if node.Pool == "" {
			// The capacity type of a foreign node is whatever its label says, which has no bound.
			s.add(nodes, 1, "", string(node.State))
			continue
		}
		s.add(nodes, 1, node.Pool, string(node.State), string(node.CapacityType))
		s.add(cost, node.Price, node.Pool)
		for _, resource := range reported {
			if node.Allocatable[resource] == 0 {
				continue
			}
			var used int64
			for _, pod := range node.Pods {
				used += pod.Shape.Requests[resource]
			}
			s.add(allocatable, baseUnits(resource, node.Allocatable[resource]), node.Pool, string(resource))
			s.add(requested, baseUnits(resource, used), node.Pool, string(resource))
		}
	}
}

func (s sums) groups(status *engine.Status) {
	backedOff := map[string]bool{}
	for _, key := range status.Avoided {
		backedOff[key.Group] = true
	}
	for _, g := range status.Groups {
		if g.State == model.GroupTheoretical {
			continue
		}
		s.add(groupSize, 0, g.Name)
		s.add(groupMin, float64(g.Min), g.Name)
		s.add(groupMax, float64(g.Max), g.Name)
		s.flag(groupUpcoming, g.State == model.GroupUpcoming, g.Name)
		s.flag(groupBackedOff, backedOff[g.Name], g.Name)
	}
	for _, node := range status.Nodes {
		if node.Group != "" {
			s.add(groupSize, 1, node.Group)
		}
	}
}

func (s sums) limits(pools []*model.Pool) {
	for _, pool := range pools {
		if n := pool.Limits.Nodes; n != nil {
			s.add(limit, float64(*n), pool.Name, "nodes")
		}
		if bill := pool.Limits.HourlyCost; bill != nil {
			s.add(limit, *bill, pool.Name, "hourly_cost")
		}
		for resource, amount := range pool.Limits.Resources {
			s.add(limit, baseUnits(resource, amount), pool.Name, string(resource))
		}
	}
}

func baseUnits(resource model.Resource, amount int64) float64 {
	if resource == model.CPU {
		return float64(amount) / 1000
	}
	return float64(amount)
}
