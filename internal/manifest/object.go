package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/market"
)

// object is one decoded document. Exactly one of its pointers is set.
type object struct {
	title      string
	kubernetes metav1.Object
	// noStatus marks a PodDisruptionBudget with no status.
	noStatus bool
	pool     *v1alpha1.NodePool
	group    *v1alpha1.NodeGroup
	class    *cloud.NodeClass
	peer     *Document
}

func (p *parser) object(h *header, data []byte) error {
	// With no name, the object is known by its place in the file.
	o := object{title: h.Kind + " " + cmp.Or(h.Metadata.Name, h.Metadata.GenerateName, "in "+p.where())}
	version, err := schema.ParseGroupVersion(h.APIVersion)
	switch {
	case err != nil:
		err = fmt.Errorf("apiVersion: %w", err)
	case version.Group == "kustomize.config.k8s.io":
		err = errKustomization("FOLDER")
	case version.Group == v1alpha1.GroupVersion.Group || (h.Kind == "NodePool" || h.Kind == "NodeGroup") && isMeantForNeap(version):
		err = p.ownDocument(&o, h, data)
	case strings.HasPrefix(version.Group, "karpenter."), version.Group == "autoscaling.x-k8s.io" && h.Kind == "CapacityBuffer",
		h.Kind == "ConfigMap" && h.Metadata.Name == "cluster-autoscaler-priority-expander":
		o.peer = &Document{TypeMeta: h.TypeMeta, Name: h.Metadata.Name, Namespace: h.Metadata.Namespace, JSON: data}
	default:
		err = p.kubernetesObject(&o, h, version.Group, data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.title, err)
	}
	if o != (object{title: o.title}) {
		p.objects = append(p.objects, o)
	}
	return nil
}

// isMeantForNeap tells a slip in apiVersion from another project's kind of the same name.
func isMeantForNeap(version schema.GroupVersion) bool {
	return version.Group == "" || strings.Contains(strings.ToLower(version.Group), "neap")
}

func (p *parser) ownDocument(o *object, h *header, data []byte) error {
	if err := refuseUnresolved(data); err != nil {
		return err
	}
	switch {
	case h.APIVersion != v1alpha1.GroupVersion.String():
		return fmt.Errorf("apiVersion: must be %s, not %q", v1alpha1.GroupVersion, h.APIVersion)
	case h.Kind == "NodeClaim":
		return nil
	case p.repeated != nil:
		return p.repeated
	case h.Kind == "NodePool":
		o.pool = &v1alpha1.NodePool{}
		if err := decodeStrictly(data, o.pool); err != nil {
			return err
		}
		o.pool.Namespace = ""
		return market.Validate(o.pool)
	case h.Kind == "NodeGroup":
		o.group = &v1alpha1.NodeGroup{}
		return decodeStrictly(data, o.group)
	case h.Kind == "AWSNodeClass":
		if err := decodeStrictly(data, &v1alpha1.AWSNodeClass{}); err != nil {
			return err
		}
	case !strings.HasSuffix(h.Kind, "NodeClass"):
		return errors.New("kind: must be NodePool, NodeGroup or a node class")
	}
	if h.Metadata.Name == "" {
		return fmt.Errorf("metadata.name: %w", errRequired)
	}
	o.class = &cloud.NodeClass{}
	err := json.Unmarshal(data, o.class)
	o.class.Name = h.Metadata.Name
	return err
}

func (p *parser) kubernetesObject(o *object, h *header, group string, data []byte) error {
	data = withWorkloadRefs(data)
	k := findKind(h.Kind, group)
	if k == nil {
		if h.APIVersion != "" && len(validation.IsDNS1035Label(strings.ToLower(h.Kind))) > 0 {
			return errors.New("kind: may hold only the letters A to Z, digits and hyphens")
		}
		if c := customOf(h, group, data); c != nil {
			c.Name = h.name()
			c.Namespace = cmp.Or(h.Metadata.Namespace, metav1.NamespaceDefault)
			c.ManagedFields = nil
			o.title = title(schema.GroupKind{Group: group, Kind: h.Kind}.String(), c)
			o.kubernetes = c
			return check(c)
		}
		return nil
	}
	if k.name != h.Kind {
		return fmt.Errorf("kind: must be spelt %s", k.name)
	}
	name := h.name()
	namespace := ""
	if k.namespaced {
		namespace = cmp.Or(h.Metadata.Namespace, metav1.NamespaceDefault)
	}
	if name != "" {
		o.title = title(k.name, &metav1.ObjectMeta{Namespace: namespace, Name: name})
	}
	value := k.empty()
	written := h.Metadata.UID == ""
	var unknown error
	if written || !decodeStored(data, value) {
		var err error
		unknown, err = decode(data, value, written)
		if err != nil {
			return err
		}
	}
	if name == "" {
		return fmt.Errorf("metadata.name: %w", errRequired)
	}
	value.SetName(name)
	value.SetNamespace(namespace)
	value.SetManagedFields(nil)
	if written {
		// What an API server stored is sound, and a field of it that is unknown here is merely newer.
		if unknown != nil && !isPartial(value) {
			p.warn("%s: %v", o.title, unknown)
		}
		if p.repeated != nil {
			p.warn("%v; the last one counts", p.repeated)
		}
		if err := check(value); err != nil {
			return err
		}
	}
	switch value := value.(type) {
	case *corev1.Pod:
		translate.TrimPod(value)
	case *corev1.Node:
		value.Status.Images = nil
	case *translate.PodGroup:
		if group != k.group {
			return fmt.Errorf("apiVersion: must name the group whose %s this is, such as %s", k.name, k.group)
		}
	case *policyv1.PodDisruptionBudget:
		o.noStatus = lacksStatus(data)
	}
	o.kubernetes = value
	return nil
}

// lacksStatus also holds for the status of all zeros that "kubectl create --dry-run" prints.
func lacksStatus(data []byte) bool {
	var pdb struct {
		Status struct{ ObservedGeneration, DisruptionsAllowed, ExpectedPods *int64 }
	}
	_ = json.Unmarshal(data, &pdb) // It has been decoded once already.
	s := pdb.Status
	return s.DisruptionsAllowed == nil || s.ObservedGeneration == nil && *s.DisruptionsAllowed == 0 && s.ExpectedPods != nil && *s.ExpectedPods == 0
}
