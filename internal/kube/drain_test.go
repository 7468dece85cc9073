package kube

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

const evictWeb = "POST pods/default/web/eviction"

// webPod is testPod("web", "a") as the engine names it.
func webPod() *model.Pod {
	return &model.Pod{Name: "default/web", UID: "uid-web", Ready: true, Shape: &model.Shape{Namespace: "default", Owner: "deployment/default/web"}}
}

func summarize(outcome disrupt.Outcome, err error) string {
	var words []string
	for range outcome.Evicted {
		words = append(words, "evicted")
	}
	for range outcome.Surged {
		words = append(words, "surged")
	}
	for _, blocker := range outcome.Blockers {
		words = append(words, string(blocker.Reason), blocker.Object)
	}
	if err != nil {
		words = append(words, "error")
	}
	return strings.Join(words, " ")
}

func TestEvict(t *testing.T) {
	const refused = "EvictionRefused pod/default/web"
	for name, test := range map[string]struct {
		status                  int
		force, budget, namesake bool
		want                    string
	}{
		"allowed":                     {want: "evicted"},
		"held by a budget":            {status: http.StatusTooManyRequests, budget: true, want: "NotEnoughPdb poddisruptionbudget/default/all"},
		"under two budgets":           {status: http.StatusInternalServerError, budget: true, want: "NotEnoughPdb poddisruptionbudget/default/all"},
		"forbidden by a webhook":      {status: http.StatusForbidden, want: refused},
		"rejected by a webhook":       {status: http.StatusBadRequest, want: refused},
		"forced past a budget":        {status: http.StatusTooManyRequests, force: true, want: "evicted"},
		"an outage is no refusal":     {status: http.StatusServiceUnavailable, force: true, want: "error"},
		"gone already":                {status: http.StatusNotFound},
		"replaced by a namesake":      {namesake: true},
		"forced, and then a namesake": {status: http.StatusTooManyRequests, force: true, namesake: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newAPIServer(t)
			s.put("pods", testPod("web", "a"))
			s.refuse(evictWeb, test.status)
			c := s.cluster()
			if test.budget {
				budget := &policyv1.PodDisruptionBudget{ObjectMeta: named("default", "all")}
				budget.Spec.Selector = &metav1.LabelSelector{}
				c.mirror.setBudget(keyOf(budget), budget)
			}
			pod := webPod()
			if test.namesake {
				pod.UID = "earlier"
			}
			got := summarize(c.Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: []*model.Pod{pod}, Force: test.force}))
			stopped := stored[corev1.Pod](s, "pods/default/web") == nil
			if got != test.want || stopped != (test.want == "evicted") {
				t.Errorf("got %q after %v, want %q", got, s.writes, test.want)
			}
		})
	}
}

func TestOneFailedEvictionDoesNotStopTheRest(t *testing.T) {
	s := newAPIServer(t)
	s.put("pods", testPod("db", "a"))
	s.refuse(evictWeb, http.StatusServiceUnavailable)
	pods := []*model.Pod{webPod(), {Name: "default/db", UID: "uid-db"}}
	if got := summarize(s.cluster().Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: pods})); got != "evicted error" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheVolumesOfPodsThatLeftLinger(t *testing.T) {
	s := newAPIServer(t)
	node := testNode("a")
	for _, name := range []corev1.UniqueVolumeName{"kubernetes.io/csi/disk^left", "kubernetes.io/csi/disk^daemons", "kubernetes.io/iscsi/other"} {
		node.Status.VolumesAttached = append(node.Status.VolumesAttached, corev1.AttachedVolume{Name: name})
	}
	s.put("nodes", node)
	emptied := *nodeA
	emptied.Pods = []*model.Pod{{Shape: &model.Shape{Daemon: true, Volumes: []model.Volume{{Driver: "disk", ID: "daemons"}}}}}
	blockers, err := s.cluster().Lingering(t.Context(), &emptied)
	if got := summarize(disrupt.Outcome{Blockers: blockers}, err); got != "VolumeAttached volume/left" {
		t.Errorf("got %q", got)
	}
}

func TestUndrainRestoresServiceAndLeavesTheCordon(t *testing.T) {
	s := newAPIServer(t)
	s.put("nodes", testNode("a"))
	c := s.cluster()
	expect.Must(t, errors.Join(c.Mark(t.Context(), nodeA, model.Closed), c.Withdraw(t.Context(), nodeA), c.Undrain(t.Context(), nodeA)))
	if got := obstacles(s); got != "cordon" {
		t.Errorf("the node has %q", got)
	}
}

func TestForgetLiftsOnlyNeapsFinalizer(t *testing.T) {
	for _, theirs := range [][]string{nil, {"example.com/theirs"}} {
		s := newAPIServer(t)
		node := testNode("a")
		node.Finalizers = append([]string{translate.Finalizer}, theirs...)
		s.put("nodes", node)
		expect.Must(t, s.cluster().Forget(t.Context(), nodeA, nil))
		left := stored[corev1.Node](s, "nodes/a")
		if (left == nil) != (theirs == nil) || left != nil && !slices.Equal(left.Finalizers, theirs) {
			t.Errorf("beside %v, what is left is %+v", theirs, left)
		}
	}
}

func TestServes(t *testing.T) {
	for name, test := range map[string]struct {
		edit            func(*corev1.Pod)
		minReadySeconds int32
		want            bool
	}{
		"ready":                 {edit: func(*corev1.Pod) {}, want: true},
		"not ready long enough": {edit: func(*corev1.Pod) {}, minReadySeconds: 600},
		"ready long enough":     {edit: func(pod *corev1.Pod) { pod.Status.Conditions[0].LastTransitionTime = metav1.Unix(1, 0) }, minReadySeconds: 600, want: true},
		"unready":               {edit: func(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse }},
		"terminating":           {edit: func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) }},
		"a namesake":            {edit: func(pod *corev1.Pod) { pod.UID = "later" }},
		"gone":                  {edit: func(pod *corev1.Pod) { pod.Name = "other" }},
	} {
		s := newAPIServer(t)
		pod := testPod("web", "a")
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
		test.edit(pod)
		s.put("pods", pod)
		s.put("deployments", &appsv1.Deployment{ObjectMeta: named("default", "web"), Spec: appsv1.DeploymentSpec{MinReadySeconds: test.minReadySeconds}})
		if got, err := s.cluster().Serves(t.Context(), webPod()); got != test.want || err != nil {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}

func TestReplicas(t *testing.T) {
	s := newAPIServer(t)
	s.put("deployments", &appsv1.Deployment{ObjectMeta: named("default", "web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}})
	s.put("jobs", &batchv1.Job{
		ObjectMeta: named("default", "ending"),
		Spec:       batchv1.JobSpec{Parallelism: new(int32(5)), Completions: new(int32(10))},
		Status:     batchv1.JobStatus{Succeeded: 8},
	})
	s.refuse("GET replicasets/default/hidden", http.StatusForbidden)
	unsupported := fmt.Sprint(0, errors.ErrUnsupported)
	for workload, want := range map[string]string{
		"deployment/default/web":     "3 <nil>",
		"job/default/ending":         "2 <nil>",
		"statefulset/default/gone":   "0 <nil>",
		"deployment/default/guessed": unsupported,
		"replicaset/default/hidden":  unsupported,
		"rollout/default/web":        unsupported,
	} {
		if got := fmt.Sprint(s.cluster().Replicas(t.Context(), workload)); got != want {
			t.Errorf("%s: got %s, want %s", workload, got, want)
		}
	}
}
