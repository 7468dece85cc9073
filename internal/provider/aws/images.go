package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/provider/aws/awsclass"
	"github.com/neap/neap/internal/provider/nodegroup"
)

type image struct {
	id, arch, accelerator string
	// bootMode is empty if the image does not insist on one.
	bootMode ec2types.BootModeType
	// disks are its EBS volumes, the root first. A launch names them all, so that all are encrypted.
	disks      []v1alpha1.AWSDisk
	created    time.Time
	deprecated bool
}

func newImage(described ec2types.Image, accelerator string) image {
	i := image{
		id: aws.ToString(described.ImageId), arch: goArch(string(described.Architecture)), accelerator: accelerator,
		disks: []v1alpha1.AWSDisk{{Device: aws.ToString(described.RootDeviceName)}},
	}
	i.created, _ = time.Parse(time.RFC3339, aws.ToString(described.CreationDate)) // one with no date counts as the oldest
	if from, err := time.Parse(time.RFC3339, aws.ToString(described.DeprecationTime)); err == nil {
		i.deprecated = time.Now().After(from)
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
			root.SizeGiB = disk.SizeGiB
		} else {
			i.disks = append(i.disks, disk)
		}
	}
	return i
}

// newestFirst puts deprecated images last, and never depends on the order of EC2's reply.
func newestFirst(a, b image) int {
	switch {
	case a.deprecated && !b.deprecated:
		return 1
	case b.deprecated && !a.deprecated:
		return -1
	}
	return cmp.Or(b.created.Compare(a.created), strings.Compare(a.id, b.id))
}

// imageFor returns false for a type that none of the class's images can run on.
func (c *class) imageFor(t instanceType) (image, bool) {
	// AL2023 needs a later processor than the first Graviton. EC2 launches it there, and it never boots.
	if t.arch == "" || t.cannotEncrypt || c.Bootstrap == v1alpha1.BootstrapAL2023 && strings.HasPrefix(t.name, "a1.") {
		return image{}, false
	}
	for _, i := range c.images {
		boots := i.bootMode == "" || len(t.bootModes) == 0 || slices.Contains(t.bootModes, i.bootMode)
		hasDrivers := i.accelerator == t.accelerator || i.accelerator == v1alpha1.AnyAccelerator
		if boots && hasDrivers && i.arch == t.arch {
			return i, true
		}
	}
	return image{}, false
}

// wantedImages has the default filled in.
func (c *class) wantedImages() []v1alpha1.AWSImage {
	if alias, ofEKS := awsclass.Latest(c.Bootstrap); ofEKS && len(c.Images) == 0 {
		return []v1alpha1.AWSImage{{Alias: alias.String()}}
	}
	return c.Images
}

func (r *classResolver) resolveImages(ctx context.Context, c *class) error {
	for _, want := range c.wantedImages() {
		var found []image
		var err error
		switch {
		case want.Alias != "":
			found, err = r.imagesOfAlias(ctx, want.Alias, c.EKS.Version)
		case want.ID != "" || want.SSMParameter != "":
			found, err = r.namedImage(ctx, want)
		default:
			found, err = r.searchImages(ctx, want)
		}
		// Among candidates for the newest, an image that has been withdrawn is merely one fewer.
		if err != nil && (c.ImageChoice != v1alpha1.NewestImage || !errors.Is(err, errNoImage)) {
			return err
		}
		c.images = append(c.images, found...)
	}
	if len(c.images) == 0 {
		return nodegroup.Invalid("no image in %s matches", r.region)
	}
	if c.ImageChoice == v1alpha1.NewestImage {
		slices.SortStableFunc(c.images, newestFirst)
	}
	return nil
}

func (r *classResolver) imagesOfAlias(ctx context.Context, text, kubernetes string) (found []image, _ error) {
	alias, _ := awsclass.ParseAlias(text) // the class has been checked
	for _, variant := range alias.Variants(kubernetes) {
		id, err := r.parameter(ctx, variant.SSMParameter)
		if codeOf(err) == "ParameterNotFound" {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", variant.SSMParameter, classify(err))
		}
		images, err := r.namedImage(ctx, v1alpha1.AWSImage{ID: id, Accelerator: variant.Accelerator})
		if err != nil {
			return nil, err
		}
		found = append(found, images...)
	}
	if len(found) == 0 {
		return nil, nodegroup.Invalid("there is no image %s for EKS %s", text, kubernetes)
	}
	return found, nil
}

func (r *classResolver) parameter(ctx context.Context, name string) (string, error) {
	out, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.Parameter.Value), nil
}

var errNoImage = errors.New("an image is missing")

// namedImage returns the one image that an id or a parameter names.
func (r *classResolver) namedImage(ctx context.Context, want v1alpha1.AWSImage) (_ []image, err error) {
	if want.ID == "" {
		want.ID, err = r.parameter(ctx, want.SSMParameter)
		if codeOf(err) == "ParameterNotFound" {
			return nil, fmt.Errorf("%w: %s: %w", errNoImage, want.SSMParameter, classify(err))
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", want.SSMParameter, classify(err))
		}
	}
	out, err := r.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{want.ID}})
	if code := codeOf(err); code == "InvalidAMIID.NotFound" || code == "InvalidAMIID.Unavailable" || err == nil && len(out.Images) == 0 {
		return nil, fmt.Errorf("%w: %w", errNoImage, nodegroup.Invalid("there is no image %s in %s", want.ID, r.region))
	} else if err != nil {
		return nil, classify(err)
	}
	return []image{newImage(out.Images[0], want.Accelerator)}, nil
}

// searchImages returns what a name or tags match, which may be nothing.
func (r *classResolver) searchImages(ctx context.Context, want v1alpha1.AWSImage) (found []image, _ error) {
	query := &ec2.DescribeImagesInput{
		Filters: append(tagFilters(want.Tags), filter("state", "available")), IncludeDeprecated: new(true), MaxResults: aws.Int32(1000),
	}
	if want.Name != "" {
		query.Filters = append(query.Filters, filter("name", want.Name))
		// Anyone may publish an image under any name, whereas only the account's own tags are seen.
		query.Owners = []string{"self", "amazon"}
	}
	if want.Owner != "" {
		query.Owners = []string{want.Owner}
	}
	matches, err := collect(ctx, ec2.NewDescribeImagesPaginator(r.ec2, query), func(page *ec2.DescribeImagesOutput) []ec2types.Image { return page.Images })
	for _, described := range matches {
		if !strings.EqualFold(string(described.Platform), "windows") {
			found = append(found, newImage(described, want.Accelerator))
		}
	}
	slices.SortFunc(found, newestFirst)
	return found, err
}
