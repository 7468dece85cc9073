package awsclass

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
)

const latest = "latest"

// Alias is one release of a family of EKS images.
type Alias struct {
	// Family is the bootstrap that the images take.
	Family  v1alpha1.AWSBootstrap
	Release string
}

var families = map[string]v1alpha1.AWSBootstrap{
	"al2023":       v1alpha1.BootstrapAL2023,
	"al2":          v1alpha1.BootstrapAL2,
	"bottlerocket": v1alpha1.BootstrapBottlerocket,
}

var releasePattern = regexp.MustCompile(`^(latest|v?[0-9][0-9a-z.-]*)$`)

// ParseAlias reads FAMILY@RELEASE.
func ParseAlias(text string) (Alias, error) {
	family, release, _ := strings.Cut(text, "@")
	if families[family] == "" || !releasePattern.MatchString(release) {
		return Alias{}, fmt.Errorf("the alias %q is not al2023, al2 or bottlerocket, then @ and latest or a release such as v20250915", text)
	}
	return Alias{families[family], release}, nil
}

// Latest returns the alias of a family's latest release, and false for a bootstrap that is not of an EKS image.
func Latest(family v1alpha1.AWSBootstrap) (Alias, bool) {
	alias := Alias{family, latest}
	_, err := ParseAlias(alias.String())
	return alias, err == nil
}

func (a Alias) String() string { return strings.ToLower(string(a.Family)) + "@" + a.Release }

// Variants returns the public parameters that name the release's images for a version of Kubernetes.
// Not every release has every variant.
func (a Alias) Variants(kubernetes string) []v1alpha1.AWSImage {
	var images []v1alpha1.AWSImage
	add := func(parameter, accelerator string) {
		images = append(images, v1alpha1.AWSImage{SSMParameter: "/aws/service/" + parameter + "/image_id", Accelerator: accelerator})
	}
	// Amazon Linux has a v before its releases, and Bottlerocket has none.
	release := strings.TrimPrefix(a.Release, "v")
	amazonLinux := func(folder, name, accelerator string) {
		leaf := "recommended"
		if a.Release != latest {
			leaf = name + "-" + kubernetes + "-v" + release
		}
		add("eks/optimized-ami/"+kubernetes+"/"+folder+"/"+leaf, accelerator)
	}
	switch a.Family {
	case v1alpha1.BootstrapAL2023:
		for _, variant := range []string{"x86_64/standard", "arm64/standard", "x86_64/nvidia", "arm64/nvidia", "x86_64/neuron"} {
			_, accelerator, _ := strings.Cut(strings.TrimSuffix(variant, "standard"), "/")
			amazonLinux("amazon-linux-2023/"+variant, "amazon-eks-node-al2023-"+strings.ReplaceAll(variant, "/", "-"), accelerator)
		}
	case v1alpha1.BootstrapAL2:
		amazonLinux("amazon-linux-2", "amazon-eks-node", "")
		amazonLinux("amazon-linux-2-arm64", "amazon-eks-arm64-node", "")
		amazonLinux("amazon-linux-2-gpu", "amazon-eks-gpu-node", "nvidia")
		amazonLinux("amazon-linux-2-gpu", "amazon-eks-gpu-node", "neuron")
	case v1alpha1.BootstrapBottlerocket:
		variant := "bottlerocket/aws-k8s-" + kubernetes
		add(variant+"/x86_64/"+release, "")
		add(variant+"/arm64/"+release, "")
		add(variant+"-nvidia/x86_64/"+release, "nvidia")
		add(variant+"-nvidia/arm64/"+release, "nvidia")
		add(variant+"/x86_64/"+release, "neuron")
	}
	return images
}

// AliasFamily returns the family of the first alias among a class's images, or "".
func AliasFamily(spec *v1alpha1.AWSNodeClassSpec) v1alpha1.AWSBootstrap {
	for _, image := range spec.Images {
		if alias, err := ParseAlias(image.Alias); err == nil {
			return alias.Family
		}
	}
	return ""
}
