package market

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

func marketRequiring(r v1alpha1.Requirement) *Market {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.NodePoolSpec{Requirements: []v1alpha1.Requirement{r}}}
	return New(Input{Pools: []*v1alpha1.NodePool{pool}, Types: map[string][]cloud.MachineType{"p": catalog}})
}

func TestANamespaceThatNamesManyValuesCrowdsOutNoOther(t *testing.T) {
	pod := func(namespace, value string) *model.Pod {
		rule := model.NodeRule{Terms: []model.Selector{{{Key: "team", Operator: model.In, Values: []string{value}}}}}
		return &model.Pod{Shape: &model.Shape{Namespace: namespace, NodeRules: []model.NodeRule{rule}}}
	}
	var pending []*model.Pod
	for i := range 60_000 {
		pending = append(pending, pod("noisy", fmt.Sprint("a", i)))
	}
	m := marketRequiring(v1alpha1.Requirement{Key: "team", Operator: corev1.NodeSelectorOpExists})
	offerings := m.For(&model.Cluster{Pending: append(pending, pod("quiet", "z"))}).Supply(time.Time{}).Offerings
	if len(offerings) > mostOfferings || !slices.ContainsFunc(offerings, func(o *model.Offering) bool { return o.Labels["team"] == "z" }) {
		t.Errorf("%d offerings, which may lack the quiet namespace's value", len(offerings))
	}
}

func TestAPoolChoosesNoValueForALabelThatDescribesAMachine(t *testing.T) {
	for _, key := range []string{"karpenter.k8s.aws/instance-family", "eks.amazonaws.com/capacityType", "topology.kubernetes.io/region"} {
		if marketRequiring(v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"x"}}).Problem("p") == nil {
			t.Errorf("a pool makes up %s", key)
		}
	}
}
