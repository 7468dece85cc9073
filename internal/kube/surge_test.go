package kube

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/neap/neap/internal/engine/disrupt"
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
	got := summarize(s.cluster().Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: []*model.Pod{pod}, Surge: true}))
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

func TestASurgeBelongsToOneNode(t *testing.T) {
	s := singleReplica(t)
	editWeb(s, func(d *appsv1.Deployment) {
		d.Labels = map[string]string{labelSurge: "uid-b"}
		d.Spec.Replicas = new(int32(2))
	})
	reportAvailable(s, 2)
	expectSurge(t, s, webPod(), awaitingSurge)
	must(t, s.cluster().Undrain(t.Context(), nodeA))
	expectScale(t, s, 2, "uid-b")
}

func TestEveryEndOfADrainEndsItsSurge(t *testing.T) {
	for name, end := range map[string]func(context.Context, *apiServer) error{
		"Undrain": func(ctx context.Context, s *apiServer) error { return s.cluster().Undrain(ctx, nodeA) },
		"Forget":  func(ctx context.Context, s *apiServer) error { return s.cluster().Forget(ctx, nodeA, nil) },
		"Lingering": func(ctx context.Context, s *apiServer) error {
			_, err := s.cluster().Lingering(ctx, nodeA)
			return err
		},
		"release": func(ctx context.Context, s *apiServer) error {
			handover, err := NewHandover(s.config(), "")
			must(s.t, err)
			changes, err := handover.Reopening(ctx, Selection{})
			must(s.t, err)
			return changes[0].Apply(ctx)
		},
	} {
		// Any number but 2 is the owner's own choice.
		for replicas, want := range map[int32]int32{2: 1, 4: 4} {
			t.Run(fmt.Sprint(name, " at ", replicas), func(t *testing.T) {
				s := singleReplica(t)
				must(t, s.cluster().Mark(t.Context(), nodeA, model.Closed))
				expectSurge(t, s, webPod(), awaitingSurge)
				editWeb(s, func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
				must(t, end(t.Context(), s))
				expectScale(t, s, want, "")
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
