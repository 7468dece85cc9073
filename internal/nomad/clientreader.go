package nomad

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
)

// pageSize is how many allocations one request lists.
const pageSize = 5000

// clientReader reads clients from the leader. All that it reads goes into the mirror, so the view
// is never behind what a drain or a mark has seen.
type clientReader struct {
	api    *api.Client
	mirror *mirror
	// reads numbers each read as it begins.
	reads atomic.Uint64
}

// list reads again the clients that differ from Nomad's listings.
func (r *clientReader) list(ctx context.Context) error {
	stubs, _, err := r.api.Nodes().List(query(ctx, ""))
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	digests, err := r.listDigests(ctx)
	if err != nil {
		return err
	}
	return r.readAll(ctx, r.mirror.differingClients(stubs, digests))
}

// listDigests works out client.digest for every client that has allocations.
func (r *clientReader) listDigests(ctx context.Context) (map[string]uint64, error) {
	digests := map[string]uint64{}
	q := query(ctx, api.AllNamespacesNamespace)
	q.Params = map[string]string{"task_states": "false"}
	q.PerPage = pageSize
	for {
		allocs, meta, err := r.api.Allocations().List(q)
		if err != nil {
			return nil, fmt.Errorf("list allocations: %w", err)
		}
		for _, a := range allocs {
			if !ended(a.ClientStatus) {
				digests[a.NodeID] += a.ModifyIndex
			}
		}
		if meta.NextToken == "" {
			return digests, nil
		}
		q.NextToken = meta.NextToken
	}
}

func (r *clientReader) readAll(ctx context.Context, ids []string) error {
	return each(ctx, ids, func(ctx context.Context, id string) error {
		_, _, err := r.read(ctx, id)
		return err
	})
}

// read reads a client and its allocations. It returns nils if there is no such client.
func (r *clientReader) read(ctx context.Context, id string) (*api.Node, *client, error) {
	read := r.reads.Add(1)
	node, _, err := r.api.Nodes().Info(id, query(ctx, ""))
	if missing(err) {
		r.mirror.dropClient(id, read)
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read node %s: %w", shortID(id), err)
	}
	allocs, _, err := r.api.Nodes().Allocations(id, query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return nil, nil, fmt.Errorf("read the allocations of node %s: %w", shortID(id), err)
	}
	fresh := newClient(node)
	fresh.read = read
	r.mirror.putClient(fresh, allocs)
	return node, fresh, nil
}

// readExisting is read, but returns adapter.ErrGone if there is no such client.
func (r *clientReader) readExisting(ctx context.Context, id string) (*api.Node, *client, error) {
	node, fresh, err := r.read(ctx, id)
	if err == nil && node == nil {
		return nil, nil, adapter.ErrGone
	}
	return node, fresh, err
}
