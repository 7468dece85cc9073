package market

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// maxCount bounds every number of nodes or pods that a document can ask for.
const maxCount = 100_000

// Validate checks a pool, and names each field that is wrong. It holds a file to all that the
// CRD demands of a custom resource, and to what a schema cannot say.
func Validate(pool *v1alpha1.NodePool) error {
	var c checker
	name := field.NewPath("metadata", "name")
	c.messages(name, pool.Name, validation.IsDNS1123Subdomain(pool.Name))
	c.require(len(pool.Name) <= validation.LabelValueMaxLength, name, pool.Name, "must be at most 63 characters")

	spec := &pool.Spec
	at := field.NewPath("spec")
	if ref := spec.NodeClassRef; ref != nil {
		c.require(ref.Kind != "" && ref.Name != "", at.Child("nodeClassRef"), *ref, "needs a kind and a name")
	}
	c.requirements(at.Child("requirements"), spec.Requirements)
	c.labels(at.Child("labels"), spec.Labels)
	c.annotations(at.Child("annotations"), spec)
	c.overrides(at.Child("overrides"), spec.Overrides)
	c.taints(at.Child("taints"), spec.Taints)
	c.taints(at.Child("startupTaints"), spec.StartupTaints)
	c.require(spec.Weight >= 0, at.Child("weight"), spec.Weight, "must not be negative")
	if nodes := spec.Limits.Nodes; nodes != nil {
		c.require(*nodes >= 0, at.Child("limits", "nodes"), *nodes, "must not be negative")
	}
	c.quantity(at.Child("limits", "hourlyCost"), spec.Limits.HourlyCost)
	c.resources(at.Child("limits", "resources"), spec.Limits.Resources)
	c.quantity(at.Child("price", "perNode"), spec.Price.PerNode)
	discount := spec.Price.DiscountPercent
	c.require(discount >= 0 && discount <= 100, at.Child("price", "discountPercent"), discount, "must be from 0 to 100")
	c.count(at.Child("spot", "onDemandFloor"), spec.Spot.OnDemandFloor)
	c.count(at.Child("spot", "minTypes"), spec.Spot.MinTypes)
	if percent := spec.Spot.MaxMarketPercent; percent != nil {
		c.require(*percent >= 1 && *percent <= 100, at.Child("spot", "maxMarketPercent"), *percent, "must be from 1 to 100")
	}
	c.oneOf(at.Child("placement", "softRules"), spec.Placement.SoftRules, v1alpha1.KeepSoftRules, v1alpha1.IgnoreSoftRules)
	c.oneOf(at.Child("placement", "gathering"), spec.Placement.Gathering, v1alpha1.AvoidGathering, v1alpha1.AllowGathering)
	c.oneOf(at.Child("placement", "specialTypes"), spec.Placement.SpecialTypes, v1alpha1.LastResort, v1alpha1.Compete)
	c.spareCapacity(at, spec)
	c.groups(at.Child("groups"), &spec.Groups)
	c.disruption(at.Child("disruption"), &spec.Disruption)
	c.nomad(at, spec)
	return c.errs.ToAggregate()
}

// checker gathers every fault of a document, so that one run shows them all.
type checker struct{ errs field.ErrorList }

func (c *checker) require(ok bool, at *field.Path, value any, detail string) {
	if !ok {
		c.errs = append(c.errs, field.Invalid(at, value, detail))
	}
}

func (c *checker) messages(at *field.Path, value string, messages []string) {
	for _, message := range messages {
		c.require(false, at, value, message)
	}
}

func (c *checker) failure(at *field.Path, value string, err error) {
	if err != nil {
		c.require(false, at, value, err.Error())
	}
}

// oneOf accepts an empty value, which stands for the default.
func (c *checker) oneOf(at *field.Path, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		c.errs = append(c.errs, field.NotSupported(at, value, allowed))
	}
}

func (c *checker) count(at *field.Path, n int32) {
	c.require(n >= 0 && n <= maxCount, at, n, "must be from 0 to 100000")
}

func (c *checker) quantity(at *field.Path, q *resource.Quantity) {
	if q != nil {
		c.require(q.Sign() >= 0 && q.AsApproximateFloat64() < 1e20, at, q.String(), "must be from 0 to 100E")
	}
}

func (c *checker) duration(at *field.Path, d *v1alpha1.Duration) {
	if d != nil {
		c.require(d.Duration.Duration >= 0, at, d.Duration.Duration.String(), "must not be negative")
	}
}

var standardResource = regexp.MustCompile(`^(cpu|memory|ephemeral-storage|pods|hugepages-.+|attachable-volumes-.+|.+/.+)$`)

func (c *checker) resources(at *field.Path, list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		// A limit on a misspelt resource would limit nothing.
		c.require(standardResource.MatchString(string(name)), at, name,
			"must be cpu, memory, ephemeral-storage, pods, hugepages-SIZE, or a name with a domain such as nvidia.com/gpu")
		c.quantity(at.Key(string(name)), new(list[name]))
	}
}

func (c *checker) requirements(at *field.Path, requirements []v1alpha1.Requirement) {
	for i, r := range requirements {
		c.require(r.Key != model.LabelHostname, at.Index(i).Child("key"), r.Key, "is not known before a machine is bought")
		c.require(r.MinValues >= 0 && r.MinValues <= 50, at.Index(i).Child("minValues"), r.MinValues, "must be from 1 to 50")
		listed := r.Operator != corev1.NodeSelectorOpIn || len(r.Values) >= int(r.MinValues)
		c.require(listed, at.Index(i).Child("minValues"), r.MinValues, "is more than the values listed")
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: r.Key, Operator: r.Operator, Values: r.Values}}}
		if _, err := nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}); err != nil {
			c.require(false, at.Index(i), r.Key, libraryPath.ReplaceAllString(err.Error(), ""))
		}
	}
}

var libraryPath = regexp.MustCompile(`nodeSelectorTerms\[0]\.matchExpressions\[0]\.?`)

// ownLabels say what a machine is, so a document cannot set them.
var ownLabels = []string{
	model.LabelHostname, model.LabelArch, model.LabelZone, model.LabelInstanceType,
	model.LabelPool, model.LabelGroup, model.LabelCapacityType, model.LabelKarpenterCapacityType,
}

func (c *checker) labels(at *field.Path, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		c.errs = append(c.errs, metavalidation.ValidateLabels(map[string]string{key: labels[key]}, at)...)
		c.require(!slices.Contains(ownLabels, key), at, key, "comes from the machine itself; to choose machines by it, use a requirement")
	}
}

func (c *checker) annotations(at *field.Path, spec *v1alpha1.NodePoolSpec) {
	c.errs = append(c.errs, apivalidation.ValidateAnnotations(spec.Annotations, at)...)
	c.require(len(spec.Annotations) == 0 || spec.Nomad == nil, at, field.OmitValueType{}, "are for Kubernetes; a Nomad client has none")
	for _, key := range slices.Sorted(maps.Keys(spec.Annotations)) {
		c.require(!strings.HasPrefix(key, "neap.dev/"), at, key, "is Neap's own to set")
	}
}

func (c *checker) taints(at *field.Path, taints []v1alpha1.Taint) {
	for i, t := range taints {
		c.errs = append(c.errs, metavalidation.ValidateLabelName(t.Key, at.Index(i).Child("key"))...)
		c.messages(at.Index(i).Child("value"), t.Value, validation.IsValidLabelValue(t.Value))
		c.require(t.Effect != "", at.Index(i).Child("effect"), "", "is required")
		c.oneOf(at.Index(i).Child("effect"), string(t.Effect), "NoSchedule", "PreferNoSchedule", "NoExecute")
		repeated := slices.ContainsFunc(taints[:i], func(u v1alpha1.Taint) bool { return u.Key == t.Key && u.Effect == t.Effect })
		c.require(!repeated, at.Index(i), t.Key, "repeats an earlier key and effect")
	}
}

func (c *checker) window(at *field.Path, w v1alpha1.Window) {
	if w.Schedule == "" {
		c.require(w.Duration == nil && w.TimeZone == "", at.Child("schedule"), "", "is required with duration or timeZone")
		return
	}
	_, err := parseSchedule(w)
	c.failure(at.Child("schedule"), w.Schedule, err)
	c.require(durationOr(w.Duration, 0) > 0, at.Child("duration"), durationOr(w.Duration, 0).String(), "must be above 0 with a schedule")
}

func (c *checker) spareCapacity(at *field.Path, spec *v1alpha1.NodePoolSpec) {
	if n := spec.Replicas; n != nil {
		c.count(at.Child("replicas"), *n)
		c.require(len(spec.Floors) == 0 && len(headroom(spec.Headroom)) == 0, at.Child("replicas"), *n, "a pool of fixed size takes no floors or headroom")
	}
	for i, floor := range spec.Floors {
		c.count(at.Child("floors").Index(i).Child("nodes"), floor.Nodes)
		c.window(at.Child("floors").Index(i), floor.Window)
	}
	at = at.Child("headroom")
	c.resources(at.Child("resources"), spec.Headroom.Resources)
	for i, pods := range spec.Headroom.Pods {
		c.require(pods.Count >= 1, at.Child("pods").Index(i).Child("count"), pods.Count, "must be at least 1")
		c.resources(at.Child("pods").Index(i).Child("requests"), pods.Requests)
	}
	pieces := 0
	for _, h := range headroom(spec.Headroom) {
		pieces += h.Count
	}
	c.require(pieces <= maxCount, at, pieces, "must come to at most 100000 pods")
}

func (c *checker) groups(at *field.Path, groups *v1alpha1.Groups) {
	patterns := func(at *field.Path, patterns []string) {
		for i, pattern := range patterns {
			_, err := regexp.Compile(pattern)
			c.failure(at.Index(i), pattern, err)
		}
	}
	patterns(at.Child("match"), groups.Match)
	for i, rule := range groups.Priorities {
		patterns(at.Child("priorities").Index(i).Child("match"), rule.Match)
	}
	if auto := groups.AutoProvision; auto != nil {
		c.count(at.Child("autoProvision", "maxGroups"), auto.MaxGroups)
		c.count(at.Child("autoProvision", "maxSize"), auto.MaxSize)
		c.resources(at.Child("autoProvision", "extraResources"), auto.ExtraResources)
	}
}

func (c *checker) disruption(at *field.Path, d *v1alpha1.Disruption) {
	c.oneOf(at.Child("consolidation"), d.Consolidation, string(model.WhenEmptyOrUnderutilized), string(model.WhenEmpty), string(model.Never))
	c.duration(at.Child("consolidateAfter"), d.ConsolidateAfter)
	c.duration(at.Child("expireAfter"), d.ExpireAfter)
	c.duration(at.Child("terminationGracePeriod"), d.TerminationGracePeriod)
	c.duration(at.Child("drain", "loadBalancerDelay"), d.Drain.LoadBalancerDelay)
	deadline := durationOr(d.Drain.Deadline, DefaultDrainDeadline)
	c.require(deadline > 0, at.Child("drain", "deadline"), deadline.String(), "must be above 0")
	c.oneOf(at.Child("drain", "onDeadline"), d.Drain.OnDeadline, "Undo", "Force")
	perReplica := ptr.Deref(d.EvictionsPerDay.PerReplica, 0)
	lone := ptr.Deref(d.EvictionsPerDay.LoneReplica, 0)
	c.require(perReplica >= 0, at.Child("evictionsPerDay", "perReplica"), perReplica, "must not be negative")
	c.require(lone >= 0, at.Child("evictionsPerDay", "loneReplica"), lone, "must not be negative")
	for i, b := range d.Budgets {
		at := at.Child("budgets").Index(i)
		c.window(at, b.Window)
		c.require(b.Nodes != nil || b.PerHour != nil, at, field.OmitValueType{}, "needs nodes or perHour")
		c.share(at.Child("nodes"), b.Nodes)
		c.share(at.Child("perHour"), b.PerHour)
		for j, reason := range b.Reasons {
			c.require(reason != "", at.Child("reasons").Index(j), "", "must not be empty")
			c.oneOf(at.Child("reasons").Index(j), reason,
				string(model.Empty), string(model.Underutilized), string(model.Drifted), string(model.Expired), string(model.Retired))
		}
	}
}

func (c *checker) share(at *field.Path, value *intstr.IntOrString) {
	_, err := share(value)
	c.failure(at, value.String(), err)
}

// doubtCapacityTypes warns of what the CRD refuses. A pool that was stored with such a value still buys by its others.
func (m *Market) doubtCapacityTypes(p *pool) {
	known := []model.CapacityType{model.OnDemand, model.Spot, model.Reserved}
	for _, r := range p.selector {
		for _, value := range r.Values {
			if (r.Key == model.LabelCapacityType || r.Key == model.LabelKarpenterCapacityType) && !slices.Contains(known, model.CapacityType(value)) {
				m.warnings = append(m.warnings, fmt.Sprintf("NodePool %s: %q matches nothing; a capacity type is on-demand, spot or reserved", p.Name, value))
			}
		}
	}
}
