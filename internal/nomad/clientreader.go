package nomad

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
)

// clientReader reads clients. All that it reads goes into the mirror, so the view is never behind
// what a drain or a mark has seen.
type clientReader struct {
	api    *api.Client
	mirror *mirror
	// reads numbers each read as it begins, and news as it is applied.
	reads atomic.Uint64
}

// apply puts what events have told of clients into the mirror.
func (r *clientReader) apply(ctx context.Context, n news) error {
	records, unexplained := r.mirror.explain(n.allocs)
	var mu sync.Mutex
	err := each(ctx, unexplained, func(ctx context.Context, a *api.Allocation) error {
		whole, _, err := asOf(a.ModifyIndex, byID(r.api.Allocations().Info, a.ID))(query(ctx, a.Namespace))
		if missing(err) {
			// It has been collected since, or purged with its job. An event will tell of that.
			return nil
		}
		if err != nil {
			return fmt.Errorf("read allocation %s: %w", shortID(a.ID), err)
		}
		// All else stays as the event had it, so that the client is as it was at one index.
		a.Job = whole.Job
		mu.Lock()
		defer mu.Unlock()
		records = append(records, a)
		return nil
	})
	if err != nil {
		return err
	}
	r.mirror.putNews(n.nodes, records, r.reads.Add(1))
	return r.readAll(ctx, r.mirror.clientsToRead(n))
}

func (r *clientReader) readAll(ctx context.Context, ids []string) error {
	return each(ctx, ids, func(ctx context.Context, id string) error {
		_, _, err := r.read(ctx, id)
		return err
	})
}

// read reads a client and its allocations from the leader. It returns nils if there is no such client.
func (r *clientReader) read(ctx context.Context, id string) (*api.Node, *client, error) {
	return r.readWith(ctx, id, byID(r.api.Nodes().Info, id), byID(r.api.Nodes().Allocations, id))
}

// readListed reads a client from any server that has caught up with a listing of it.
func (r *clientReader) readListed(ctx context.Context, id string, listed *listedClient) error {
	info := asOf(listed.modified, byID(r.api.Nodes().Info, id))
	allocations := asOf(listed.allocsModified, byID(r.api.Nodes().Allocations, id))
	_, _, err := r.readWith(ctx, id, info, allocations)
	return err
}

func (r *clientReader) readWith(ctx context.Context, id string, info request[*api.Node], allocations request[[]*api.Allocation]) (*api.Node, *client, error) {
	read := r.reads.Add(1)
	node, _, err := info(query(ctx, ""))
	if missing(err) {
		r.mirror.dropClient(id, read)
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read node %s: %w", shortID(id), err)
	}
	allocs, _, err := allocations(query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return nil, nil, fmt.Errorf("read the allocations of node %s: %w", shortID(id), err)
	}
	return node, r.mirror.putClient(node, allocs, read), nil
}

// readExisting is read, but returns adapter.ErrGone if there is no such client.
func (r *clientReader) readExisting(ctx context.Context, id string) (*api.Node, *client, error) {
	node, fresh, err := r.read(ctx, id)
	if err == nil && node == nil {
		return nil, nil, adapter.ErrGone
	}
	return node, fresh, err
}
