package nomad

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// madeUpToken has the form of a token, and Nomad draws real ones at random.
const madeUpToken = "6e656170-0000-4000-8000-6e6f626f6479"

// reviewer asks Nomad about those who call Neap. Nomad has no call that says what a token may do, so it tries the token.
type reviewer struct{ api *api.Client }

// Requirement implements web.Reviewer.
func (*reviewer) Requirement() string {
	return "a Nomad ACL token that may read nodes, and jobs in every namespace; with ACLs off, only loopback is served"
}

// Review implements web.Reviewer.
func (r *reviewer) Review(ctx context.Context, token string) (bool, error) {
	// A request with no token of its own would carry Neap's.
	if token == "" {
		return false, nil
	}
	if err := r.tryAll(ctx, token); unauthenticated(err) {
		// The fault is the token's if Neap's own gets through.
		return false, tryJobs(r.api, query(ctx, anyNamespace))
	} else if err != nil {
		return false, unlessForbidden(err)
	}
	// With ACLs off any token passes, although its holder may have no way to reach Nomad.
	err := tryJobs(r.api, queryAs(ctx, madeUpToken, anyNamespace))
	return status(err) == http.StatusForbidden, unlessForbidden(err)
}

// tryAll returns nil if the token may read all that a snapshot holds.
func (r *reviewer) tryAll(ctx context.Context, token string) error {
	oneNode := queryAs(ctx, token, "")
	oneNode.PerPage = 1
	if _, _, err := r.api.Nodes().List(oneNode); err != nil {
		return err
	}
	if err := tryJobs(r.api, queryAs(ctx, token, anyNamespace)); err != nil {
		return err
	}
	// A rule that names a namespace replaces the wildcard there.
	namespaces, _, err := r.api.Namespaces().List(query(ctx, ""))
	if err != nil {
		return fmt.Errorf("list namespaces: %w", err)
	}
	return each(ctx, namespaces, func(ctx context.Context, namespace *api.Namespace) error {
		return tryJobs(r.api, queryAs(ctx, token, namespace.Name))
	})
}

func queryAs(ctx context.Context, token, namespace string) *api.QueryOptions {
	q := query(ctx, namespace)
	q.AuthToken = token
	return q
}

// unauthenticated reports whether the Task API could not check a token. It gives the same
// answer for one that is malformed or has expired as when it cannot reach a server.
func unauthenticated(err error) bool {
	return status(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "error authenticating request")
}

func unlessForbidden(err error) error {
	if status(err) == http.StatusForbidden {
		return nil
	}
	return err
}
