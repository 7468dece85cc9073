package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Override corrects what the catalog says of some machines.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.price) && has(self.priceAdjustment))",message="takes price or priceAdjustment, not both"
// +kubebuilder:validation:XValidation:rule="has(self.price) || has(self.priceAdjustment) || has(self.resources)",message="needs price, priceAdjustment or resources"
type Override struct {
	// Requirements pick the machines, by the labels that their nodes would have. With none, it is for all.
	// +kubebuilder:validation:MaxItems=20
	Requirements []Requirement `json:"requirements,omitempty"`
	// Price takes the place of the hourly list price.
	Price *resource.Quantity `json:"price,omitempty"`
	// PriceAdjustment changes the list price by an amount or a percentage, such as +0.05 or -30%.
	// +kubebuilder:validation:Pattern=`^[-+][0-9]{0,9}\.?[0-9]{1,9}%?$`
	PriceAdjustment string `json:"priceAdjustment,omitempty"`
	// Resources are what the nodes advertise beyond their type, such as huge pages or slices of a GPU.
	// Neap plans with them. It is for the node class, or a device plugin, to provide them.
	Resources corev1.ResourceList `json:"resources,omitempty"`
}
