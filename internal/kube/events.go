package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/effect"
)

// recordEvents publishes events until stop is called. client-go queues them, folds repeats
// together and drops what it cannot keep up with.
func (c *Cluster) recordEvents() (stop func()) {
	broadcaster := record.NewBroadcaster()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.client.CoreV1().Events("")})
	var recorder record.EventRecorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: fieldManager})
	c.recorder.Store(&recorder)
	return func() {
		c.recorder.Store(nil)
		broadcaster.Shutdown()
	}
}

// Record implements adapter.Publisher. Only a leader publishes events.
func (c *Cluster) Record(event effect.Event) {
	recorder := c.recorder.Load()
	subject := c.subjectOf(event)
	if recorder == nil || subject.Name == "" {
		return
	}
	kind := corev1.EventTypeNormal
	message := event.Message
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	if event.Reason != "" {
		message = string(event.Reason) + ": " + message
	}
	(*recorder).Event(subject, kind, string(event.Kind), message)
}

// subjectOf returns the object on which an event belongs. What Kubernetes has no object for, such
// as a group, goes on its pool.
func (c *Cluster) subjectOf(event effect.Event) *corev1.ObjectReference {
	kind, name, _ := strings.Cut(event.Object, "/")
	subject := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Name: name, UID: types.UID(event.UID)}
	switch kind {
	case "pod":
		key := splitName(name)
		subject.APIVersion = "v1"
		subject.Kind = "Pod"
		subject.Namespace = key.Namespace
		subject.Name = key.Name
	case "node":
		subject.APIVersion = "v1"
		subject.Kind = "Node"
	case "nodeclaim":
		subject.Kind = "NodeClaim"
	default:
		if kind != "nodepool" {
			subject.Name = event.Pool
		}
		subject.Kind = "NodePool"
		subject.UID = ""
		c.config.mu.Lock()
		defer c.config.mu.Unlock()
		if pool := c.config.pools[types.NamespacedName{Name: subject.Name}]; pool != nil {
			subject.UID = pool.UID
		}
	}
	return subject
}
