package aws

import (
	"cmp"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/provider/aws/awsclass"
)

const (
	// defaultDiskGiB is the least size of the disk that holds pods' storage, unless the class lists it.
	defaultDiskGiB = 20
	// Bottlerocket's root disk holds its read-only system, and all else is on its data volume.
	bottlerocketRootGiB = 4
	bottlerocketData    = "/dev/xvdb"
)

func (c *class) runsBottlerocket() bool {
	return c.Bootstrap == v1alpha1.BootstrapBottlerocket || awsclass.AliasFamily(&c.AWSNodeClassSpec) == v1alpha1.BootstrapBottlerocket
}

// plainDisks are those of an image of which only the size of the root is known, if that.
func plainDisks(rootGiB int32) []v1alpha1.AWSDisk { return []v1alpha1.AWSDisk{{SizeGiB: rootGiB}} }

func indexOfDevice(disks []v1alpha1.AWSDisk, device string) int {
	return slices.IndexFunc(disks, func(d v1alpha1.AWSDisk) bool { return d.Device == device })
}

// disks returns the image's disks with the class's in their place or after them, the root first.
func (c *class) disks(i image) []v1alpha1.AWSDisk {
	disks := slices.Clone(i.disks)
	put := func(disk v1alpha1.AWSDisk) {
		if at := indexOfDevice(disks, disk.Device); at >= 0 {
			disks[at] = disk
		} else {
			disks = append(disks, disk)
		}
	}
	atLeast := func(device string, gib int32) {
		if at := indexOfDevice(i.disks, device); at >= 0 {
			gib = max(gib, i.disks[at].SizeGiB)
		}
		put(v1alpha1.AWSDisk{Device: device, SizeGiB: gib})
	}
	forPods := disks[0].Device
	if c.runsBottlerocket() {
		atLeast(disks[0].Device, bottlerocketRootGiB)
		forPods = bottlerocketData
	}
	atLeast(forPods, defaultDiskGiB)
	for _, disk := range c.Disks {
		disk.Device = cmp.Or(disk.Device, forPods)
		put(disk)
	}
	return disks
}

// podDisk picks, from what disks returns, the one that holds pods' storage.
func (c *class) podDisk(disks []v1alpha1.AWSDisk) v1alpha1.AWSDisk {
	if at := slices.IndexFunc(disks, func(d v1alpha1.AWSDisk) bool { return d.PodStorage }); at >= 0 {
		return disks[at]
	}
	if c.runsBottlerocket() {
		return disks[indexOfDevice(disks, bottlerocketData)]
	}
	return disks[0]
}

func diskRequest(disk v1alpha1.AWSDisk) ec2types.LaunchTemplateBlockDeviceMappingRequest {
	return ec2types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: &disk.Device, Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{
		VolumeSize:               ifSet(disk.SizeGiB),
		VolumeType:               ec2types.VolumeType(cmp.Or(disk.Type, "gp3")),
		Iops:                     disk.IOPS,
		Throughput:               disk.Throughput,
		Encrypted:                cmp.Or(disk.Encrypted, new(true)),
		KmsKeyId:                 ifSet(disk.KMSKeyID),
		SnapshotId:               ifSet(disk.SnapshotID),
		VolumeInitializationRate: disk.InitializationRate,
		DeleteOnTermination:      new(true),
	}}
}
