package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
)

// atOnce stays well under the 100 connections that Nomad allows an address by default.
const atOnce = 16

// NewAPI returns a client for the address, set up by the NOMAD_* environment variables.
func NewAPI(address string) (*api.Client, error) {
	config := api.DefaultConfig()
	config.Address = cmp.Or(address, config.Address)
	if !strings.Contains(config.Address, "://") {
		return nil, fmt.Errorf("the Nomad address %q needs a scheme, as in http://127.0.0.1:4646", config.Address)
	}
	if config.Namespace == api.AllNamespacesNamespace {
		config.Namespace = api.DefaultNamespace
	}
	return api.NewClient(config)
}

func query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

func write(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// status returns the HTTP status with which Nomad refused a request, or 0.
func status(err error) int {
	if refusal, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return refusal.StatusCode()
	}
	return 0
}

// missing reports whether Nomad said that there is no such thing. Of a node, it may do so with status 500.
func missing(err error) bool {
	return status(err) == http.StatusNotFound || err != nil && strings.Contains(err.Error(), "node not found")
}

// anyNamespace is one that nobody has, so that only a wildcard rule covers it.
const anyNamespace = "neap-any-namespace"

// tryJobs returns nil if the query's token may read the jobs of its namespace.
func tryJobs(server *api.Client, q *api.QueryOptions) error {
	_, _, err := server.Jobs().Info("neap", q)
	if missing(err) {
		return nil
	}
	return err
}

// each works on atOnce items at a time, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
