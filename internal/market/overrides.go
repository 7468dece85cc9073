package market

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// override is one of a valid pool's, compiled.
type override struct {
	selector model.Selector
	// reprice is nil if the override leaves the price alone.
	reprice   func(list float64) float64
	resources model.Resources
}

func overridesOf(spec *v1alpha1.NodePoolSpec) []override {
	var out []override
	for _, o := range spec.Overrides {
		compiled := override{selector: selectorOf(o.Requirements), resources: Resources(o.Resources)}
		if o.Price != nil {
			compiled.reprice = func(float64) float64 { return o.Price.AsApproximateFloat64() }
		} else if o.PriceAdjustment != "" {
			compiled.reprice, _ = parseAdjustment(o.PriceAdjustment) // The pool is valid.
		}
		out = append(out, compiled)
	}
	return out
}

var adjustment = regexp.MustCompile(`^[-+][0-9]{0,9}\.?[0-9]{1,9}%?$`)

func parseAdjustment(text string) (func(float64) float64, error) {
	if !adjustment.MatchString(text) {
		return nil, errors.New("must be an amount or a percentage with its sign, such as +0.05 or -30%")
	}
	number, percent := strings.CutSuffix(text, "%")
	change, err := strconv.ParseFloat(number, 64)
	return func(list float64) float64 {
		if percent {
			return math.Max(0, list*(1+change/100))
		}
		return math.Max(0, list+change)
	}, err
}

// repricing returns the index of the override that prices a machine with these labels, or -1. The first counts.
func (p *pool) repricing(labels model.Labels) int {
	return slices.IndexFunc(p.overrides, func(o override) bool { return o.reprice != nil && o.selector.Matches(labels) })
}

// statesPrice reports whether an override gives a machine a price that owes nothing to a catalog.
func (p *pool) statesPrice(labels model.Labels) bool {
	i := p.repricing(labels)
	return i >= 0 && p.Spec.Overrides[i].Price != nil
}

// addResources gives a machine those of the overrides that match it. For each resource, the first that has it counts.
func (p *pool) addResources(machine *model.Machine) {
	var extra model.Resources
	for _, o := range slices.Backward(p.overrides) {
		if len(o.resources) > 0 && o.selector.Matches(machine.Labels) {
			extra = merged(extra, o.resources)
		}
	}
	if extra == nil {
		return
	}
	size := merged(machine.Allocatable, nil)
	for name, amount := range extra {
		// The kubelet takes huge pages out of the memory that pods can have.
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			size[model.Memory] = max(0, size[model.Memory]-amount+size[name])
		}
	}
	maps.Copy(size, extra)
	machine.Allocatable = size
}

// labelsAsSold returns a node's labels with those that its offering would have, by which overrides pick machines.
func (p *pool) labelsAsSold(n *model.Node) model.Labels {
	if len(p.overrides) == 0 {
		return n.Labels
	}
	sold := model.Machine{
		InstanceType: n.InstanceType, Group: n.Group, Zone: n.Zone, CapacityType: n.CapacityType, Labels: model.Labels{model.LabelOS: "linux"},
	}
	var fromCloud map[string]string
	if t := p.types[n.InstanceType]; t != nil {
		fromCloud = t.Labels
	}
	p.overlay(&sold, merged(fromCloud, n.Labels))
	labelSale(&sold)
	return sold.Labels
}

func (c *checker) overrides(at *field.Path, overrides []v1alpha1.Override) {
	for i, o := range overrides {
		at := at.Index(i)
		c.requirements(at.Child("requirements"), o.Requirements)
		for k, r := range o.Requirements {
			c.require(r.MinValues == 0, at.Child("requirements").Index(k).Child("minValues"), r.MinValues, "is only for the pool's own requirements")
		}
		c.require(o.Price != nil || o.PriceAdjustment != "" || len(o.Resources) > 0, at, field.OmitValueType{}, "needs price, priceAdjustment or resources")
		c.require(o.Price == nil || o.PriceAdjustment == "", at, field.OmitValueType{}, "takes price or priceAdjustment, not both")
		c.quantity(at.Child("price"), o.Price)
		if o.PriceAdjustment != "" {
			_, err := parseAdjustment(o.PriceAdjustment)
			c.failure(at.Child("priceAdjustment"), o.PriceAdjustment, err)
		}
		c.resources(at.Child("resources"), o.Resources)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods} {
			_, set := o.Resources[name]
			c.require(!set, at.Child("resources"), name, "comes from the machine itself")
		}
	}
}
