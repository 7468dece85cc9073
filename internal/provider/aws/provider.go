// Package aws buys EC2 instances through instant fleets and Auto Scaling groups.
package aws

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go/middleware"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// Tags that Neap sets or reads.
const (
	tagCluster      = "neap.dev/cluster"
	tagPool         = "neap.dev/pool"
	tagToken        = "neap.dev/token"
	tagRevision     = "neap.dev/revision"
	tagCapacityType = "neap.dev/capacity-type"
	tagGroup        = "aws:autoscaling:groupName"
	// tagOwnedPrefix, with the cluster's name, is how Kubernetes' own AWS controllers know a node.
	tagOwnedPrefix = "kubernetes.io/cluster/"
)

// Options set the provider up for one cluster.
type Options struct {
	// Cluster may be empty if only the catalog is read.
	Cluster string
	// Region overrides that of the SDK's configuration.
	Region string
	// Nomad says that machines join Nomad and not Kubernetes.
	Nomad bool
	// DiscoveryTags each find the groups that have all of KEY[=VALUE],...
	DiscoveryTags []string
	// Groups each name a group, as [MIN:MAX:]NAME.
	Groups []string
	// Queue is the name or the URL of the SQS queue with interruption notices, if there is one.
	Queue string
	// Prices, if set, take the place of the Pricing API, and limit the catalog to their types.
	Prices   []cloud.MachineType
	ReadOnly bool
	Log      *slog.Logger
}

type provider struct {
	Options
	discovery discovery

	ec2     *ec2.Client
	scaling *autoscaling.Client
	eks     *eks.Client
	pricing *pricing.Client
	ssm     *ssm.Client

	hardware   cache[hardware]
	onDemand   cache[map[string]float64]
	spot       cache[map[typeInZone]float64]
	classes    cache[*class]
	reserved   cache[[]ec2types.CapacityReservation]
	blueprints cache[blueprint]
	managed    cache[*ekstypes.Nodegroup]

	lookups      batcher[ec2types.Instance]
	terminations batcher[error]
	locks        nodegroup.Locks
	// missed holds the named groups that were lately reported as not found.
	missed recent[struct{}]

	// EC2 and Auto Scaling are eventually consistent, so what was just done is remembered.
	launched  recent[cloud.Instance] // by EC2 id
	removed   recent[struct{}]       // members terminated, by EC2 id
	members   recent[string]         // the group of each member listed, by EC2 id
	grown     recent[time.Time]      // by group
	templates recent[time.Time]      // when each launch template in use was made, by name
	sweeps    cache[struct{}]
	started   time.Time
}

var (
	_ cloud.Launcher   = (*provider)(nil)
	_ cloud.Preparer   = (*provider)(nil)
	_ cloud.Grouper    = (*provider)(nil)
	_ cloud.Classer    = (*provider)(nil)
	_ cloud.Drifter    = (*provider)(nil)
	_ cloud.Repairer   = (*provider)(nil)
	_ cloud.GPULabeler = (*provider)(nil)
)

// Open returns the provider, with credentials from the SDK's standard chain.
func Open(ctx context.Context, opts Options) (cloud.Provider, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(opts.Region),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(time.Minute)))
	if err != nil {
		return nil, err
	}
	return open(cfg, opts)
}

func open(cfg aws.Config, opts Options) (cloud.Provider, error) {
	opts.Region = cfg.Region
	if opts.Region == "" {
		return nil, errors.New("no region: set --aws-region or AWS_REGION")
	}
	if opts.Cluster == "" && !opts.ReadOnly {
		return nil, errors.New("the cluster needs a name, to mark its instances with")
	}
	found, err := parseDiscovery(opts)
	if err != nil {
		return nil, err
	}
	if opts.ReadOnly {
		cfg.APIOptions = append(cfg.APIOptions, refuseWrites)
	}
	p := &provider{
		Options:   opts,
		discovery: found,
		ec2:       ec2.NewFromConfig(cfg),
		scaling:   autoscaling.NewFromConfig(cfg),
		eks:       eks.NewFromConfig(cfg),
		pricing:   pricing.NewFromConfig(cfg, func(o *pricing.Options) { o.Region = pricingRegion(cfg.Region) }),
		ssm:       ssm.NewFromConfig(cfg),

		hardware:   cache[hardware]{ttl: 6 * time.Hour, stale: opts.Log},
		onDemand:   cache[map[string]float64]{ttl: 12 * time.Hour, stale: opts.Log},
		spot:       cache[map[typeInZone]float64]{ttl: 15 * time.Minute, stale: opts.Log},
		classes:    cache[*class]{ttl: time.Minute},
		reserved:   cache[[]ec2types.CapacityReservation]{ttl: time.Minute},
		blueprints: cache[blueprint]{ttl: 5 * time.Minute, stale: opts.Log},
		managed:    cache[*ekstypes.Nodegroup]{ttl: 5 * time.Minute, stale: opts.Log},
		sweeps:     cache[struct{}]{ttl: time.Hour},

		launched:  recent[cloud.Instance]{ttl: consistencyLag},
		removed:   recent[struct{}]{ttl: consistencyLag},
		members:   recent[string]{ttl: consistencyLag},
		grown:     recent[time.Time]{ttl: failureWindow},
		templates: recent[time.Time]{ttl: templateLife},
		missed:    recent[struct{}]{ttl: time.Hour},
		started:   time.Now(),
	}
	p.lookups.call = p.describeByID
	p.terminations.call = p.terminateByID
	// Receiving a message hides it from other readers, so a read-only provider leaves the queue alone.
	if opts.Queue == "" || opts.ReadOnly {
		return p, nil
	}
	return &notifier{provider: p, sqs: sqs.NewFromConfig(cfg), url: cache[string]{ttl: time.Hour}, waiting: recent[[]string]{ttl: time.Hour}}, nil
}

func refuseWrites(stack *middleware.Stack) error {
	if call := stack.ID(); !strings.HasPrefix(call, "Describe") && !strings.HasPrefix(call, "Get") {
		return nodegroup.Invalid("%s is a write, and the provider is read-only", call)
	}
	return nil
}

func (*provider) Name() string { return "aws" }

func (*provider) NodeClassKinds() []string { return []string{classKind} }

func (*provider) GPUs(context.Context) (cloud.GPUs, error) {
	return cloud.GPUs{Label: "k8s.amazonaws.com/accelerator"}, nil
}

// RepairPolicies cover the kubelet's own condition and those of the EKS node monitoring agent.
func (*provider) RepairPolicies() []cloud.RepairPolicy {
	policies := []cloud.RepairPolicy{
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, Toleration: 30 * time.Minute},
		{Condition: "AcceleratedHardwareReady", Status: corev1.ConditionFalse, Toleration: 10 * time.Minute},
	}
	for _, condition := range []corev1.NodeConditionType{corev1.NodeReady, "StorageReady", "NetworkingReady", "KernelReady", "ContainerRuntimeReady"} {
		policies = append(policies, cloud.RepairPolicy{Condition: condition, Status: corev1.ConditionFalse, Toleration: 30 * time.Minute})
	}
	return policies
}

type pager[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Option)) (Page, error)
}

// collect returns the items of every page, or none: a partial list would pass for a whole one.
func collect[Page, Option, Item any](ctx context.Context, pages pager[Page, Option], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func providerID(zone, id string) string { return fmt.Sprintf("aws:///%s/%s", zone, id) }

// ec2ID returns the last part of a provider id, which a node on Fargate or in another cloud lacks.
func ec2ID(providerID string) (string, error) {
	id := providerID[strings.LastIndex(providerID, "/")+1:]
	// A wildcard in a filter's value would match other instances.
	if !strings.HasPrefix(providerID, "aws://") || !strings.HasPrefix(id, "i-") || strings.ContainsAny(id, `*?\`) {
		return "", fmt.Errorf("%q is not an EC2 instance: %w", providerID, errors.ErrUnsupported)
	}
	return id, nil
}
