package aws

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	strictjson "sigs.k8s.io/json"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws/awsclass"
)

const classKind = "AWSNodeClass"

// class is a node class with its selectors resolved. Its zero value describes a plain EKS node.
type class struct {
	v1alpha1.AWSNodeClassSpec
	name string
	// revision changes with the spec as it was written, and with nothing that was resolved.
	revision string
	// subnets are by zone, each zone's in the order of their ids.
	subnets        map[string][]ec2types.Subnet
	securityGroups []string
	// images are in the order in which a type tries them.
	images []image
	// placement is the zero value if the class has no placement group.
	placement ec2types.PlacementGroup
}

func digest(value any) string {
	text, _ := json.Marshal(value) // only plain data comes here
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}

func decodeClass(document cloud.NodeClass, nomad bool) (*class, error) {
	c := &class{name: document.Name}
	if len(document.Spec) == 0 {
		return nil, errors.New("it has no spec")
	}
	unknown, err := strictjson.UnmarshalStrict(document.Spec, &c.AWSNodeClassSpec)
	err = errors.Join(append(unknown, err)...)
	if err != nil {
		return nil, err
	}
	lasting := c.AWSNodeClassSpec
	lasting.CapacityReservations = nil
	lasting.CapacityReservationTypes = nil
	c.revision = digest(lasting)

	c.Bootstrap = awsclass.Bootstrap(&c.AWSNodeClassSpec, nomad)
	return c, awsclass.Check(&c.AWSNodeClassSpec, nomad)
}

func (c *class) ipv6() bool { return strings.Contains(c.EKS.ServiceCIDR, ":") }

// suits reports whether a type has what the class asks of it, an image aside.
func (c *class) suits(t instanceType) bool {
	// The VPC CNI gives pods IPv6 addresses only from prefixes.
	needsNitro := c.ipv6() || c.Network.PrefixDelegation || c.Network.PrefixCount > 0 || c.Network.ConnectionTracking != v1alpha1.AWSConnectionTracking{}
	strategy := ec2types.PlacementGroupStrategy(c.placement.Strategy)
	switch {
	case needsNitro && t.xen:
		return false
	case c.NestedVirtualization && !t.nestsMachines:
		return false
	case strategy != "" && !slices.Contains(t.placementStrategies, strategy):
		return false
	}
	return c.hasRoomForInterfaces(t) && c.maxPods(t) > 0
}

// setUp returns the image of a type that the class can launch.
func (c *class) setUp(t instanceType) (image, bool) {
	i, bootable := c.imageFor(t)
	return i, bootable && c.suits(t)
}
