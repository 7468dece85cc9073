package translate

import (
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

var (
	inPool    = model.Requirement{Key: model.LabelPool, Operator: model.Exists}
	notInPool = model.Requirement{Key: model.LabelPool, Operator: model.DoesNotExist}
)

// withAliases widens a term for labels that a machine gets only after it boots, from the kubelet
// or a CSI driver. A pool's machine is judged by the well-known labels that those will repeat;
// any other node is judged by what it has, exactly as the scheduler does.
//
// A driver may spell zones in its own way, so its label decides on any machine that is known to have it.
func withAliases(term model.Selector) []model.Selector {
	if !slices.ContainsFunc(term, isAlias) {
		return []model.Selector{term}
	}
	terms := beforeDriver(term)
	// The term as written would hold on any machine that lacks the label yet.
	negated := slices.ContainsFunc(term, func(r model.Requirement) bool {
		return isAlias(r) && (r.Operator == model.NotIn || r.Operator == model.DoesNotExist)
	})
	if slices.ContainsFunc(term, ofDriver) && (negated || slices.ContainsFunc(term, isDeprecated)) {
		terms = append(terms, afterDriver(term))
	}
	if negated {
		term = append(term, notInPool)
	}
	return append(terms, term)
}

func isAlias(r model.Requirement) bool { return model.StandardKey(r.Key) != r.Key }

func isDeprecated(r model.Requirement) bool {
	return isAlias(r) && strings.Contains(r.Key, "beta.kubernetes.io/")
}

func ofDriver(r model.Requirement) bool { return isAlias(r) && !isDeprecated(r) }

// faultDomain is the well-known zone label of an Azure machine that is in no zone. Its driver's label is empty.
const faultDomain = "0"

// beforeDriver returns the terms for a pool's machine that has no labels of a CSI driver yet.
// To a driver, the empty zone is that of a machine which has none.
func beforeDriver(term model.Selector) []model.Selector {
	labelled := make(model.Selector, len(term))
	unlabelled := make(model.Selector, len(term))
	conditions := model.Selector{inPool}
	zoneless := false
	for i, r := range term {
		labelled[i] = r
		labelled[i].Key = model.StandardKey(r.Key)
		unlabelled[i] = labelled[i]
		if !ofDriver(r) {
			continue
		}
		conditions = append(conditions, model.Requirement{Key: r.Key, Operator: model.DoesNotExist})
		if labelled[i].Key != model.LabelZone || !slices.Contains(r.Values, "") {
			continue
		}
		labelled[i].Values = append(slices.Clone(r.Values), faultDomain)
		if r.Operator == model.In {
			unlabelled[i] = model.Requirement{Key: model.LabelZone, Operator: model.DoesNotExist}
			zoneless = true
		} else {
			conditions = append(conditions, model.Requirement{Key: model.LabelZone, Operator: model.Exists})
		}
	}
	terms := []model.Selector{slices.Concat(labelled, conditions)}
	if zoneless {
		terms = append(terms, slices.Concat(unlabelled, conditions))
	}
	return terms
}

// afterDriver returns the term for a pool's machine that has a CSI driver's labels, and may lack deprecated ones.
func afterDriver(term model.Selector) model.Selector {
	after := append(slices.Clone(term), inPool)
	for i, r := range term {
		if ofDriver(r) {
			after = append(after, model.Requirement{Key: r.Key, Operator: model.Exists})
		} else {
			after[i].Key = model.StandardKey(r.Key)
		}
	}
	return after
}
