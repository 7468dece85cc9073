package aws

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/api/v1alpha1"
)

// network is what a type can attach.
type network struct {
	// cards has the most interfaces of each network card, by its index. It is empty if EC2 lists no cards.
	cards map[int32]int32
	// interfaces is the most of the default card, which alone the VPC CNI uses. addresses is the most of each.
	interfaces, addresses int32
	efas                  int32
}

const (
	// hostPods need no address: the CNI's own pod and kube-proxy.
	hostPods = 2
	// prefixSize is how many addresses a delegated prefix has.
	prefixSize = 16
)

// imagePods is the limit on pods that an EKS image sets by itself. Each interface keeps one address for its own use.
func (n network) imagePods() int32 { return n.interfaces*(n.addresses-1) + hostPods }

// networkPods is how many pods the VPC CNI has addresses for, as the class describes it.
func (c *class) networkPods(t instanceType) int32 {
	usable := t.network.interfaces - c.Network.ReservedENIs
	for _, i := range c.Network.Interfaces {
		if i.Card == 0 && i.Type == v1alpha1.EFAOnlyInterface {
			usable--
		}
	}
	slots := usable * (t.network.addresses - 1)
	switch {
	case usable <= 0:
		return 0
	case !c.Network.PrefixDelegation:
		return slots + hostPods
	case t.cpus > 30:
		// With prefixes there are far more addresses than a kubelet can serve. These are the ceilings that EKS recommends.
		return min(slots*prefixSize+hostPods, 250)
	default:
		return min(slots*prefixSize+hostPods, 110)
	}
}

// maxPods is a node's limit on pods.
func (c *class) maxPods(t instanceType) int32 {
	limit := cmp.Or(c.Kubelet.MaxPods, c.networkPods(t))
	if perCore := int64(c.Kubelet.PodsPerCore); perCore > 0 {
		return int32(min(int64(limit), perCore*t.cpus))
	}
	return limit
}

// statedPods is the limit that the user data must state. It is zero where the image arrives at it by
// itself, so that such types share a launch template.
func (c *class) statedPods(t instanceType) int32 {
	// Bottlerocket looks the type up in a table, which lacks those that are newer than the image.
	imageKnows := c.Kubelet.MaxPods == 0 && c.Bootstrap != v1alpha1.BootstrapBottlerocket
	if limit := c.maxPods(t); !imageKnows || limit != t.network.imagePods() {
		return limit
	}
	return 0
}

// interfaces returns those that an instance of the type starts with.
func (c *class) interfaces(t instanceType) []v1alpha1.AWSInterface {
	if len(c.Network.Interfaces) > 0 {
		return c.Network.Interfaces
	}
	if !c.Network.EFA || t.network.efas == 0 {
		return []v1alpha1.AWSInterface{{}}
	}
	// A card takes one adapter, and device 0 is the primary interface's alone.
	var adapters []v1alpha1.AWSInterface
	for card := range t.network.efas {
		adapters = append(adapters, v1alpha1.AWSInterface{Card: card, Device: min(card, 1), Type: v1alpha1.EFAInterface})
	}
	return adapters
}

func countEFAs(interfaces []v1alpha1.AWSInterface) (count int32) {
	for _, i := range interfaces {
		if i.Type == v1alpha1.EFAInterface || i.Type == v1alpha1.EFAOnlyInterface {
			count++
		}
	}
	return count
}

func (c *class) hasRoomForInterfaces(t instanceType) bool {
	beyondCard := func(i v1alpha1.AWSInterface) bool { return i.Device >= t.network.cards[i.Card] }
	interfaces := c.interfaces(t)
	switch {
	case slices.ContainsFunc(c.Network.Interfaces, beyondCard), countEFAs(interfaces) > t.network.efas:
		return false
	case c.Network.PrefixCount > 0 && c.Network.PrefixCount >= t.network.addresses:
		return false
	}
	// EC2 gives no public address to an instance that starts with several adapters.
	return !c.Network.EFA || len(interfaces) == 1 || !aws.ToBool(c.PublicIP)
}

// interfaceRequests returns nil if the primary interface can be left to EC2.
func (c *class) interfaceRequests(t instanceType) (requests []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest) {
	interfaces := c.interfaces(t)
	tracking := c.Network.ConnectionTracking
	tracked := tracking != v1alpha1.AWSConnectionTracking{}
	if slices.Equal(interfaces, []v1alpha1.AWSInterface{{}}) && !c.ipv6() && c.PublicIP == nil && c.Network.PrefixCount == 0 && !tracked {
		return nil
	}
	for _, i := range interfaces {
		request := ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			NetworkCardIndex: ifSet(i.Card), DeviceIndex: &i.Device, InterfaceType: ifSet(i.Type), Groups: c.securityGroups,
		}
		// EC2 refuses every setting of addresses on an interface that has none.
		if i.Type == v1alpha1.EFAOnlyInterface {
			requests = append(requests, request)
			continue
		}
		request.AssociatePublicIpAddress = c.PublicIP
		if c.ipv6() {
			request.Ipv6AddressCount = aws.Int32(1)
			// An instance can be the target of an IPv6 load balancer only by its primary address.
			request.PrimaryIpv6 = ifSet(i.Card == 0 && i.Device == 0)
			request.Ipv6PrefixCount = ifSet(c.Network.PrefixCount)
		} else {
			request.Ipv4PrefixCount = ifSet(c.Network.PrefixCount)
		}
		if tracked {
			request.ConnectionTrackingSpecification = &ec2types.ConnectionTrackingSpecificationRequest{
				TcpEstablishedTimeout: ifSet(tracking.TCPEstablishedTimeout),
				UdpStreamTimeout:      ifSet(tracking.UDPStreamTimeout),
				UdpTimeout:            ifSet(tracking.UDPTimeout),
			}
		}
		requests = append(requests, request)
	}
	return requests
}
