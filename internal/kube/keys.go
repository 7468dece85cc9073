package kube

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// splitName parses the model's "namespace/name".
func splitName(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// splitOwner parses the model's "kind/namespace/name". Whoever makes a pod can write anything in its owner
// reference, so the kind is empty for an owner that could not even be asked for.
func splitOwner(owner string) (kind string, key types.NamespacedName) {
	kind, name, _ := strings.Cut(owner, "/")
	key = splitName(name)
	if key.Name == "" || len(rest.IsValidPathSegmentName(key.Name)) > 0 {
		return "", key
	}
	return kind, key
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
