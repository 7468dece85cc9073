package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// ProvisioningRequest holds the fields that Neap reads of autoscaling.x-k8s.io's resource of that name.
type ProvisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		ProvisioningClassName string `json:"provisioningClassName"`
		Parameters            struct {
			NoRetry string `json:"noRetry"`
		} `json:"parameters"`
		PodSets []struct {
			PodTemplateRef corev1.LocalObjectReference `json:"podTemplateRef"`
			Count          int32                       `json:"count"`
		} `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		// Details are what Kueue can turn into a node selector.
		Details model.Labels `json:"provisioningClassDetails,omitempty"`
	} `json:"status"`
}

// bookingTime is how long a granted request keeps its room.
const bookingTime = 10 * time.Minute

// The conditions of a ProvisioningRequest.
const (
	ConditionProvisioned     = "Provisioned"
	ConditionFailed          = "Failed"
	ConditionBookingExpired  = "BookingExpired"
	conditionCapacityRevoked = "CapacityRevoked"
)

const (
	classAtomic = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	// The resource's own schema sets these limits.
	maxPodSets    = 32
	maxPodSetSize = 16384
)

// Before version 1 the classes ended in kubernetes.io.
func checkOnly(class string) bool {
	return class == "check-capacity.autoscaling.x-k8s.io" || class == "check-capacity.kubernetes.io"
}

func atomic(class string) bool {
	return class == classAtomic || class == "best-effort-atomic-scale-up.kubernetes.io"
}

func consumedRequest(pod *corev1.Pod) (name, class string) {
	a := pod.Annotations
	return cmp.Or(a["autoscaling.x-k8s.io/consume-provisioning-request"], a["cluster-autoscaler.kubernetes.io/consume-provisioning-request"]),
		cmp.Or(a["autoscaling.x-k8s.io/provisioning-class-name"], a["cluster-autoscaler.kubernetes.io/provisioning-class-name"])
}

func (r *ProvisioningRequest) key() string { return r.Namespace + "/" + r.Name }

// Open reports whether the request is of Neap's classes, and nobody has closed it.
func (r *ProvisioningRequest) Open() bool {
	class := r.Spec.ProvisioningClassName
	closed := slices.ContainsFunc([]string{ConditionFailed, ConditionBookingExpired, conditionCapacityRevoked}, func(kind string) bool {
		return meta.IsStatusConditionTrue(r.Status.Conditions, kind)
	})
	return !closed && r.DeletionTimestamp == nil && (checkOnly(class) || atomic(class))
}

// FailsAtOnce reports whether the request is to fail, and not to wait, if it cannot be met.
func (r *ProvisioningRequest) FailsAtOnce() bool {
	return strings.EqualFold(r.Spec.Parameters.NoRetry, "true")
}

// Booked reports whether the request has been granted.
func (r *ProvisioningRequest) Booked() bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, ConditionProvisioned)
}

// BookingEnds is when a booked request loses its room. It is zero for any other.
func (r *ProvisioningRequest) BookingEnds() time.Time {
	if !r.Booked() {
		return time.Time{}
	}
	return meta.FindStatusCondition(r.Status.Conditions, ConditionProvisioned).LastTransitionTime.Add(bookingTime)
}

// Expired reports whether the request was booked, and its time is up.
func (r *ProvisioningRequest) Expired(now time.Time) bool {
	return r.Booked() && !now.Before(r.BookingEnds())
}

// templatesOf returns the template of each pod set, or what is wrong with the request.
func (t *Translator) templatesOf(request *ProvisioningRequest) ([]*corev1.PodTemplate, error) {
	if n := len(request.Spec.PodSets); n < 1 || n > maxPodSets {
		return nil, fmt.Errorf("spec.podSets: has %d entries; it needs from 1 to %d", n, maxPodSets)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var templates []*corev1.PodTemplate
	for i, set := range request.Spec.PodSets {
		template := t.podTemplates[request.Namespace][set.PodTemplateRef.Name]
		if template == nil {
			return nil, fmt.Errorf("spec.podSets[%d].podTemplateRef: PodTemplate %q was not found", i, set.PodTemplateRef.Name)
		}
		if set.Count < 1 || set.Count > maxPodSetSize {
			return nil, fmt.Errorf("spec.podSets[%d].count: %d is not from 1 to %d", i, set.Count, maxPodSetSize)
		}
		templates = append(templates, template)
	}
	return templates, nil
}

// Request translates a request that Triage has served. No PodTemplate may have been deleted since.
func (t *Translator) Request(request *ProvisioningRequest) model.CapacityRequest {
	out := model.CapacityRequest{Name: request.key(), CheckOnly: checkOnly(request.Spec.ProvisioningClassName), Booked: request.Booked()}
	templates, _ := t.templatesOf(request) // Triage has found nothing wrong.
	for i, template := range templates {
		source := t.Admit(FromTemplate("ProvisioningRequest", request, &template.Template))
		source.Spec.SchedulingGates = nil
		first := t.Pod(source)
		shape := *first.Shape
		shape.Gang = out.Name
		shape.GangSize = 0
		for n := range request.Spec.PodSets[i].Count {
			// The brackets keep these names apart from those of real pods.
			out.Pods = append(out.Pods, &model.Pod{
				Name: fmt.Sprintf("%s[%d-%d]", out.Name, i, n), Shape: &shape, Created: utc(request.CreationTimestamp), Refused: first.Refused,
			})
		}
	}
	slices.SortFunc(out.Pods, ByName)
	return out
}
