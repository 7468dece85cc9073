package aws

import (
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/neap/neap/cloud"
)

var refusals = map[string]cloud.ErrorKind{
	"InsufficientInstanceCapacity":                cloud.NoCapacity,
	"InsufficientCapacity":                        cloud.NoCapacity,
	"InsufficientHostCapacity":                    cloud.NoCapacity,
	"InsufficientReservedInstanceCapacity":        cloud.NoCapacity,
	"InsufficientFreeAddressesInSubnet":           cloud.NoCapacity,
	"InsufficientVolumeCapacity":                  cloud.NoCapacity,
	"InvalidCapacityReservationState.Unavailable": cloud.NoCapacity,
	"ReservationCapacityExceeded":                 cloud.NoCapacity,
	"SpotMaxPriceTooLow":                          cloud.NoCapacity,
	"UnfulfillableCapacity":                       cloud.NoCapacity,
	"Unsupported":                                 cloud.NoCapacity, // a type that the zone does not have

	"InstanceLimitExceeded":        cloud.Quota,
	"MaxFleetCountExceeded":        cloud.Quota,
	"MaxSpotInstanceCountExceeded": cloud.Quota,
	"VcpuLimitExceeded":            cloud.Quota,
	"VolumeLimitExceeded":          cloud.Quota,
	"LimitExceeded":                cloud.Quota,

	"ResourceContention":        cloud.Throttled,
	"ScalingActivityInProgress": cloud.Throttled,
}

func kindOf(code string) (cloud.ErrorKind, bool) {
	if _, ok := retry.DefaultThrottleErrorCodes[code]; ok {
		return cloud.Throttled, true
	}
	kind, ok := refusals[code]
	return kind, ok
}

func codeOf(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// classify turns a refusal into a cloud.Error. A server's fault or a lost reply stays as it is,
// since the call may have taken effect.
func classify(err error) error {
	code := codeOf(err)
	if kind, ok := kindOf(code); ok {
		return &cloud.Error{Kind: kind, Message: err.Error()}
	}
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if ok && code != "" && !strings.HasPrefix(code, "RequestTimeout") &&
		reply.HTTPStatusCode() >= http.StatusBadRequest && reply.HTTPStatusCode() < http.StatusInternalServerError {
		return &cloud.Error{Kind: cloud.Invalid, Message: err.Error()}
	}
	return err
}
