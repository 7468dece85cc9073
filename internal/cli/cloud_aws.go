package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws"
)

type awsOption struct{ aws.Options }

func (o *awsOption) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Region, "aws-region", "", "the AWS region (default: that of AWS_REGION or the profile)")
	flags.StringArrayVar(&o.DiscoveryTags, "aws-discovery-tags", nil,
		"find the Auto Scaling groups that have all of these tags, as `KEY[=VALUE],...`; may be repeated (default: Cluster Autoscaler's two tags)")
	flags.StringArrayVar(&o.Groups, "aws-group", nil, "use this Auto Scaling group, as `[MIN:MAX:]NAME`; may be repeated")
	flags.StringVar(&o.Queue, "aws-interruption-queue", "", "the name or URL of the SQS queue with interruption notices")
	flags.BoolVar(&o.Rebalance, "aws-replace-on-rebalance", false, "replace a spot node when EC2 recommends that, ahead of any interruption")
}

func (o *awsOption) open(ctx context.Context, env cloudEnv) (cloud.Provider, error) {
	o.Cluster = env.cluster
	o.Nomad = env.nomad != ""
	o.Prices = env.catalog
	o.ReadOnly = env.readOnly
	o.Log = env.log
	return aws.Open(ctx, o.Options)
}
