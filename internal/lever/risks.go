package lever

import (
	"fmt"
	"slices"
	"strings"

	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// risk is a kind of machine that a pool buys only if it has opted in.
type risk struct {
	name    model.Reason
	subject string
	// optIn lets it in, as the last of its values.
	optIn model.Requirement
	has   func(*model.Machine) bool
	// withheld points to what keeps it from the pods of a pool.
	withheld func(*model.Pool) []*bool
}

var risks = []risk{
	{
		name: model.Arm64Lever, subject: "architecture",
		optIn:    model.Requirement{Key: model.LabelArch, Operator: model.In, Values: []string{model.DefaultArch, "arm64"}},
		has:      func(m *model.Machine) bool { return m.Labels[model.LabelArch] == "arm64" },
		withheld: func(p *model.Pool) []*bool { return []*bool{&p.ArchOnRequest, &p.KeepsArch} },
	},
	{
		name: model.SpotLever, subject: "capacity type",
		optIn: model.Requirement{
			Key: model.LabelCapacityType, Operator: model.In, Values: []string{string(model.Reserved), string(model.OnDemand), string(model.Spot)},
		},
		has:      func(m *model.Machine) bool { return m.CapacityType == model.Spot },
		withheld: func(p *model.Pool) []*bool { return []*bool{&p.SpotOnRequest} },
	},
}

func riskSteps(s *model.Snapshot, plan *model.Plan, from *market.Market) []Step {
	var steps []Step
	for _, r := range risks {
		if r.takenByAll(s) {
			continue
		}
		line := fmt.Sprintf("{key: %s, operator: In, values: [%s]}", r.optIn.Key, strings.Join(r.optIn.Values, ", "))
		steps = append(steps, Step{
			lever: model.Lever{Lever: r.name, Where: "each NodePool's spec.requirements, in the place of any entry on the " + r.subject, Configuration: line},
			base:  plan, taken: func() *model.Snapshot { return r.taken(s, from) }, affected: r.exposed, needs: r.has,
		})
	}
	return steps
}

// takenByAll reports whether every pool offers such machines to any pod already.
func (r risk) takenByAll(s *model.Snapshot) bool {
	offers := map[string]bool{}
	for _, o := range s.Offerings {
		offers[o.Pool] = offers[o.Pool] || r.has(&o.Machine)
	}
	return !slices.ContainsFunc(s.Pools, func(p *model.Pool) bool {
		return !offers[p.Name] || slices.ContainsFunc(r.withheld(p), func(withheld *bool) bool { return *withheld })
	})
}

func (r risk) taken(s *model.Snapshot, from *market.Market) *model.Snapshot {
	out := withPools(s, func(p *model.Pool) {
		for _, withheld := range r.withheld(p) {
			*withheld = false
		}
	})
	if from != nil {
		supply := from.Requiring(r.optIn).Supply(s.Now)
		out.Offerings = supply.Offerings
		out.Groups = supply.Groups
	}
	return out
}

// exposed names the workloads that have pods which a plan starts on such a machine, and which did not run on one.
func (r risk) exposed(s *model.Snapshot, plan *model.Plan) []string {
	pods := map[string]*model.Pod{}
	risky := map[string]bool{}
	for _, pod := range s.Pending {
		pods[pod.Name] = pod
	}
	for _, node := range s.Nodes {
		risky[node.Name] = r.has(&node.Machine)
		for _, pod := range node.Pods {
			if !risky[node.Name] {
				pods[pod.Name] = pod
			}
		}
	}
	sold := map[model.Key]bool{}
	for _, o := range s.Offerings {
		sold[o.Key()] = r.has(&o.Machine)
	}
	for _, launch := range plan.Launch {
		risky[launch.Name] = sold[launch.Key]
	}
	counts := map[string]int{}
	for name, destination := range plan.Destinations() {
		if pod := pods[name]; pod != nil && risky[destination] {
			counts[pod.Subject()]++
		}
	}
	return byWeight(counts)
}
