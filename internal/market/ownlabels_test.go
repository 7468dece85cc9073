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

func marketRequiring(r ...v1alpha1.Requirement) *Market {
	pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.NodePoolSpec{Requirements: r}}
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
	offerings := m.For(&model.Cluster{Pending: append(pending, pod("quiet", "z"))}, time.Time{}).Supply(time.Time{}).Offerings
	if len(offerings) > mostOfferings || !slices.ContainsFunc(offerings, func(o *model.Offering) bool { return o.Labels["team"] == "z" }) {
		t.Errorf("%d offerings, which may lack the quiet namespace's value", len(offerings))
	}
}

func TestOnlyTheChoicesThatAreWantedAreOffered(t *testing.T) {
	m := marketRequiring(v1alpha1.Requirement{Key: "team", Operator: corev1.NodeSelectorOpExists},
		v1alpha1.Requirement{Key: "tier", Operator: corev1.NodeSelectorOpIn, Values: []string{"dev", "test", "prod"}})
	is := func(key, value string) model.Requirement {
		return model.Requirement{Key: key, Operator: model.In, Values: []string{value}}
	}
	either := model.NodeRule{Terms: []model.Selector{{is("team", "a"), is("tier", "prod")}, {is("team", "b"), is("tier", "nowhere")}}}
	spread := &model.Shape{NodeRules: []model.NodeRule{{Terms: []model.Selector{{is("team", "c")}}}}, Spreads: []model.Spread{{TopologyKey: "tier"}}}
	cluster := &model.Cluster{
		Pending: []*model.Pod{{Shape: &model.Shape{NodeRules: []model.NodeRule{either}}}, {Shape: spread}, {Shape: &model.Shape{}}},
		Nodes:   []*model.Node{{Machine: model.Machine{Pool: "p", Labels: model.Labels{"team": "d", "tier": "test"}}}},
	}
	var offered []string
	for _, o := range m.For(cluster, time.Time{}).Supply(time.Time{}).Offerings {
		offered = append(offered, o.Chosen.Spelled())
	}
	equal(t, slices.Compact(offered), []string{
		"team=default,tier=dev", "team=a,tier=prod", "team=c,tier=dev", "team=c,tier=prod", "team=c,tier=test", "team=d,tier=test",
	})
}

func TestEveryNodeGetsItsTurnAndOneThatIsDueAlways(t *testing.T) {
	p := marketRequiring(v1alpha1.Requirement{Key: "team", Operator: corev1.NodeSelectorOpExists}).pools[0]
	p.perChoice = mostOfferings / 10
	var cluster model.Cluster
	for i := range 50 {
		cluster.Nodes = append(cluster.Nodes, &model.Node{State: model.Ready, Machine: model.Machine{Pool: "p", Labels: model.Labels{"team": fmt.Sprint("t", i)}}})
	}
	cluster.Nodes[49].Due = model.Expired
	const turns = 7
	offered := map[string]int{}
	for turn := range turns {
		for _, choice := range p.wanted(&cluster, time.Unix(0, 0).Add(time.Duration(turn)*turnLasts)).Choices {
			offered[choice["team"]]++
		}
	}
	equal(t, []int{len(offered), offered["t49"]}, []int{50, turns})
}

func TestAPoolChoosesNoValueForALabelThatDescribesAMachine(t *testing.T) {
	for _, key := range []string{"karpenter.k8s.aws/instance-family", "eks.amazonaws.com/capacityType", "topology.kubernetes.io/region"} {
		if marketRequiring(v1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{"x"}}).Problem("p") == nil {
			t.Errorf("a pool makes up %s", key)
		}
	}
}
