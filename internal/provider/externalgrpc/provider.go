// Package externalgrpc is a client of Cluster Autoscaler's external provider protocol, so that the
// servers written for it work unchanged.
package externalgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// Options set the provider up.
type Options struct {
	// ConfigFile is the path of Cluster Autoscaler's --cloud-config file.
	ConfigFile string
	// Nodes, if set, supplies the name, labels and annotations by which a server may know a machine.
	Nodes corev1client.NodeInterface
	// Parallel is how many calls may be under way at once, deletions aside. Zero means one.
	Parallel int
	ReadOnly bool
	Log      *slog.Logger
}

type provider struct {
	server   client
	nodes    nodeIndex
	readOnly bool
	locks    nodegroup.Locks
	// settleTime is how long a write that got no answer may still take effect.
	settleTime time.Duration

	mu sync.Mutex
	// seen holds the machines listed lately, by id.
	seen map[string]seenMember
	// unsettled holds, by group, when a write that got no answer was sent.
	unsettled map[string]time.Time
	templates map[string]*corev1.Node
}

var (
	_ cloud.Grouper    = (*provider)(nil)
	_ cloud.Pricer     = (*provider)(nil)
	_ cloud.GPULabeler = (*provider)(nil)
)

// Open returns the provider. It connects when it is first used.
func Open(opts Options) (cloud.Provider, error) {
	text, err := os.ReadFile(opts.ConfigFile)
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", opts.ConfigFile, err)
	}
	conn, err := c.dial()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", opts.ConfigFile, err)
	}
	if c.plain() {
		opts.Log.Warn("the connection to the provider has no TLS; set cacert, cert and key", "address", c.Address)
	}
	return &provider{
		server: client{conn, c.Timeout.Duration, make(chan struct{}, max(opts.Parallel, 1))}, nodes: nodeIndex{client: opts.Nodes}, readOnly: opts.ReadOnly,
		settleTime: 6 * c.Timeout.Duration, seen: map[string]seenMember{}, unsettled: map[string]time.Time{}, templates: map[string]*corev1.Node{},
	}, nil
}

func (*provider) Name() string { return "externalgrpc" }

// Close does not send Cleanup: that stops the server's provider for every client, the next leader included.
func (p *provider) Close() error { return p.server.conn.Close() }

func (p *provider) GPUs(ctx context.Context) (cloud.GPUs, error) { return p.server.gpus(ctx) }

func (p *provider) Price(ctx context.Context, group cloud.Group) (float64, error) {
	node, err := p.server.templateNode(ctx, group.Name)
	if err != nil {
		return 0, err
	}
	return p.server.hourlyPrice(ctx, node)
}

// eachGroup refreshes the server, and fails as a whole if read fails for any group.
func eachGroup[T any](ctx context.Context, server client, read func(context.Context, cloud.Group) (T, error)) ([]T, error) {
	if err := server.refresh(ctx); err != nil {
		return nil, err
	}
	groups, err := server.groups(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]T, len(groups))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(cap(server.turns))
	for i, group := range groups {
		calls.Go(func() (err error) {
			results[i], err = read(ctx, group)
			if err != nil {
				return fmt.Errorf("group %s: %w", group.Name, err)
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}

func (p *provider) Groups(ctx context.Context) ([]cloud.Group, error) {
	return eachGroup(ctx, p.server, p.describe)
}

func (p *provider) describe(ctx context.Context, group cloud.Group) (_ cloud.Group, err error) {
	group.Target, err = p.server.target(ctx, group.Name)
	if err != nil {
		return group, err
	}
	members, err := p.members(ctx, group.Name)
	if err != nil {
		return group, err
	}
	for _, m := range members {
		group.Failure = cmp.Or(group.Failure, m.failure)
	}
	// Options can forbid a removal, so only the server's own word stands for "none".
	group.Options, err = p.server.options(ctx, group.Name)
	if lost(err) {
		return group, err
	} else if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		nodegroup.Warn(&group, "it has no options of its own: %v", err)
	}
	node, err := p.templateNode(ctx, group.Name)
	if err == nil {
		group.Pool = node.Labels[model.LabelPool]
		group.Template, err = templateOf(node)
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		nodegroup.Warn(&group, "it cannot grow from zero: %v", err)
	}
	return group, nil
}

// templateNode lets the last answer stand when a call fails. The template may name the group's
// pool, and a group that dropped out of its pool would lose the machines that are on their way.
func (p *provider) templateNode(ctx context.Context, group string) (*corev1.Node, error) {
	node, err := p.server.templateNode(ctx, group)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.templates[group] = node
	} else if last := p.templates[group]; last != nil && !errors.Is(err, errors.ErrUnsupported) {
		return last, nil
	}
	return node, err
}

func templateOf(node *corev1.Node) (*cloud.Template, error) {
	room := corev1.ResourceList{}
	maps.Copy(room, node.Status.Capacity)
	maps.Copy(room, node.Status.Allocatable)
	if room.Cpu().Sign() <= 0 || room.Memory().Sign() <= 0 {
		return nil, errors.New("its template node has no CPU or no memory")
	}
	return nodegroup.Template(room, node.Labels, node.Spec.Taints), nil
}
