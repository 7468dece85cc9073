package verify

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
)

// holds says why a machine with a resident load cannot take the work, or returns nil. As in
// kube-scheduler, a resource that is overdrawn already matters only to pods that ask for it.
func holds(m *model.Machine, resident, arriving *load, work []batch) *Fault {
	for _, a := range arriving.amounts {
		if used, has := arriving.on(m, a.name)+resident.on(m, a.name), m.Allocatable.Supply(a.name); used > has {
			return &Fault{Kind: Resources, Detail: fmt.Sprintf("the pods need %s of %s", a.name.Format(used), a.name.Format(has))}
		}
	}
	if clash(arriving.ports, resident.ports) {
		return &Fault{Kind: Port, Detail: "a host port of a new pod is taken"}
	}
	for _, b := range work {
		if rule := brokenRule(b.pod.Shape, m, true); rule != nil {
			return &Fault{Kind: NodeRule, Detail: fmt.Sprintf("the %s of pod %s does not hold", rule.Source, b.pod.Name)}
		}
		if taint := untolerated(b.pod.Shape, m); taint != nil {
			return &Fault{Kind: Taint, Detail: fmt.Sprintf("pod %s does not tolerate %s", b.pod.Name, taint.Key)}
		}
	}
	return nil
}

func clash(these, those []model.Port) bool {
	everywhere := func(p model.Port) bool { return p.IP == "" || p.IP == "0.0.0.0" }
	for _, a := range these {
		for _, b := range those {
			if a.Number == b.Number && a.Protocol == b.Protocol && (a.IP == b.IP || everywhere(a) || everywhere(b)) {
				return true
			}
		}
	}
	return false
}

var cordon = model.Taint{Key: model.TaintUnschedulable, Effect: model.NoSchedule}

func tolerates(shape *model.Shape, taint model.Taint) bool {
	return slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) })
}

func untolerated(shape *model.Shape, m *model.Machine) *model.Taint {
	for i, taint := range m.Taints {
		if taint.Effect != model.PreferNoSchedule && !tolerates(shape, taint) {
			return &m.Taints[i]
		}
	}
	return nil
}

func brokenRule(shape *model.Shape, m *model.Machine, withVolumes bool) *model.NodeRule {
	for i, rule := range shape.NodeRules {
		if rule.Volume && !withVolumes {
			continue
		}
		if !slices.ContainsFunc(rule.Terms, func(term model.Selector) bool { return meets(m, term, false) }) {
			return &shape.NodeRules[i]
		}
	}
	return nil
}

// meets takes perhaps as the answer to a requirement on a value that is not known yet.
func meets(m *model.Machine, term model.Selector, perhaps bool) bool {
	for _, r := range term {
		var ok bool
		switch {
		case slices.Contains(m.Uncertain, r.Key):
			ok = r.Operator == model.Exists || perhaps && r.Operator != model.DoesNotExist
		case r.OtherKey != "" && slices.Contains(m.Uncertain, r.OtherKey):
			ok = perhaps
		case unnamed(m, r.Key):
			ok = r.Matches(model.Labels{r.Key: "\x00"})
		default:
			ok = r.Matches(m.Labels)
		}
		if !ok {
			return false
		}
	}
	return true
}

// unique reports whether every machine has a value of its own for a label, once it has joined.
func unique(key string) bool { return key == model.LabelHostname || key == model.LabelNodeName }

// unnamed reports whether the machine has yet to join and get such a value. One that has joined
// without a hostname label simply lacks it.
func unnamed(m *model.Machine, key string) bool {
	return unique(key) && m.Labels[key] == "" && m.Labels[model.LabelNodeName] == ""
}
