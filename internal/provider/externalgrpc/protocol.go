package externalgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
)

const service = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"

// client makes the protocol's calls, and is the only place that knows its field numbers.
//
// Up to Cluster Autoscaler 1.34 the messages embedded Kubernetes types; from 1.35 other fields
// take their place. A server skips fields that it does not know, so requests carry both.
type client struct {
	conn    *grpc.ClientConn
	timeout time.Duration
	// turns has an element for each call under way. Servers are written for Cluster Autoscaler, which makes all
	// calls but deletions from one loop, and its wrapper passes them on to a provider with no lock of its own.
	turns chan struct{}
}

const deleteNodes = "NodeGroupDeleteNodes"

func (c client) call(ctx context.Context, method string, request message) (fields, error) {
	if method != deleteNodes {
		select {
		case c.turns <- struct{}{}:
			defer func() { <-c.turns }()
		case <-ctx.Done():
			return decode(nil), fmt.Errorf("%s: %w", method, ctx.Err())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var reply message
	err := c.conn.Invoke(ctx, service+method, request, &reply)
	// Older servers pass on their provider's own words and not the status.
	if s := status.Convert(err); s.Code() == codes.Unimplemented || s.Code() == codes.Unknown && strings.HasSuffix(strings.ToLower(s.Message()), "not implemented") {
		err = fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	if err != nil {
		return decode(nil), fmt.Errorf("%s: %w", method, err)
	}
	return decode(reply), nil
}

func (c client) send(ctx context.Context, method string, request message) error {
	_, err := c.call(ctx, method, request)
	return err
}

// lost reports whether a call failed without the server's own verdict.
func lost(err error) bool {
	s, ok := status.FromError(err)
	return !ok || slices.Contains([]codes.Code{codes.DeadlineExceeded, codes.Canceled, codes.Unavailable}, s.Code())
}

func about(group string) message { return message{}.withText(1, group) }

func encodeNode(node *corev1.Node) message {
	return message{}.withText(1, node.Spec.ProviderID).withText(2, node.Name).withMap(3, node.Labels).withMap(4, node.Annotations)
}

// refresh has the server read its cloud again. Many answer every other call from a cache.
func (c client) refresh(ctx context.Context) error {
	if err := c.send(ctx, "Refresh", nil); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// groups returns names and bounds.
func (c client) groups(ctx context.Context) (groups []cloud.Group, err error) {
	reply, err := c.call(ctx, "NodeGroups", nil)
	for _, group := range reply.repeated(1) {
		if name := group.text(1); name != "" {
			groups = append(groups, cloud.Group{Name: name, Min: group.int(2), Max: group.int(3)})
		}
	}
	slices.SortFunc(groups, func(a, b cloud.Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups, cmp.Or(err, reply.err())
}

// groupOf returns "" for a node that the server does not manage.
func (c client) groupOf(ctx context.Context, node *corev1.Node) (string, error) {
	reply, err := c.call(ctx, "NodeGroupForNode", message{}.withBytes(1, encodeNode(node)))
	name := reply.message(1).text(1)
	return name, cmp.Or(err, reply.err())
}

func (c client) target(ctx context.Context, group string) (int, error) {
	reply, err := c.call(ctx, "NodeGroupTargetSize", about(group))
	return reply.int(1), cmp.Or(err, reply.err())
}

func (c client) increase(ctx context.Context, group string, by int) error {
	return c.send(ctx, "NodeGroupIncreaseSize", message{}.withInt(1, int64(by)).withText(2, group))
}

func (c client) decrease(ctx context.Context, group string, by int) error {
	return c.send(ctx, "NodeGroupDecreaseTargetSize", message{}.withInt(1, int64(-by)).withText(2, group))
}

func (c client) deleteNodes(ctx context.Context, group string, nodes ...*corev1.Node) error {
	var request message
	for _, node := range nodes {
		request = request.withBytes(1, encodeNode(node))
	}
	return c.send(ctx, deleteNodes, request.withText(2, group))
}

// member is an entry in a group's list, which may stand for a machine that does not exist.
type member struct {
	id    string
	state cloud.InstanceState
	// failure is set if the machine could not be created.
	failure *cloud.Error
}

func (m member) exists() bool { return m.failure == nil && !strings.Contains(m.id, "/i-placeholder") }

func (c client) members(ctx context.Context, group string) (members []member, err error) {
	const creating, deleting, outOfResources = 2, 3, 1
	reply, err := c.call(ctx, "NodeGroupNodes", about(group))
	for _, instance := range reply.repeated(1) {
		m := member{id: instance.text(1), state: cloud.Running}
		state := instance.message(2)
		switch state.int(1) {
		case creating:
			m.state = cloud.Starting
			if fault := state.message(2); fault.text(1) != "" {
				m.failure = &cloud.Error{Kind: cloud.Invalid, Message: fault.text(1) + ": " + fault.text(2)}
				if fault.int(3) == outOfResources {
					m.failure.Kind = cloud.NoCapacity
				}
			}
		case deleting:
			m.state = cloud.Stopping
		}
		members = append(members, m)
	}
	return members, cmp.Or(err, reply.err())
}

func (c client) templateNode(ctx context.Context, group string) (*corev1.Node, error) {
	const embedded, serialized = 1, 2 // the same bytes either way
	reply, err := c.call(ctx, "NodeGroupTemplateNodeInfo", about(group))
	err = cmp.Or(err, reply.err())
	if err != nil {
		return nil, err
	}
	data := reply.bytes(serialized)
	if len(data) == 0 {
		data = reply.bytes(embedded)
	}
	if len(data) == 0 {
		return nil, errors.ErrUnsupported
	}
	node := &corev1.Node{}
	return node, node.Unmarshal(data)
}

// A server is sent the defaults and returns them with the group's changes. These are near Cluster
// Autoscaler's, yet nobody would choose them, so one that comes back means "left to the pool".
// Each serves several fields, because some servers echo a default into the wrong field.
const (
	unsetThreshold = 0.5 + 1.0/(1<<20)
	unsetDuration  = 15*time.Minute + time.Nanosecond
)

func (c client) options(ctx context.Context, group string) (options cloud.GroupOptions, err error) {
	durations := []struct {
		old, current protowire.Number
		option       **time.Duration
	}{{3, 8, &options.UnneededTime}, {4, 9, &options.UnreadyTime}, {5, 10, &options.ProvisionTime}}

	defaults := message{}.withDouble(1, unsetThreshold).withDouble(2, unsetThreshold)
	for _, d := range durations {
		defaults = defaults.withBytes(d.old, message{}.withInt(1, int64(unsetDuration))).
			withBytes(d.current, message{}.withInt(1, int64(unsetDuration/time.Second)).withInt(2, int64(unsetDuration%time.Second)))
	}
	reply, err := c.call(ctx, "NodeGroupGetOptions", about(group).withBytes(2, defaults))
	if err != nil || !reply.has(1) {
		return options, cmp.Or(err, reply.err())
	}
	given := reply.message(1)
	threshold := func(number protowire.Number) *float64 {
		if value := given.double(number); value != unsetThreshold && value >= 0 && value <= 1 {
			return &value
		}
		return nil
	}
	options.UtilizationThreshold = threshold(1)
	options.GPUUtilizationThreshold = threshold(2)
	options.ZeroOrMax = given.int(6) != 0
	options.IgnoreDaemonUtilization = given.int(7) != 0
	for _, d := range durations {
		value := time.Duration(given.message(d.old).int64(1))
		if current := given.message(d.current); given.has(d.current) {
			value = time.Duration(current.int64(1))*time.Second + time.Duration(current.int(2))
		}
		// A server that knows nothing of a duration sends none, or zero.
		if value > 0 && value != unsetDuration {
			*d.option = &value
		}
	}
	return options, reply.err()
}

func (c client) hourlyPrice(ctx context.Context, node *corev1.Node) (float64, error) {
	// The old and the new kind of timestamp are encoded alike.
	now := time.Now()
	start := message{}.withInt(1, now.Unix())
	end := message{}.withInt(1, now.Add(time.Hour).Unix())
	reply, err := c.call(ctx, "PricingNodePrice", message{}.withBytes(1, encodeNode(node)).
		withBytes(2, start).withBytes(3, end).withBytes(4, start).withBytes(5, end))
	if price := reply.double(1); price < 0 || math.IsNaN(price) || math.IsInf(price, 0) {
		return 0, fmt.Errorf("PricingNodePrice: %v is not a price", price)
	}
	return reply.double(1), cmp.Or(err, reply.err())
}

// gpus takes a refusal for "none", as Cluster Autoscaler does: many servers have no GPUs to tell of.
func (c client) gpus(ctx context.Context) (cloud.GPUs, error) {
	label, err := c.call(ctx, "GPULabel", nil)
	if lost(err) {
		return cloud.GPUs{}, err
	}
	gpus := cloud.GPUs{Label: label.text(1)}
	types, err := c.call(ctx, "GetAvailableGPUTypes", nil)
	if lost(err) {
		return cloud.GPUs{}, err
	}
	for _, entry := range types.repeated(1) {
		gpus.Types = append(gpus.Types, entry.text(1))
	}
	slices.Sort(gpus.Types)
	return gpus, cmp.Or(label.err(), types.err())
}
