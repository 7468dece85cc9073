package kube

import (
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/effect"
)

// events turns the engine's events into Kubernetes Events.
type events struct {
	client  typedcorev1.EventsGetter
	poolUID func(name string) types.UID
	// recorder is set while this process leads.
	recorder atomic.Pointer[record.EventRecorder]
}

// startRecording publishes events until stop is called. client-go queues them, folds repeats
// together and drops what it cannot keep up with.
func (e *events) startRecording() (stop func()) {
	broadcaster := record.NewBroadcaster()
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: e.client.Events("")})
	var recorder record.EventRecorder = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: fieldManager})
	e.recorder.Store(&recorder)
	return func() {
		e.recorder.Store(nil)
		broadcaster.Shutdown()
	}
}

// Record implements adapter.Publisher. Only a leader publishes events.
func (e *events) Record(event effect.Event) {
	recorder := e.recorder.Load()
	subject := e.subjectOf(event)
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
func (e *events) subjectOf(event effect.Event) *corev1.ObjectReference {
	kind, name, _ := strings.Cut(event.Object, "/")
	subject := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Name: name, UID: types.UID(event.UID)}
	switch kind {
	case "pod":
		key := splitName(name)
		subject.APIVersion = "v1"
		subject.Kind = "Pod"
		subject.Namespace = key.Namespace
		subject.Name = key.Name
	case "daemonset":
		key := splitName(name)
		subject.APIVersion = "apps/v1"
		subject.Kind = "DaemonSet"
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
		subject.UID = e.poolUID(subject.Name)
	}
	return subject
}
