package nomad

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
)

// catchUpWithin is how long a server may take to learn what the leader has done.
const catchUpWithin = 2 * time.Second

// fromAnyServer is for what may be a little out of date.
func fromAnyServer(ctx context.Context, namespace string) *api.QueryOptions {
	q := query(ctx, namespace)
	q.AllowStale = true
	return q
}

// request is one of the API's reads.
type request[T any] = func(*api.QueryOptions) (T, *api.QueryMeta, error)

func byID[T any](read func(string, *api.QueryOptions) (T, *api.QueryMeta, error), id string) request[T] {
	return func(q *api.QueryOptions) (T, *api.QueryMeta, error) { return read(id, q) }
}

// asOf spares the leader a read whose answer is known to have changed at an index. Whichever server
// is asked waits until it has that change. If it does not get it, or finds nothing, the leader answers.
func asOf[T any](index uint64, read request[T]) request[T] {
	return func(q *api.QueryOptions) (T, *api.QueryMeta, error) {
		blocking := *q
		blocking.AllowStale = true
		blocking.WaitIndex = max(index, 1) - 1
		blocking.WaitTime = catchUpWithin
		found, meta, err := read(&blocking)
		if missing(err) || err == nil && meta.LastIndex < index {
			return read(q)
		}
		return found, meta, err
	}
}

// table is one of Nomad's listings, in every namespace.
type table[T any] struct {
	name string
	list request[[]T]
	// filter keeps a listing from growing with the cluster's history.
	filter string
	params map[string]string
}

// pageSize is how many entries one request lists.
const pageSize = 5000

// index asks the leader when the table last changed. That costs it one entry.
func (t table[T]) index(ctx context.Context) (uint64, error) {
	q := query(ctx, api.AllNamespacesNamespace)
	q.PerPage = 1
	q.Params = t.params
	_, meta, err := t.list(q)
	if err != nil {
		return 0, fmt.Errorf("list %s: %w", t.name, err)
	}
	return meta.LastIndex, nil
}

// scan visits each entry, as it was at that index or later.
func (t table[T]) scan(ctx context.Context, index uint64, visit func(T)) error {
	q := query(ctx, api.AllNamespacesNamespace)
	q.PerPage = pageSize
	q.Filter = t.filter
	q.Params = t.params
	for {
		page, meta, err := asOf(index, t.list)(q)
		if err != nil {
			return fmt.Errorf("list %s: %w", t.name, err)
		}
		for _, entry := range page {
			visit(entry)
		}
		if meta.NextToken == "" {
			return nil
		}
		q.NextToken = meta.NextToken
	}
}
