package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/supply"
)

// withLeastConsent returns an offer that the class could have by agreeing to one more risk or, failing that, to both.
func (q query) withLeastConsent() *supply.Offer {
	for risks := 1; risks <= 2; risks++ {
		v, o := q.filter(func(pr *supply.Profile) bool { return len(q.missingConsent(pr.Machine)) == risks })
		if v.stage == passed {
			return o
		}
	}
	return nil
}

// missingConsent lists the labels of a machine that the class would have to agree to.
func (q query) missingConsent(m *model.Machine) (keys []string) {
	if q.state.MissingConsent(q.class.Consent, m) == model.LabelArch {
		keys = append(keys, model.LabelArch)
	}
	if q.state.MissingConsent(q.class.Consent, &model.Machine{Pool: m.Pool, CapacityType: m.CapacityType}) != "" {
		keys = append(keys, model.LabelCapacityType)
	}
	return keys
}

// unagreed says what kind of machine an offer is that the class has not agreed to, and how to agree.
func (q query) unagreed(o *supply.Offer) (machines, remedy string) {
	keys := q.missingConsent(&o.Machine)
	var kinds []string
	if slices.Contains(keys, model.LabelArch) {
		kinds = append(kinds, cmp.Or(o.Labels[model.LabelArch], "mixed-architecture"))
	}
	if slices.Contains(keys, model.LabelCapacityType) {
		kinds = append(kinds, string(o.CapacityType))
	}
	return strings.Join(kinds, " "), "name " + strings.Join(keys, " and ") + " in the pool's requirements, or in the pod"
}

// lacksConsent says that only machines like an offer would do, to which the class has not agreed.
func (q query) lacksConsent(o *supply.Offer) verdict {
	machines, remedy := q.unagreed(o)
	return q.unfit(notAgreed, "only "+machines+" machines would do, and it has not asked for those", remedy)
}

// asAgreed returns the machine without what the class has not agreed to, so that a probe can find what else stands in the way.
func (q query) asAgreed(m *model.Machine) *model.Machine {
	if q.state.MissingConsent(q.class.Consent, m) == "" {
		return m
	}
	plain := *m
	plain.CapacityType = model.OnDemand
	plain.Labels = maps.Clone(m.Labels)
	delete(plain.Labels, model.LabelArch)
	plain.Uncertain = slices.DeleteFunc(slices.Clone(m.Uncertain), func(key string) bool { return key == model.LabelArch })
	return &plain
}
