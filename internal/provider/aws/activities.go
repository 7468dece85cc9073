package aws

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/neap/neap/cloud"
)

// failure says, from its scaling activities, why a group is short of its target, or returns nil.
func (s *scalingGroups) failure(ctx context.Context, g *scalingGroup) (*cloud.Error, error) {
	if s.delivered(g) >= g.sizes.Target {
		return nil, nil
	}
	if g.suspended("Launch") {
		return &cloud.Error{Kind: cloud.Invalid, Message: "the group's Launch process is suspended"}, nil
	}
	// What failed before the group was last grown says nothing of this attempt.
	since, ok := s.grown.Get(g.sizes.Name)
	if !ok {
		since = time.Now().Add(-failureWindow)
	}
	// Activities in progress come first, then the newest, so the first page with a launch is enough.
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(s.scaling, &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: g.AutoScalingGroupName,
		Filters:              []asgtypes.Filter{{Name: new("StartTimeLowerBound"), Values: []string{since.UTC().Format(time.RFC3339)}}},
	})
	var latest asgtypes.Activity
	for latest.StartTime == nil && pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, activity := range page.Activities {
			if started := aws.ToTime(activity.StartTime); strings.HasPrefix(aws.ToString(activity.Description), "Launching") && started.After(since) {
				latest = activity
				since = started
			}
		}
	}
	if latest.StatusCode != asgtypes.ScalingActivityStatusCodeFailed && latest.StatusCode != asgtypes.ScalingActivityStatusCodeCancelled {
		return nil, nil
	}
	return activityFailure(aws.ToString(latest.StatusMessage)), nil
}

// activityFailure reads the status message of a failed scaling activity, which has no field for a code.
func activityFailure(message string) *cloud.Error {
	failure := &cloud.Error{Kind: activityKind(message), Message: message}
	if text := strings.ToLower(message); strings.Contains(text, "vcpu limit") || strings.Contains(text, "vcpulimitexceeded") {
		failure.Scope = cloud.FamilyQuota
	}
	return failure
}

func activityKind(message string) cloud.ErrorKind {
	for _, word := range strings.Fields(message) {
		if kind, ok := refusals[strings.Trim(word, ".,:()")]; ok && kind != cloud.Throttled {
			return kind
		}
	}
	message = strings.ToLower(message)
	mentions := func(phrase string) bool { return strings.Contains(message, phrase) }
	switch {
	case mentions("vcpu limit"), mentions("quota"), mentions("instance count exceeded"):
		return cloud.Quota
	case mentions("sufficient"), mentions("no spot capacity"), mentions("not enough free addresses"):
		return cloud.NoCapacity
	}
	return cloud.Invalid
}
