package kube

import (
	"reflect"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/kube/devicecel"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// mirror is the cluster in the model's terms. Each change is translated as it arrives, and notes
// what it put out of date; View then rebuilds only that. Its setters take nil for a deleted object.
type mirror struct {
	// informers feed the mirror or the configuration. The view is stale while any of them is behind.
	informers  []*informer
	translator *translate.Translator
	changed    chan struct{}
	// shadow is Options.Shadow.
	shadow bool

	mu   sync.Mutex
	pods map[types.NamespacedName]podRecord
	// nodes are by name. Pods may name a node that does not exist; waiting ones are under "".
	nodes      map[string]*nodeRecord
	namespaces map[string]model.Labels
	daemonSets map[types.NamespacedName]*appsv1.DaemonSet
	quotas     map[types.NamespacedName]*corev1.ResourceQuota
	budgets    map[types.NamespacedName]model.DisruptionBudget
	requests   map[types.NamespacedName]*translate.ProvisioningRequest
	// mounting keeps the pods that have volume claims, as they are translated again when storage changes, and
	// resized those that were resized in place, for when a template does. claimants may use devices, and
	// members name a PodGroup. No other pod is kept as Kubernetes has it.
	mounting, resized map[types.NamespacedName]*corev1.Pod
	claimants         dependents[types.NamespacedName]
	members           dependents[translate.GroupRef]
	templates         map[owner]translate.Sizes

	outdated outdated
	// whole is the view before consumers of capacity requests are taken out of it.
	whole model.Cluster
	view  adapter.View
	// daemonsLeftOut and requestsLeftOut make up the LeftOut of whole.
	daemonsLeftOut, requestsLeftOut []model.Warning
	// expiry is when the next booking runs out, if any does.
	expiry time.Time
}

// nodeRecord is a node and the pods that name it. It lasts for as long as either exists.
type nodeRecord struct {
	source *corev1.Node
	// bare is the translation of source, without pods.
	bare *model.Node
	// pods has true for each that only awaits the node.
	pods        map[*model.Pod]bool
	podsChanged time.Time
}

// outdated is what the next view must work out again. Every change sets any, beside the field that says what has changed.
type outdated struct {
	any                                    bool
	nodes                                  map[string]bool
	claims                                 map[types.NamespacedName]bool
	owners                                 map[owner]bool
	allClaims, devices                     bool
	namespaces, daemons, budgets, requests bool
}

func newMirror() *mirror {
	translator := translate.New()
	translator.Compile = devicecel.Compile
	return &mirror{
		translator: translator,
		claimants:  newDependents(deviceClaimsOf),
		members:    newDependents(groupsOf),
		changed:    make(chan struct{}, 1),
		pods:       map[types.NamespacedName]podRecord{},
		nodes:      map[string]*nodeRecord{},
		namespaces: map[string]model.Labels{},
		daemonSets: map[types.NamespacedName]*appsv1.DaemonSet{},
		quotas:     map[types.NamespacedName]*corev1.ResourceQuota{},
		budgets:    map[types.NamespacedName]model.DisruptionBudget{},
		requests:   map[types.NamespacedName]*translate.ProvisioningRequest{},
		mounting:   map[types.NamespacedName]*corev1.Pod{},
		resized:    map[types.NamespacedName]*corev1.Pod{},
		templates:  map[owner]translate.Sizes{},
		outdated:   upToDate(),
	}
}

func upToDate() outdated {
	return outdated{nodes: map[string]bool{}, claims: map[types.NamespacedName]bool{}, owners: map[owner]bool{}}
}

func (m *mirror) signal() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// touch notes that something in the view is out of date.
func (m *mirror) touch() *outdated {
	m.outdated.any = true
	m.signal()
	return &m.outdated
}

// touchNode returns the record of a node that is about to change.
func (m *mirror) touchNode(name string) *nodeRecord {
	m.touch().nodes[name] = true
	if m.nodes[name] == nil {
		// What left the node before it was first seen is unknown, so waiting times start now.
		m.nodes[name] = &nodeRecord{pods: map[*model.Pod]bool{}, podsChanged: time.Now()}
	}
	return m.nodes[name]
}

func (m *mirror) setNode(key types.NamespacedName, node *corev1.Node) {
	if node != nil {
		node.ManagedFields = nil
		node.Status = corev1.NodeStatus{Capacity: node.Status.Capacity, Allocatable: node.Status.Allocatable, Conditions: node.Status.Conditions}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replaceNode(key.Name, node)
}

func (m *mirror) replaceNode(name string, node *corev1.Node) {
	var bare *model.Node
	if node != nil {
		bare = m.translator.Node(node)
		if m.shadow && bare.Pool == "" {
			bare.Pool = node.Labels[translate.LabelKarpenterPool]
		}
	}
	// Most updates of a node are heartbeats, which the model does not see.
	if m.nodes[name] == nil || !reflect.DeepEqual(m.nodes[name].bare, bare) {
		m.touchNode(name).bare = bare
	}
	m.nodes[name].source = node
}

func (m *mirror) setNamespace(key types.NamespacedName, namespace *corev1.Namespace) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.namespaces, key.Name)
	if namespace != nil {
		m.namespaces[key.Name] = translate.Namespace(key.Name, namespace.Labels)
	}
	m.touch().namespaces = true
}

func (m *mirror) setDaemonSet(key types.NamespacedName, set *appsv1.DaemonSet) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.daemonSets[key]
	switch {
	case set == nil || set.DeletionTimestamp != nil:
		delete(m.daemonSets, key)
	case last != nil && last.UID == set.UID && last.Generation == set.Generation:
		// Only its status has changed.
		return
	default:
		set.ManagedFields = nil
		set.Annotations = nil
		m.daemonSets[key] = set
	}
	m.touch().daemons = true
}

func (m *mirror) setQuota(key types.NamespacedName, quota *corev1.ResourceQuota) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.quotas, key)
	if quota != nil {
		quota.ManagedFields = nil
		quota.Annotations = nil
		m.quotas[key] = quota
	}
	// A quota changes with every pod of its namespace, and matters only to daemons.
	for set := range m.daemonSets {
		if set.Namespace == key.Namespace {
			m.touch().daemons = true
			return
		}
	}
}

func (m *mirror) setBudget(key types.NamespacedName, budget *policyv1.PodDisruptionBudget) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.budgets, key)
	if budget != nil {
		m.budgets[key] = translate.Budget(budget)
	}
	m.touch().budgets = true
}

// referent returns the setter for a kind of object that the translation of others refers to.
func referent[T any, P interface {
	*T
	metav1.Object
}](m *mirror) func(types.NamespacedName, P) {
	return func(key types.NamespacedName, object P) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if object == nil {
			object = new(T)
			object.SetNamespace(key.Namespace)
			object.SetName(key.Name)
			m.translator.Delete(object)
		} else {
			object.SetManagedFields(nil)
			m.translator.Put(object)
		}
		m.outdateUsers(object)
	}
}

func (m *mirror) outdateUsers(referent metav1.Object) {
	switch object := referent.(type) {
	case *storagev1.CSINode:
		if at := m.nodes[object.Name]; at != nil {
			m.replaceNode(object.Name, at.source)
		}
	case *corev1.PersistentVolumeClaim:
		m.touch().claims[keyOf(object)] = true
	case *corev1.PersistentVolume:
		if claim := object.Spec.ClaimRef; claim != nil {
			m.touch().claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = true
		} else {
			m.touch().allClaims = true
		}
	case *storagev1.StorageClass:
		m.touch().allClaims = true
	case *resourcev1.DeviceClass, *resourcev1.ResourceSlice, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate, *translate.DeviceTaintRule:
		m.touch().devices = true
	default:
		m.touch().daemons = true
		m.touch().requests = true
	}
}

func (m *mirror) setRequest(key types.NamespacedName, object *unstructured.Unstructured) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.requests, key)
	if object != nil {
		// One that does not decode is of some other definition, and so not for Neap.
		if request, err := decodeRequest(object); err == nil {
			request.ManagedFields = nil
			request.Annotations = nil
			m.requests[key] = request
		}
	}
	m.touch().requests = true
}
