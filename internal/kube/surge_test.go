package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

const awaitingSurge = "surged AwaitingSurge deployment/default/web"

// singleReplica serves node a, with the one pod of the Deployment web on it.
func singleReplica(t *testing.T) *apiServer {
	s := newAPIServer(t)
	s.put("nodes", testNode("a"))
	s.put("pods", testPod("web", "a"))
	s.put("deployments", &appsv1.Deployment{ObjectMeta: named("default", "web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}})
	return s
}

func editWeb(s *apiServer, edit func(*appsv1.Deployment)) {
	deployment := stored[appsv1.Deployment](s, "deployments/default/web")
	edit(deployment)
	s.put("deployments", deployment)
}

// reportAvailable acts as the Deployment's controller.
func reportAvailable(s *apiServer, replicas int32) {
	editWeb(s, func(d *appsv1.Deployment) {
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, AvailableReplicas: replicas}
	})
}

// expectSurge tries the eviction in a new process, as no surge may depend on memory.
func expectSurge(t *testing.T, s *apiServer, pod *model.Pod, want string) {
	t.Helper()
	c := s.cluster()
	expect.Must(t, c.Read(t.Context()))
	got := summarize(c.Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: []*model.Pod{pod}, Surge: true}))
	if got != want {
		t.Fatalf("the eviction gave %q, want %q", got, want)
	}
}

// expectScale takes the replicas, and the node that the label names.
func expectScale(t *testing.T, s *apiServer, replicas int32, node string) {
	t.Helper()
	d := stored[appsv1.Deployment](s, "deployments/default/web")
	if *d.Spec.Replicas != replicas || d.Labels[labelSurge] != node {
		t.Fatalf("the Deployment has %d replicas and the labels %v, want %d for %q", *d.Spec.Replicas, d.Labels, replicas, node)
	}
}

func TestASurgeEvictsOnlyOnceTheSecondPodIsAvailable(t *testing.T) {
	s := singleReplica(t)
	expectSurge(t, s, webPod(), awaitingSurge)
	expectScale(t, s, 2, nodeA.UID)

	// A status from before the surge says nothing of it.
	editWeb(s, func(d *appsv1.Deployment) { d.Status.AvailableReplicas = 2 })
	expectSurge(t, s, webPod(), awaitingSurge)
	reportAvailable(s, 1)
	expectSurge(t, s, webPod(), awaitingSurge)

	reportAvailable(s, 2)
	s.refuse(evictWeb, http.StatusTooManyRequests)
	expectSurge(t, s, webPod(), "EvictionRefused pod/default/web")
	expectScale(t, s, 2, nodeA.UID)

	s.refuse(evictWeb, 0)
	s.before[evictWeb] = func() { reportAvailable(s, 1) }
	expectSurge(t, s, webPod(), "evicted")
	expectScale(t, s, 1, "")
}

func TestASurgeLastsUntilTheDeploymentHasSeenTheEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := singleReplica(t)
		expectSurge(t, s, webPod(), awaitingSurge)
		reportAvailable(s, 2)
		expectSurge(t, s, webPod(), "evicted")
		expectScale(t, s, 2, nodeA.UID)
	})
}

func TestWhenNoSurgeBegins(t *testing.T) {
	for name, test := range map[string]struct {
		arrange  func(*apiServer, *model.Pod)
		want     string
		replicas int32
	}{
		"an unready pod":    {func(_ *apiServer, pod *model.Pod) { pod.Ready = false }, "evicted", 1},
		"an expendable pod": {func(_ *apiServer, pod *model.Pod) { pod.Shape.Priority = -11 }, "evicted", 1},
		"a StatefulSet":     {func(_ *apiServer, pod *model.Pod) { pod.Shape.Owner = "statefulset/default/web" }, "evicted", 1},
		"no such owner":     {func(_ *apiServer, pod *model.Pod) { pod.Shape.Owner = "deployment/default/gone" }, "evicted", 1},
		"no possible owner": {func(_ *apiServer, pod *model.Pod) { pod.Shape.Owner = "deployment/default/web/%" }, "evicted", 1},
		"the strategy Recreate": {func(s *apiServer, _ *model.Pod) {
			editWeb(s, func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
		}, "evicted", 1},
		"two replicas of its own": {func(s *apiServer, _ *model.Pod) {
			editWeb(s, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(2)) })
		}, "evicted", 2},
		"a role that may not scale": {func(s *apiServer, _ *model.Pod) {
			s.refuse("PATCH deployments/default/web", http.StatusForbidden)
		}, "AwaitingSurge deployment/default/web", 1},
		"scaled by its owner meanwhile": {func(s *apiServer, _ *model.Pod) {
			s.before["PATCH deployments/default/web"] = func() {
				editWeb(s, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(5)) })
			}
		}, "error", 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := singleReplica(t)
			pod := webPod()
			test.arrange(s, pod)
			expectSurge(t, s, pod, test.want)
			expectScale(t, s, test.replicas, "")
		})
	}
}

// labelWeb leaves the Deployment as a surge would, with both of its pods available.
func labelWeb(s *apiServer, node string) {
	editWeb(s, func(d *appsv1.Deployment) {
		d.Labels = map[string]string{labelSurge: node}
		d.Spec.Replicas = new(int32(2))
	})
	reportAvailable(s, 2)
}

func expectRecord(t *testing.T, s *apiServer, want ...string) {
	t.Helper()
	if node := stored[corev1.Node](s, "nodes/a"); node != nil && !slices.Equal(surgesOf(node), want) {
		t.Fatalf("the node records the surges %q, want %q", surgesOf(node), want)
	}
}

func TestASurgeBelongsToOneNode(t *testing.T) {
	s := singleReplica(t)
	other := testNode("b")
	setSurges(other, []string{"default/web"})
	s.put("nodes", other)
	labelWeb(s, "uid-b")
	expectSurge(t, s, webPod(), awaitingSurge)
	expect.Must(t, s.cluster().Undrain(t.Context(), nodeA))
	expectScale(t, s, 2, "uid-b")
}

func TestALabelAloneDelaysNoEviction(t *testing.T) {
	for _, node := range []string{nodeA.UID, "uid-b", "nonsense"} {
		s := singleReplica(t)
		s.put("nodes", testNode("b"))
		expect.Must(t, s.cluster().Mark(t.Context(), nodeA, model.Closed))
		labelWeb(s, node)
		reportAvailable(s, 1)
		expectSurge(t, s, webPod(), "evicted")
		expectScale(t, s, 2, node)
	}
}

func release(ctx context.Context, s *apiServer) error {
	handover, err := NewHandover(s.config(), "")
	expect.Must(s.t, err)
	changes, err := handover.Reopening(ctx, Selection{})
	expect.Must(s.t, err)
	for _, change := range changes {
		if err := change.Apply(ctx); err != nil {
			return err
		}
	}
	return nil
}

var endsOfADrain = map[string]func(context.Context, *apiServer) error{
	"Undrain": func(ctx context.Context, s *apiServer) error { return s.cluster().Undrain(ctx, nodeA) },
	"Forget":  func(ctx context.Context, s *apiServer) error { return s.cluster().Forget(ctx, nodeA, nil) },
	"Lingering": func(ctx context.Context, s *apiServer) error {
		_, err := s.cluster().Lingering(ctx, nodeA)
		return err
	},
	"release": release,
}

func TestWhatTheEndOfADrainDoesToADeployment(t *testing.T) {
	closeNode := func(t *testing.T, s *apiServer) { expect.Must(t, s.cluster().Mark(t.Context(), nodeA, model.Closed)) }
	surge := func(t *testing.T, s *apiServer) {
		closeNode(t, s)
		expectSurge(t, s, webPod(), awaitingSurge)
		expectRecord(t, s, "default/web")
	}
	surgeWithNoRecord := func(t *testing.T, s *apiServer) {
		editNodeA(s, func(n *corev1.Node) {
			n.Annotations = map[string]string{translate.AnnotationMark: string(model.Closed)}
		})
		labelWeb(s, nodeA.UID)
		closeNode(t, s)
	}
	for name, test := range map[string]struct {
		arrange  func(*testing.T, *apiServer)
		replicas int32
		label    string
	}{
		"a surge": {surge, 1, ""},
		"a surge that its owner has scaled further": {func(t *testing.T, s *apiServer) {
			surge(t, s)
			editWeb(s, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(4)) })
		}, 4, ""},
		"a surge that was only recorded": {func(t *testing.T, s *apiServer) {
			closeNode(t, s)
			s.refuse("PATCH deployments/default/web", http.StatusInternalServerError)
			expectSurge(t, s, webPod(), "error")
			s.refuse("PATCH deployments/default/web", 0)
			editWeb(s, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(2)) })
		}, 2, ""},
		"a forged label": {func(t *testing.T, s *apiServer) {
			labelWeb(s, nodeA.UID)
			closeNode(t, s)
		}, 2, nodeA.UID},
		"a surge of the first release": {surgeWithNoRecord, 1, ""},
		"a tenant's label in a drain of the first release": {func(t *testing.T, s *apiServer) {
			surgeWithNoRecord(t, s)
			editWeb(s, func(d *appsv1.Deployment) {
				d.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:neap.dev/surge":{}}`)}}}
			})
		}, 2, nodeA.UID},
	} {
		for step, end := range endsOfADrain {
			t.Run(fmt.Sprint(step, " after ", name), func(t *testing.T) {
				s := singleReplica(t)
				test.arrange(t, s)
				expect.Must(t, end(t.Context(), s))
				expectScale(t, s, test.replicas, test.label)
				expectRecord(t, s)
			})
		}
	}
}

func TestAPodThatRunsAloneIsNotSurged(t *testing.T) {
	s := singleReplica(t)
	pod := webPod()
	pod.Shape.VolumeClaims = []model.VolumeClaim{{Name: "default/data", OnePod: true}}
	outcome, err := s.cluster().Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: []*model.Pod{pod}, Surge: true})
	if err != nil || len(outcome.Evicted) != 1 {
		t.Fatalf("the eviction gave %+v, %v", outcome, err)
	}
	expectScale(t, s, 1, "")
}

func TestASurgeThatCannotBeEndedHoldsNoNode(t *testing.T) {
	for step, end := range endsOfADrain {
		t.Run(step, func(t *testing.T) {
			s := singleReplica(t)
			c := s.cluster()
			expect.Must(t, c.Mark(t.Context(), nodeA, model.Closed))
			expectSurge(t, s, webPod(), awaitingSurge)
			s.refuse("PATCH deployments/default/web", http.StatusForbidden)
			err := end(t.Context(), s)
			if step != "release" {
				expect.Must(t, err)
			} else if err == nil || obstacles(s) != "" {
				t.Fatalf("it should open the node, and then report the failure; got %v and %q", err, obstacles(s))
			}
			if step == "Forget" {
				return
			}

			expect.Must(t, c.Mark(t.Context(), nodeA, model.Open))
			s.refuse("PATCH deployments/default/web", 0)
			expect.Must(t, c.Read(t.Context()))
			c.surger.endLeftovers(t.Context())
			expectScale(t, s, 1, "")
			if left := stored[corev1.Node](s, "nodes/a").Annotations; len(left) > 0 {
				t.Errorf("the node keeps %v", left)
			}
		})
	}
}
