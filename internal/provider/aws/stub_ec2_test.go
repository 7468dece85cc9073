package aws

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

type stubSubnet struct {
	id, zone string
	free     int
}

func stubReservation(id, machineType string, ours bool) string {
	item := tag("capacityReservationId", id) + tag("instanceType", machineType) + tag("availabilityZone", zoneA) + tag("availableInstanceCount", 3)
	if ours {
		item += ec2Tags(map[string]string{"discovery": "prod"})
	}
	return item
}

// stubImages are those that a search can find.
var stubImages = []struct{ id, name, owner, arch, created, more string }{
	{"ami-old", "node-1", "self", "x86_64", "2025-01-01", ""},
	{"ami-new", "node-2", "self", "x86_64", "2025-06-01", ""},
	{"ami-arm", "node-2-arm", "self", "arm64", "2025-06-01", ""},
	{"ami-deprecated", "node-3", "self", "x86_64", "2025-07-01", tag("deprecationTime", "2025-08-01T00:00:00.000Z")},
	{"ami-windows", "node-windows", "self", "x86_64", "2025-08-01", tag("platform", "windows")},
	{"ami-stranger", "node-4", "999", "x86_64", "2025-09-01", ""},
}

func searchStubImages(form url.Values) (items []string) {
	owners := values(form, "Owner", "")
	for _, i := range stubImages {
		// An account sees no tags of another's.
		tags := map[string]string{"team": "shop"}
		if i.owner != "self" {
			tags = nil
		}
		if (len(owners) == 0 || slices.Contains(owners, i.owner)) && matches(form, "Filter", "Value", tags, map[string]string{"name": i.name, "state": "available"}) {
			items = append(items, tag("imageId", i.id)+tag("architecture", i.arch)+tag("rootDeviceName", "/dev/xvda")+tag("creationDate", i.created+"T00:00:00.000Z")+i.more)
		}
	}
	return items
}

// The further attributes of some types. They are made up, to give each rule something to tell apart.
var (
	inClusters = tag("placementGroupInfo", tag("supportedStrategies", each("item", "cluster", "spread")))
	twoEFAs    = tag("efaInfo", tag("maximumEfaInterfaces", 2)) + tag("networkCards", each("item",
		tag("networkCardIndex", 0)+tag("maximumNetworkInterfaces", 3), tag("networkCardIndex", 1)+tag("maximumNetworkInterfaces", 3)))
	stubNetworks   = map[string]string{"g4dn.xlarge": twoEFAs}
	stubProcessors = map[string]string{"m5.large": tag("supportedFeatures", tag("item", "nested-virtualization"))}
)

func attachments(most int, limit string) string {
	return tag("ebsInfo", tag("maximumEbsAttachments", most)+tag("attachmentLimitType", limit))
}

var stubTypes = []struct {
	name, arch                        string
	cpus, memory, interfaces, address int
	price                             float64
	more                              string
}{
	{"c6g.large", "arm64", 2, 4096, 3, 10, 0.073, ""},
	{"g4dn.xlarge", "x86_64", 4, 16384, 3, 10, 0.587, "<gpuInfo><gpus><item><name>T4</name><manufacturer>NVIDIA</manufacturer><count>1</count><memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo></item></gpus></gpuInfo><instanceStorageInfo><totalSizeInGB>125</totalSizeInGB><nvmeSupport>required</nvmeSupport></instanceStorageInfo>" + inClusters + attachments(32, "dedicated")},
	{"m5.large", "x86_64", 2, 8192, 3, 10, 0.107, "<hypervisor>nitro</hypervisor>" + inClusters + attachments(27, "shared")},
	{"m5.xlarge", "x86_64", 4, 16384, 4, 15, 0.214, "<hypervisor>xen</hypervisor>"},
	{"mac1.metal", "x86_64_mac", 12, 32768, 8, 30, 1.2, ""},
}

const zoneA, zoneB = "eu-west-1a", "eu-west-1b"

func (s *stub) ec2(action string, form url.Values) (reply, code string) {
	var items []string
	keep := func(tags, attributes map[string]string, item string) {
		if matches(form, "Filter", "Value", tags, attributes) {
			items = append(items, item+ec2Tags(tags))
		}
	}
	ours := map[string]string{"discovery": "prod"}
	switch action {
	case "DescribeInstanceTypes":
		for _, t := range stubTypes {
			items = append(items, tag("instanceType", t.name)+tag("processorInfo", tag("supportedArchitectures", tag("item", t.arch))+stubProcessors[t.name])+
				tag("vCpuInfo", tag("defaultVCpus", t.cpus))+tag("memoryInfo", tag("sizeInMiB", t.memory))+
				tag("networkInfo", tag("maximumNetworkInterfaces", t.interfaces)+tag("ipv4AddressesPerInterface", t.address)+stubNetworks[t.name])+t.more)
		}
		return ec2Page(form, "instanceTypeSet", items)
	case "DescribeInstanceTypeOfferings":
		for _, t := range stubTypes {
			for _, zone := range []string{zoneA, zoneB, "eu-west-1c"} {
				items = append(items, tag("instanceType", t.name)+tag("location", zone))
			}
		}
		return ec2Page(form, "instanceTypeOfferingSet", items)
	case "DescribeSpotPriceHistory":
		for _, change := range [][3]string{{zoneA, "0.04", "02"}, {zoneB, "0.05", "02"}, {zoneA, "0.09", "01"}} {
			items = append(items, tag("instanceType", "m5.large")+tag("availabilityZone", change[0])+tag("spotPrice", change[1])+tag("timestamp", "2026-01-"+change[2]+"T00:00:00Z"))
		}
		return ec2Page(form, "spotPriceHistorySet", items)
	case "DescribeSubnets":
		for _, subnet := range s.subnets {
			keep(ours, map[string]string{"subnet-id": subnet.id},
				tag("subnetId", subnet.id)+tag("vpcId", "vpc-1")+tag("availabilityZone", subnet.zone)+tag("availableIpAddressCount", subnet.free))
		}
		return ec2Page(form, "subnetSet", items)
	case "DescribeSecurityGroups":
		keep(ours, map[string]string{"group-id": "sg-1", "group-name": "nodes", "vpc-id": "vpc-1"}, tag("groupId", "sg-1"))
		keep(nil, map[string]string{"group-id": "sg-2", "group-name": "nodes", "vpc-id": "vpc-2"}, tag("groupId", "sg-2"))
		return ec2Page(form, "securityGroupInfo", items)
	case "DescribeImages":
		id := form.Get("ImageId.1")
		if id == "" {
			return ec2Page(form, "imagesSet", searchStubImages(form))
		}
		if id == "ami-gone" {
			return "", "InvalidAMIID.NotFound"
		}
		arch := "x86_64"
		if strings.Contains(id, "arm64") {
			arch = "arm64"
		}
		return ec2Page(form, "imagesSet", []string{tag("imageId", id) + tag("architecture", arch) + tag("rootDeviceName", "/dev/xvda")})
	case "DescribeCapacityReservations":
		return ec2Page(form, "capacityReservationSet", s.reservations)
	case "DescribePlacementGroups":
		if form.Get("GroupName.1") != "tight" && form.Get("GroupId.1") != "pg-1" {
			return "", "InvalidPlacementGroup.Unknown"
		}
		return ec2Page(form, "placementGroupSet", []string{tag("groupName", "tight") + tag("groupId", "pg-1") + tag("strategy", "cluster") + tag("state", "available")})
	case "CreateLaunchTemplate":
		if s.templates[form.Get("LaunchTemplateName")] != nil {
			return "", "InvalidLaunchTemplateName.AlreadyExistsException"
		}
		s.templates[form.Get("LaunchTemplateName")] = form
		return "", ""
	case "DescribeLaunchTemplates":
		for _, name := range slices.Sorted(maps.Keys(s.templates)) {
			keep(requestTags(s.templates[name]), map[string]string{"launch-template-name": name},
				tag("launchTemplateName", name)+tag("launchTemplateId", name)+tag("createTime", "2020-01-01T00:00:00Z"))
		}
		return ec2Page(form, "launchTemplates", items)
	case "DeleteLaunchTemplate":
		delete(s.templates, form.Get("LaunchTemplateId"))
		return "", ""
	case "DescribeLaunchTemplateVersions":
		return ec2Page(form, "launchTemplateVersionSet", []string{tag("launchTemplateData", tag("instanceType", "m5.large"))})
	case "CreateFleet":
		return s.createFleet(form)
	case "DescribeInstances":
		for _, i := range s.instances {
			attributes := map[string]string{
				"instance-id": i.id, "instance-state-name": i.state, "iam-instance-profile.arn": i.profile,
				"placement-group-name": i.placementGroup, "capacity-reservation-id": i.reservation,
			}
			if !i.hidden && matches(form, "Filter", "Value", i.tags, attributes) {
				items = append(items, tag("instancesSet", tag("item", tag("instanceId", i.id)+tag("instanceType", i.kind)+tag("imageId", i.image)+
					tag("instanceState", tag("name", i.state))+tag("placement", tag("availabilityZone", i.zone))+
					tag("instanceLifecycle", map[bool]string{true: "spot"}[i.spot])+ec2Tags(i.tags))))
			}
		}
		return ec2Page(form, "reservationSet", items)
	case "TerminateInstances":
		ids := values(form, "InstanceId", "")
		for _, id := range ids {
			if i := s.instance(id); i == nil || i.hidden {
				return "", "InvalidInstanceID.NotFound"
			} else if i.locked {
				return "", "OperationNotPermitted"
			}
		}
		for _, id := range ids {
			s.instance(id).state = "terminated"
		}
		return "", ""
	}
	s.t.Errorf("unexpected call to EC2: %s", action)
	return "", "InvalidAction"
}

func (s *stub) instance(id string) *stubInstance {
	if i := slices.IndexFunc(s.instances, func(i *stubInstance) bool { return i.id == path.Base(id) }); i >= 0 {
		return s.instances[i]
	}
	return nil
}

func (s *stub) start(kind, zone string, tags map[string]string) *stubInstance {
	i := &stubInstance{id: fmt.Sprintf("i-%04d", len(s.instances)), kind: kind, zone: zone, state: "running", tags: tags, hidden: s.lagging}
	s.instances = append(s.instances, i)
	return i
}

func (s *stub) createFleet(form url.Values) (reply, code string) {
	if earlier, ok := s.fleets[form.Get("ClientToken")]; ok && earlier[0] == form.Encode() {
		return earlier[1], ""
	} else if ok {
		return "", "IdempotentParameterMismatch"
	}
	byRank := map[int][2]string{}
	for c, name := range values(form, "LaunchTemplateConfigs", ".LaunchTemplateSpecification.LaunchTemplateName") {
		if s.templates[name] == nil {
			return "", "InvalidLaunchTemplateName.NotFoundException"
		}
		prefix := fmt.Sprintf("LaunchTemplateConfigs.%d.Overrides", c+1)
		for o, priority := range values(form, prefix, ".Priority") {
			rank, _ := strconv.Atoi(priority)
			byRank[rank] = [2]string{fmt.Sprintf("%s.%d.", prefix, o+1), s.templates[name].Get("LaunchTemplateData.ImageId")}
		}
	}
	wanted, _ := strconv.Atoi(form.Get("TargetCapacitySpecification.TotalTargetCapacity"))
	var started, failed string
	for rank := 0; rank < len(byRank) && wanted > 0; rank++ {
		kind := form.Get(byRank[rank][0] + "InstanceType")
		zone := form.Get(byRank[rank][0] + "AvailabilityZone")
		override := tag("launchTemplateAndOverrides", tag("overrides", tag("instanceType", kind)+tag("subnetId", form.Get(byRank[rank][0]+"SubnetId"))))
		count := wanted
		if left, limited := s.stock[kind+"/"+zone]; limited && left < wanted {
			count = left
			failed += tag("item", override+tag("errorCode", s.shortage))
		}
		for range count {
			i := s.start(kind, zone, requestTags(form))
			i.image = byRank[rank][1]
			i.subnet = form.Get(byRank[rank][0] + "SubnetId")
			i.spot = form.Get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot"
			started += tag("item", override+tag("instanceType", kind)+tag("instanceIds", tag("item", i.id)))
		}
		wanted -= count
	}
	reply = tag("fleetInstanceSet", started) + tag("errorSet", failed)
	s.fleets[form.Get("ClientToken")] = [2]string{form.Encode(), reply}
	return reply, ""
}
