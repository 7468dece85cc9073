package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go/middleware"

	"github.com/neap/neap/internal/provider/nodegroup"
)

// clients are the AWS services that the provider calls. Each part keeps only those that it needs.
type clients struct {
	ec2     *ec2.Client
	scaling *autoscaling.Client
	eks     *eks.Client
	iam     *iam.Client
	pricing *pricing.Client
	sqs     *sqs.Client
	ssm     *ssm.Client
}

func newClients(cfg aws.Config) clients {
	return clients{
		ec2:     ec2.NewFromConfig(cfg),
		scaling: autoscaling.NewFromConfig(cfg),
		eks:     eks.NewFromConfig(cfg),
		iam:     iam.NewFromConfig(cfg),
		pricing: pricing.NewFromConfig(cfg, func(o *pricing.Options) { o.Region = pricingRegion(cfg.Region) }),
		sqs:     sqs.NewFromConfig(cfg),
		ssm:     ssm.NewFromConfig(cfg),
	}
}

func refuseWrites(stack *middleware.Stack) error {
	if call := stack.ID(); !strings.HasPrefix(call, "Describe") && !strings.HasPrefix(call, "Get") {
		return nodegroup.Invalid("%s is a write, and the provider is read-only", call)
	}
	return nil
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

// ifSet leaves a zero out of a request.
func ifSet[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func tagFilters(tags map[string]string) []ec2types.Filter {
	var filters []ec2types.Filter
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tags[key] == "*" {
			filters = append(filters, filter("tag-key", key))
		} else {
			filters = append(filters, filter("tag:"+key, tags[key]))
		}
	}
	return filters
}

func tagList(tags map[string]string) []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, ec2types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

func tagMap(tags []ec2types.Tag) map[string]string {
	values := make(map[string]string, len(tags))
	for _, tag := range tags {
		values[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return values
}

// hasTags takes a wanted value of "*" for any.
func hasTags(tags, wanted map[string]string) bool {
	for key, want := range wanted {
		if value, ok := tags[key]; !ok || want != "*" && value != want {
			return false
		}
	}
	return true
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
