// Package v1alpha1 holds Neap's documents. They are custom resources in Kubernetes, and the very
// same YAML in a file.
//
// +kubebuilder:object:generate=true
// +groupName=neap.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of these documents.
var GroupVersion = schema.GroupVersion{Group: "neap.dev", Version: "v1alpha1"}

// AddToScheme registers NodePool and NodeClaim.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodePool{}, &NodePoolList{}, &NodeClaim{}, &NodeClaimList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
