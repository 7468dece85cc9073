// Package aws buys EC2 instances through instant fleets and Auto Scaling groups.
package aws

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/memo"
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
	// Rebalance has a node replaced when EC2 recommends that. Its replacement is often at the same risk.
	Rebalance bool
	// Prices, if set, take the place of the Pricing API, and limit the catalog to their types.
	Prices   []cloud.MachineType
	ReadOnly bool
	Log      *slog.Logger
}

// provider takes each ability of the contract from the part that has it. No part can see the provider.
type provider struct {
	*catalog
	*launcher
	*scalingGroups
	*inventory
	*notifier
	*nodegroup.Creator
	clones *cloner
}

var (
	_ cloud.Launcher   = (*provider)(nil)
	_ cloud.Preparer   = (*provider)(nil)
	_ cloud.Grouper    = (*provider)(nil)
	_ cloud.Classer    = (*provider)(nil)
	_ cloud.Drifter    = (*provider)(nil)
	_ cloud.Repairer   = (*provider)(nil)
	_ cloud.GPULabeler = (*provider)(nil)
	_ cloud.QuotaNamer = (*provider)(nil)
	_ cloud.Notifier   = (*provider)(nil)

	_ cloud.IntroductionCarrier = (*provider)(nil)

	_ cloud.GroupCreator    = (*provider)(nil)
	_ cloud.GroupCloner     = (*provider)(nil)
	_ cloud.UpcomingChecker = (*provider)(nil)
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
	if opts.Rebalance && opts.Queue == "" {
		return nil, errors.New("--aws-replace-on-rebalance needs --aws-interruption-queue, through which the recommendations come")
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
	api := newClients(cfg)
	prices := newPriceSource(opts, api)
	classes := newClassResolver(opts, api)
	cat := newCatalog(opts, api, classes, prices)
	groups := newScalingGroups(opts, api, found, prices, newGroupTemplates(opts, api, cat))
	inv := newInventory(opts, api, groups)
	fleets := &launcher{
		cluster: opts.Cluster, nomad: opts.Nomad, ec2: api.ec2,
		classes: classes, catalog: cat, templates: newLaunchTemplates(opts, api), profiles: newInstanceProfiles(opts, api, inv),
		addresses: &addressBook{debits: memo.Recent[[]debit]{TTL: consistencyLag}}, inventory: inv,
	}
	notices := &notifier{log: opts.Log, catalog: cat, inventory: inv, warned: memo.Recent[struct{}]{TTL: time.Minute}}
	// Receiving a message hides it from other readers, so a read-only provider leaves the queue alone.
	if opts.Queue != "" && !opts.ReadOnly {
		notices.queue = newNoticeQueue(opts, api, inv, groups)
	}
	clones := &cloner{nodegroups: groups.nodegroups, ec2: api.ec2, catalog: cat, groups: groups}
	return &provider{
		catalog: cat, launcher: fleets, scalingGroups: groups, inventory: inv, notifier: notices,
		Creator: &nodegroup.Creator{Maker: clones}, clones: clones,
	}, nil
}

func (*provider) Name() string { return "aws" }

func (*provider) NodeClassKinds() []string { return []string{classKind} }

func (*provider) GPUs(context.Context) (cloud.GPUs, error) {
	return cloud.GPUs{Label: "k8s.amazonaws.com/accelerator"}, nil
}

// QuotaOf follows EC2's quotas of vCPUs, which go by the letters with which a type's name begins.
func (*provider) QuotaOf(machineType string) string {
	letters := machineType[:len(machineType)-len(strings.TrimLeft(machineType, "abcdefghijklmnopqrstuvwxyz"))]
	switch letters {
	case "g", "gr", "vt":
		return "G and VT"
	case "dl", "f", "hpc", "inf", "mac", "p", "trn", "u", "x":
		return strings.ToUpper(letters)
	default:
		return "Standard"
	}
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
