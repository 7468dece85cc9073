package migrate

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/api/v1alpha1"
)

// ec2NodeClass holds what is carried over of an EC2NodeClass of karpenter.k8s.aws/v1 or v1beta1.
type ec2NodeClass struct {
	Subnets         []selectorTerm              `json:"subnetSelectorTerms"`
	SecurityGroups  []selectorTerm              `json:"securityGroupSelectorTerms"`
	Reservations    []selectorTerm              `json:"capacityReservationSelectorTerms"`
	PlacementGroup  *v1alpha1.AWSPlacementGroup `json:"placementGroupSelector"`
	Role            string                      `json:"role"`
	InstanceProfile string                      `json:"instanceProfile"`
	AMIFamily       string                      `json:"amiFamily"`
	Images          []amiTerm                   `json:"amiSelectorTerms"`
	UserData        string                      `json:"userData"`
	Tags            map[string]string           `json:"tags"`
	// Kubelet may have any field of the kubelet's configuration.
	Kubelet            map[string]json.RawMessage     `json:"kubelet"`
	Disks              []blockDeviceMapping           `json:"blockDeviceMappings"`
	InstanceStore      string                         `json:"instanceStorePolicy"`
	DetailedMonitoring bool                           `json:"detailedMonitoring"`
	PublicIP           *bool                          `json:"associatePublicIPAddress"`
	PrefixCount        int32                          `json:"ipPrefixCount"`
	ConnectionTracking v1alpha1.AWSConnectionTracking `json:"connectionTracking"`
	Interfaces         []struct {
		Card   int32  `json:"networkCardIndex"`
		Device int32  `json:"deviceIndex"`
		Type   string `json:"interfaceType"`
	} `json:"networkInterfaces"`
	CPU struct {
		NestedVirtualization string `json:"nestedVirtualization"`
	} `json:"cpuOptions"`
	Metadata struct {
		Endpoint string `json:"httpEndpoint"`
		IPv6     string `json:"httpProtocolIPv6"`
		Tokens   string `json:"httpTokens"`
		HopLimit int32  `json:"httpPutResponseHopLimit"`
	} `json:"metadataOptions"`
}

type selectorTerm struct {
	ID                    string            `json:"id"`
	Name                  string            `json:"name"`
	Tags                  map[string]string `json:"tags"`
	Owner                 string            `json:"ownerID"`
	InstanceMatchCriteria string            `json:"instanceMatchCriteria"`
}

type amiTerm struct {
	Alias        string            `json:"alias"`
	ID           string            `json:"id"`
	SSMParameter string            `json:"ssmParameter"`
	Name         string            `json:"name"`
	Owner        string            `json:"owner"`
	Tags         map[string]string `json:"tags"`
}

type blockDeviceMapping struct {
	Device string `json:"deviceName"`
	Root   bool   `json:"rootVolume"`
	EBS    struct {
		Size                resource.Quantity `json:"volumeSize"`
		Type                string            `json:"volumeType"`
		IOPS                *int32            `json:"iops"`
		Throughput          *int32            `json:"throughput"`
		Encrypted           *bool             `json:"encrypted"`
		KMSKeyID            string            `json:"kmsKeyID"`
		SnapshotID          string            `json:"snapshotID"`
		InitializationRate  *int32            `json:"volumeInitializationRate"`
		DeleteOnTermination *bool             `json:"deleteOnTermination"`
	} `json:"ebs"`
}
