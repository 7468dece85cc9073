package aws

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/api/v1alpha1"
)

type image struct {
	id, arch, accelerator string
	// bootMode is empty if the image does not insist on one.
	bootMode ec2types.BootModeType
	// disks are its EBS volumes, the root first. A launch names them all, so that all are encrypted.
	disks []v1alpha1.AWSDisk
}

func newImage(described ec2types.Image, accelerator string) image {
	i := image{
		id: aws.ToString(described.ImageId), arch: goArch(string(described.Architecture)), accelerator: accelerator,
		disks: []v1alpha1.AWSDisk{{Device: aws.ToString(described.RootDeviceName), SizeGiB: defaultRootGiB}},
	}
	if described.BootMode != ec2types.BootModeValuesUefiPreferred {
		i.bootMode = ec2types.BootModeType(described.BootMode)
	}
	for _, mapping := range described.BlockDeviceMappings {
		if mapping.Ebs == nil {
			continue
		}
		disk := v1alpha1.AWSDisk{Device: aws.ToString(mapping.DeviceName), SizeGiB: aws.ToInt32(mapping.Ebs.VolumeSize), Type: string(mapping.Ebs.VolumeType)}
		if root := &i.disks[0]; disk.Device == root.Device {
			root.SizeGiB = max(root.SizeGiB, disk.SizeGiB)
		} else {
			i.disks = append(i.disks, disk)
		}
	}
	return i
}

// imageFor returns false for a type that the class cannot run.
func (c *class) imageFor(t instanceType) (image, bool) {
	// AL2023 needs a later processor than the first Graviton. EC2 launches it there, and it never boots.
	if t.cannotEncrypt || c.Bootstrap == v1alpha1.BootstrapAL2023 && strings.HasPrefix(t.name, "a1.") {
		return image{}, false
	}
	for _, i := range c.images {
		boots := i.bootMode == "" || len(t.bootModes) == 0 || slices.Contains(t.bootModes, i.bootMode)
		if boots && i.arch == t.arch && i.accelerator == t.accelerator {
			return i, true
		}
	}
	return image{}, false
}

// disks returns the image's disks with the class's in their place or after them, the root first.
func (c *class) disks(i image) []v1alpha1.AWSDisk {
	disks := slices.Clone(i.disks)
	for _, disk := range c.Disks {
		disk.Device = cmp.Or(disk.Device, disks[0].Device)
		if at := slices.IndexFunc(disks, func(d v1alpha1.AWSDisk) bool { return d.Device == disk.Device }); at >= 0 {
			disks[at] = disk
		} else {
			disks = append(disks, disk)
		}
	}
	return disks
}

func recommendedImages(version string) []v1alpha1.AWSImage {
	var images []v1alpha1.AWSImage
	for _, variant := range []string{"x86_64/standard", "arm64/standard", "x86_64/nvidia", "arm64/nvidia", "x86_64/neuron"} {
		_, accelerator, _ := strings.Cut(strings.TrimSuffix(variant, "standard"), "/")
		images = append(images, v1alpha1.AWSImage{
			SSMParameter: "/aws/service/eks/optimized-ami/" + version + "/amazon-linux-2023/" + variant + "/recommended/image_id",
			Accelerator:  accelerator,
		})
	}
	return images
}
