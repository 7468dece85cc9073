package lever

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
)

// Where a line of configuration goes.
const (
	inPool   = "each NodePool's spec"
	onPods   = "the pods' annotations"
	inPatch  = "a patch of the pod template's annotations"
	inBudget = "a patch of the PodDisruptionBudget's spec"
	inShell  = "a shell"
)

// protection is something that keeps nodes, and that an operator can lift.
type protection struct {
	reason               model.Reason
	where, configuration string
	lifted               func(*model.Snapshot) *model.Snapshot
	// shapesPurchases, if set, tells the pools in which it costs money without being the reason for which any node stays.
	shapesPurchases func(*model.Pool) bool
}

var protections = []protection{
	{
		reason: model.LocalStorageRequested, where: inPool, configuration: "disruption: {protect: {localStorage: false}}",
		lifted: inPools(func(p *model.Pool) { p.Disruption.ProtectLocalStorage = false }),
	},
	{
		reason: model.UnmovableKubeSystemPod, where: inPool, configuration: "disruption: {protect: {systemPods: false}}",
		lifted: inPools(func(p *model.Pool) { p.Disruption.ProtectSystemPods = false }),
	},
	{
		reason: model.BlockedByOnCompletionPod, where: inPool, configuration: "disruption: {protect: {jobs: false}}",
		lifted: inPools(func(p *model.Pool) { p.Disruption.EvictJobs = true }),
	},
	{
		reason: model.ConsolidationDisabled, where: inPool, configuration: "disruption: {consolidation: WhenEmptyOrUnderutilized}",
		lifted: inPools(func(p *model.Pool) { p.Disruption.Consolidation = model.WhenEmptyOrUnderutilized }),
	},
	{
		reason: model.SoftRuleWorsened, where: inPool, configuration: "placement: {softRules: Ignore}",
		lifted:          inPools(func(p *model.Pool) { p.KeepsSoftRules = false }),
		shapesPurchases: func(p *model.Pool) bool { return p.KeepsSoftRules },
	},
	{
		reason: model.WorkloadGathered, where: inPool, configuration: "placement: {gathering: Allow}",
		lifted:          inPools(func(p *model.Pool) { p.KeepsApart = false }),
		shapesPurchases: func(p *model.Pool) bool { return p.KeepsApart },
	},
	{
		reason: model.NotSafeToEvictAnnotation, where: inPatch,
		lifted: inPods(func(pod *model.Pod) { pod.ProtectedUntil = time.Time{} }, func(g *model.Guards) { g.Pinned = "" }),
	},
	{
		reason: model.NotReplicated, where: onPods, configuration: `cluster-autoscaler.kubernetes.io/safe-to-evict: "true"`,
		lifted: inPods(func(*model.Pod) {}, func(g *model.Guards) {
			if g.Bare {
				*g = model.Guards{Pinned: g.Pinned, RunToCompletion: g.RunToCompletion}
			}
		}),
	},
	{reason: model.NotEnoughPdb, where: inBudget, configuration: "{minAvailable: null, maxUnavailable: 1}", lifted: withLooseBudgets},
	{
		reason: model.ScaleDownDisabledAnnotation, where: inShell,
		configuration: "kubectl annotate node NAME cluster-autoscaler.kubernetes.io/scale-down-disabled- karpenter.sh/do-not-disrupt-", lifted: withoutNodePins,
	},
}

func protectionSteps(s *model.Snapshot, plan *model.Plan) []Step {
	responsible := Responsible(s, plan)
	var steps []Step
	for _, p := range protections {
		keeps := len(responsible[p.reason]) > 0
		if !keeps && (p.shapesPurchases == nil || !slices.ContainsFunc(s.Pools, p.shapesPurchases)) {
			continue
		}
		step := Step{
			lever: model.Lever{Lever: p.reason, Workloads: responsible[p.reason], Where: p.where, Configuration: p.configuration},
			base:  plan, taken: func() *model.Snapshot { return p.lifted(s) },
		}
		if p.reason == model.NotSafeToEvictAnnotation {
			step.lever.Configuration = unpinning(s)
		}
		if !keeps {
			step.affected = func(after *model.Snapshot, further *model.Plan) []string { return heldBy(p.reason, after, further) }
		}
		steps = append(steps, step)
	}
	return steps
}

// unpinning deletes each annotation by which some pod refuses eviction.
func unpinning(s *model.Snapshot) string {
	lines := map[string]bool{}
	for pod := range s.Work() {
		if key := pod.Shape.Guards.Pinned; key != "" {
			lines[key+": null"] = true
		}
		if pod.ProtectedUntil.After(s.Now) {
			lines["karpenter.sh/do-not-disrupt: null"] = true
		}
	}
	return "{" + strings.Join(slices.Sorted(maps.Keys(lines)), ", ") + "}"
}

// Liftable reports whether there is a lever for a blocker's reason.
func Liftable(reason model.Reason) bool {
	return slices.ContainsFunc(protections, func(p protection) bool { return p.reason == reason })
}

// Responsible names, for each reason, the workloads or other objects that keep nodes for it. Those that keep the most come first.
func Responsible(s *model.Snapshot, plan *model.Plan) map[model.Reason][]string {
	nodes := map[string]*model.Node{}
	for _, node := range s.Nodes {
		nodes[node.Name] = node
	}
	counts := map[model.Reason]map[string]int{}
	for _, keep := range plan.Keep {
		for _, blocker := range keep.Blockers {
			object := blocker.Object
			name, isPod := strings.CutPrefix(object, "pod/")
			pods := nodes[keep.Node].Pods
			if i := slices.IndexFunc(pods, func(pod *model.Pod) bool { return isPod && pod.Name == name }); i >= 0 {
				object = pods[i].Subject()
			}
			if counts[blocker.Reason] == nil {
				counts[blocker.Reason] = map[string]int{}
			}
			counts[blocker.Reason][object]++
		}
	}
	names := map[model.Reason][]string{}
	for reason, objects := range counts {
		names[reason] = byWeight(objects)
	}
	return names
}

// heldBy names the workloads that a plan starts or moves, and that a rule of placement would have looked after.
func heldBy(reason model.Reason, s *model.Snapshot, plan *model.Plan) []string {
	placed := plan.Destinations()
	counts := map[string]int{}
	homes := map[string]map[string]bool{}
	for pod := range s.Work() {
		if placed[pod.Name] == "" {
			continue
		}
		if reason == model.WorkloadGathered || hasSoftRule(pod.Shape) {
			counts[pod.Subject()]++
		}
		if homes[pod.Subject()] == nil {
			homes[pod.Subject()] = map[string]bool{}
		}
		homes[pod.Subject()][placed[pod.Name]] = true
	}
	return slices.DeleteFunc(byWeight(counts), func(workload string) bool {
		return reason == model.WorkloadGathered && len(homes[workload]) == counts[workload]
	})
}

func hasSoftRule(shape *model.Shape) bool {
	soft := func(rule model.PodRule) bool { return rule.Soft }
	return len(shape.Preferences) > 0 || shape.MemoryLimit > shape.Requests[model.Memory] ||
		slices.ContainsFunc(shape.Affinity, soft) || slices.ContainsFunc(shape.AntiAffinity, soft) ||
		slices.ContainsFunc(shape.Spreads, func(spread model.Spread) bool { return spread.Soft })
}
