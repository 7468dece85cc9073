package kube

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// splitName parses the model's "namespace/name".
func splitName(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// inOrder lists values by "namespace/name".
func inOrder[T any](byKey map[types.NamespacedName]T) []T {
	var values []T
	for _, key := range slices.SortedFunc(maps.Keys(byKey), func(a, b types.NamespacedName) int {
		return strings.Compare(a.String(), b.String())
	}) {
		values = append(values, byKey[key])
	}
	return values
}
