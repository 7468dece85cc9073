package market

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// DefaultDrainDeadline is how long the waves of a drain may take in a pool that does not say.
const DefaultDrainDeadline = 15 * time.Minute

// What else a pool gets unless it says otherwise.
const (
	defaultConsolidateAfter  = time.Minute
	defaultLoadBalancerDelay = 30 * time.Second
	defaultBudgetPercent     = 10
	defaultMarketPercent     = 15
	defaultPerReplica        = 2
	defaultLoneReplica       = 1
)

// at returns the pool's terms at a moment.
func (p *pool) at(now time.Time) *model.Pool {
	if p.invalid != nil {
		return &model.Pool{Name: p.Name, Limits: model.Limits{Nodes: new(0)}, ArchOnRequest: true, SpotOnRequest: true, Disruption: model.Disruption{
			Consolidation: model.Never, Paused: true, DrainDeadline: DefaultDrainDeadline, LoadBalancerDelay: defaultLoadBalancerDelay,
			ProtectLocalStorage: true, ProtectSystemPods: true,
		}}
	}
	spec := &p.Spec
	out := &model.Pool{
		Name:           p.Name,
		Weight:         spec.Weight,
		Limits:         model.Limits{Resources: Resources(spec.Limits.Resources)},
		OnDemandFloor:  int(spec.Spot.OnDemandFloor),
		SpotTypes:      int(spec.Spot.MinTypes),
		MarketPercent:  int(ptr.Deref(spec.Spot.MaxMarketPercent, defaultMarketPercent)),
		MinValues:      p.minValues(),
		ArchOnRequest:  p.onRequest.arch,
		KeepsArch:      !p.namesArch(),
		SpotOnRequest:  p.onRequest.spot,
		KeepsSoftRules: spec.Placement.SoftRules != v1alpha1.IgnoreSoftRules,
		KeepsApart:     spec.Placement.Gathering != v1alpha1.AllowGathering,
		Headroom:       headroom(spec.Headroom),
		Disruption:     disruption(spec, now),
	}
	for _, h := range out.Headroom {
		if cpu, ok := h.Requests[model.CPU]; ok && spec.Nomad != nil {
			h.Requests[model.MHz] = ceilDiv(cpu*spec.Nomad.CoreMHz(), 1000)
			delete(h.Requests, model.CPU)
		}
	}
	if nodes := spec.Limits.Nodes; nodes != nil {
		out.Limits.Nodes = new(int(*nodes))
	}
	if cost := spec.Limits.HourlyCost; cost != nil {
		out.Limits.HourlyCost = new(cost.AsApproximateFloat64())
	}
	if spec.Replicas != nil {
		out.Fixed = true
		out.MinNodes = int(*spec.Replicas)
	}
	for _, floor := range spec.Floors {
		if isOpen(floor.Window, now) {
			out.MinNodes = max(out.MinNodes, int(floor.Nodes))
		}
	}
	if auto := spec.Groups.AutoProvision; auto != nil {
		out.MaxNewGroups = int(cmp.Or(auto.MaxGroups, defaultMaxGroups))
		for _, g := range p.groups {
			if g.model.State == model.GroupUpcoming || g.listed != nil && g.listed.Created {
				out.MaxNewGroups = max(0, out.MaxNewGroups-1)
			}
		}
	}
	return out
}

func disruption(spec *v1alpha1.NodePoolSpec, now time.Time) model.Disruption {
	d := &spec.Disruption
	out := model.Disruption{
		Consolidation:       cmp.Or(model.Consolidation(d.Consolidation), model.WhenEmptyOrUnderutilized),
		After:               durationOr(d.ConsolidateAfter, defaultConsolidateAfter),
		ExpireAfter:         durationOr(d.ExpireAfter, 0),
		Paused:              d.Paused,
		EvictJobs:           !ptr.Deref(d.Protect.Jobs, true),
		ProtectLocalStorage: ptr.Deref(d.Protect.LocalStorage, true),
		ProtectSystemPods:   ptr.Deref(d.Protect.SystemPods, true),
		CloseWhileProtected: d.Drain.CloseWhileProtected,
		DrainDeadline:       durationOr(d.Drain.Deadline, DefaultDrainDeadline),
		Force:               d.Drain.OnDeadline == "Force",
		Surge:               d.Drain.SurgeSingleReplicas,
		LoadBalancerDelay:   durationOr(d.Drain.LoadBalancerDelay, defaultLoadBalancerDelay),
		SpareDaemons:        spec.Nomad != nil && spec.Nomad.IgnoreSystemJobs,
		Ration: &model.Ration{
			PerReplica:  int(ptr.Deref(d.EvictionsPerDay.PerReplica, defaultPerReplica)),
			LoneReplica: int(ptr.Deref(d.EvictionsPerDay.LoneReplica, defaultLoneReplica)),
		},
	}
	if grace := d.TerminationGracePeriod; grace != nil {
		out.TerminationGracePeriod = new(grace.Duration.Duration)
	}
	if len(d.Budgets) == 0 {
		out.Budgets = []model.Budget{{AtOnce: &model.Share{Value: defaultBudgetPercent, Percent: true}}}
	}
	for _, b := range d.Budgets {
		if !isOpen(b.Window, now) {
			out.BudgetsToCome = true
			continue
		}
		var budget model.Budget
		budget.AtOnce, _ = share(b.Nodes) // The pool is valid.
		budget.PerHour, _ = share(b.PerHour)
		for _, reason := range b.Reasons {
			budget.Reasons = append(budget.Reasons, model.Reason(reason))
		}
		out.Budgets = append(out.Budgets, budget)
	}
	return out
}

func durationOr(d *v1alpha1.Duration, fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.Duration.Duration
}

func share(value *intstr.IntOrString) (*model.Share, error) {
	if value == nil {
		return nil, nil
	}
	digits, percent := strings.CutSuffix(value.String(), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 || percent && n > 100 {
		return nil, errors.New("must be a number of nodes, or a percentage up to 100%")
	}
	return &model.Share{Value: n, Percent: percent}, nil
}

// The largest piece into which headroom given as a total is cut.
const (
	pieceCPU    = 1000
	pieceMemory = 4 << 30
)

func headroom(h v1alpha1.Headroom) []model.Headroom {
	var out []model.Headroom
	for _, pods := range h.Pods {
		out = append(out, model.Headroom{Requests: Resources(pods.Requests), Count: int(pods.Count)})
	}
	total := Resources(h.Resources)
	pieces := max(1, ceilDiv(total[model.CPU], pieceCPU), ceilDiv(total[model.Memory], pieceMemory))
	piece := model.Resources{}
	for _, name := range slices.Sorted(maps.Keys(total)) {
		switch {
		case total[name] <= 0:
		case name == model.CPU || name == model.Memory || name == model.EphemeralStorage:
			piece[name] = ceilDiv(total[name], pieces)
		case name == model.Pods:
			out = append(out, model.Headroom{Count: int(total[name])})
		default:
			out = append(out, model.Headroom{Requests: model.Resources{name: 1}, Count: int(total[name])})
		}
	}
	if len(piece) > 0 {
		out = append(out, model.Headroom{Requests: piece, Count: int(pieces)})
	}
	return out
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
