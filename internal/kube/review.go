package kube

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/neap/neap/api/v1alpha1"
)

// seeSnapshots stands for seeing all that a snapshot holds. The API server has no such resource, so a
// token with this right alone is of no use there. The path would not do: everyone may get /api/*.
var seeSnapshots = authorizationv1.ResourceAttributes{Verb: "get", Group: v1alpha1.GroupVersion.Group, Resource: "snapshots"}

// reviewer asks the API server about those who call Neap. Neither kind of review is stored.
type reviewer struct{ api kubernetes.Interface }

// Requirement implements web.Reviewer.
func (*reviewer) Requirement() string {
	return fmt.Sprintf("a Kubernetes token that may %s %s.%s, or kubectl port-forward", seeSnapshots.Verb, seeSnapshots.Resource, seeSnapshots.Group)
}

// Review implements web.Reviewer.
func (r *reviewer) Review(ctx context.Context, token string) (bool, error) {
	identity, err := r.api.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !identity.Status.Authenticated {
		return false, err
	}
	user := identity.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &seeSnapshots, User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	access, err := r.api.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	return access.Status.Allowed, nil
}
