package kube

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// nodeA is testNode("a") as the engine names it.
var nodeA = &model.Node{Name: "a", UID: "uid-a"}

// obstacles lists what keeps pods or traffic off the stored node a.
func obstacles(s *apiServer) string {
	node := stored[corev1.Node](s, "nodes/a")
	var found []string
	if node.Spec.Unschedulable {
		found = append(found, "cordon")
	}
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
		found = append(found, "excluded")
	}
	for _, taint := range node.Spec.Taints {
		found = append(found, taint.Key)
	}
	return strings.Join(found, " ")
}

func editNodeA(s *apiServer, edit func(*corev1.Node)) {
	node := stored[corev1.Node](s, "nodes/a")
	edit(node)
	s.put("nodes", node)
}

// credit records a field as kubectl's.
func credit(node *corev1.Node, field string) {
	node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:` + field + `":{}}`)}}}
}

func TestEachMarkReplacesAnyOther(t *testing.T) {
	marks := map[model.Mark]string{
		model.Open: "", model.Held: "cordon", model.Closed: "cordon",
		model.Earmarked: translate.TaintEarmarked, model.Discouraged: translate.TaintDiscouraged,
	}
	for first := range marks {
		for second, want := range marks {
			s := newAPIServer(t)
			s.put("nodes", testNode("a"))
			c := s.cluster()
			expect.Must(t, c.Mark(t.Context(), nodeA, first))
			writes := len(s.writes)
			expect.Must(t, c.Mark(t.Context(), nodeA, second))
			read, err := c.ReadNode(t.Context(), nodeA)
			expect.Must(t, err)
			if got := obstacles(s); got != want || read.Mark != second || read.Cordoned || len(read.Taints) > 0 {
				t.Errorf("%q after %q: the node has %q, want %q, and reads as %+v", second, first, got, want, read)
			}
			if wrote := len(s.writes) > writes; wrote != (first != second) {
				t.Errorf("%q after %q: the writes are %v", second, first, s.writes)
			}
		}
	}
}

func TestOpeningLeavesWhatOthersHaveSet(t *testing.T) {
	cordon := func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		credit(node, "unschedulable")
	}
	exclude := func(node *corev1.Node) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "maintenance")
		credit(node, corev1.LabelNodeExcludeBalancers)
	}
	nothing := func(*corev1.Node) {}
	for name, test := range map[string]struct {
		before, during func(*corev1.Node)
		want           string
	}{
		"nothing":                       {nothing, nothing, ""},
		"an earlier cordon":             {cordon, nothing, "cordon"},
		"an earlier cordon, by nobody":  {func(node *corev1.Node) { node.Spec.Unschedulable = true }, nothing, "cordon"},
		"a cordon during the drain":     {nothing, cordon, "cordon"},
		"an earlier exclusion":          {exclude, nothing, "excluded"},
		"an exclusion during the drain": {nothing, exclude, "excluded"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newAPIServer(t)
			s.put("nodes", testNode("a"))
			editNodeA(s, test.before)
			expect.Must(t, s.cluster().Mark(t.Context(), nodeA, model.Closed))
			expect.Must(t, s.cluster().Withdraw(t.Context(), nodeA))
			if got := obstacles(s); got != "cordon excluded "+model.TaintDraining {
				t.Errorf("the withdrawn node has %q", got)
			}
			editNodeA(s, test.during)
			expect.Must(t, s.cluster().Mark(t.Context(), nodeA, model.Open))
			if got := obstacles(s); got != test.want {
				t.Errorf("the opened node has %q, want %q", got, test.want)
			}
		})
	}
}

func TestAMarkKeepsATaintThatRacedWithIt(t *testing.T) {
	s := newAPIServer(t)
	s.put("nodes", testNode("a"))
	s.before["PATCH nodes/a"] = func() {
		editNodeA(s, func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: "theirs"}} })
	}
	expect.Must(t, s.cluster().Mark(t.Context(), nodeA, model.Discouraged))
	if got := obstacles(s); got != "theirs "+translate.TaintDiscouraged {
		t.Errorf("the node has %q", got)
	}
}

func TestJoinLabelsAndLiftsTheJoiningTaintInOneWrite(t *testing.T) {
	s := newAPIServer(t)
	c := s.cluster()
	node := testNode("a")
	node.Spec.Taints = []corev1.Taint{{Key: c.JoinTaints()[0].Key}}
	s.put("nodes", node)
	expect.Must(t, c.Join(t.Context(), nodeA, model.Labels{"team": "shop", model.LabelNodeName: "planned"}, model.Labels{"owner": "shop"}, model.Held))
	labels := stored[corev1.Node](s, "nodes/a").Labels
	if got := obstacles(s); got != "cordon" || len(labels) != 1 || labels["team"] != "shop" || len(s.writes) != 1 {
		t.Errorf("after %v the node has %q and the labels %v", s.writes, got, labels)
	}
	if annotations := stored[corev1.Node](s, "nodes/a").Annotations; annotations["owner"] != "shop" {
		t.Errorf("the node has the annotations %v", annotations)
	}
}

func TestNoFinalizerIsAddedToANodeThatIsBeingDeleted(t *testing.T) {
	for deleted, want := range map[*metav1.Time]bool{nil: true, new(metav1.Now()): false} {
		s := newAPIServer(t)
		node := testNode("a")
		node.DeletionTimestamp = deleted
		s.put("nodes", node)
		expect.Must(t, s.cluster().SetFinalizer(t.Context(), nodeA, true))
		if got := stored[corev1.Node](s, "nodes/a").Finalizers; slices.Contains(got, translate.Finalizer) != want {
			t.Errorf("deleted at %v: the finalizers are %v", deleted, got)
		}
	}
}

func TestNoWriteReachesANamesake(t *testing.T) {
	s := newAPIServer(t)
	s.put("nodes", testNode("a"))
	s.put("pods", testPod("web", ""))
	c := s.cluster()
	ctx := t.Context()
	for _, node := range []*model.Node{{Name: "a", UID: "earlier"}, {Name: "deleted", UID: "earlier"}} {
		for call, err := range map[string]error{
			"Mark":         c.Mark(ctx, node, model.Closed),
			"Join":         c.Join(ctx, node, nil, nil, model.Held),
			"SetFinalizer": c.SetFinalizer(ctx, node, true),
			"Withdraw":     c.Withdraw(ctx, node),
			"Forget":       c.Forget(ctx, node, nil),
			"Admit":        c.Admit(ctx, &model.Pod{Name: "default/web", UID: "earlier"}, "i-1"),
		} {
			if !errors.Is(err, adapter.ErrGone) {
				t.Errorf("%s of %s gave %v", call, node.Name, err)
			}
		}
	}
	if len(s.writes) > 0 {
		t.Errorf("the writes are %v", s.writes)
	}
}
